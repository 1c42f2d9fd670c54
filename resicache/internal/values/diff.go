package values

import (
	"bytes"
	"math"
	"reflect"
	"time"
)

// difference is where two values part. Its path holds no index or key, since those are data.
type difference struct {
	path  string
	cycle bool
}

// diff compares two addressable values of one type, and returns nil if they are the same.
func diff(a, b reflect.Value) *difference { return diffAt("", a, b, 0) }

func diffAt(step string, a, b reflect.Value, depth int) *difference {
	if depth > 2*maxDepth { // Only a user's marshaler lets a cycle come this far.
		return &difference{cycle: true}
	}
	if !a.CanInterface() { // A marshaler answers for unexported fields too.
		a, b = expose(a), expose(b)
	}
	d := diffParts(a, b, depth+1)
	if d == nil || !d.cycle && saysEqual(a, b) {
		return nil
	} else if !d.cycle {
		d.path = step + d.path
	}
	return d
}

func expose(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func diffParts(a, b reflect.Value, depth int) (d *difference) {
	same := true
	switch t, kind := a.Type(), a.Kind(); {
	case a.CanFloat():
		x, y := a.Float(), b.Float()
		same = math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
	case kind == reflect.Struct && t.ConvertibleTo(timeType):
		x, y := (*time.Time)(a.Addr().UnsafePointer()), (*time.Time)(b.Addr().UnsafePointer())
		_, xOffset := x.Zone()
		_, yOffset := y.Zone()
		same = x.Equal(*y) && xOffset == yOffset
	case kind == reflect.Struct:
		for i := 0; d == nil && i < t.NumField(); i++ {
			if d = diffAt("", a.Field(i), b.Field(i), depth); d != nil && !d.cycle {
				d.path = "." + t.Field(i).Name + d.path
			}
		}
	case kind < reflect.Array || kind == reflect.String || kind == reflect.Chan || kind == reflect.UnsafePointer:
		same = a.Equal(b)
	case kind != reflect.Array && (a.IsNil() || b.IsNil() || kind == reflect.Func):
		same = a.IsNil() == b.IsNil()
	case kind == reflect.Pointer:
		d = diffAt("", a.Elem(), b.Elem(), depth)
	case kind == reflect.Interface:
		if same = a.Elem().Type() == b.Elem().Type(); same {
			d = diffAt("", addressable(a.Elem()), addressable(b.Elem()), depth)
		}
	case a.Len() != b.Len():
		same = false
	case kind == reflect.Map:
		for it := a.MapRange(); d == nil && it.Next(); {
			other := b.MapIndex(it.Key())
			if !other.IsValid() {
				return &difference{path: "[key]"}
			}
			d = diffAt("[]", addressable(it.Value()), addressable(other), depth)
		}
	case t.Elem().Kind() == reflect.Uint8:
		same = bytes.Equal(a.Bytes(), b.Bytes())
	default:
		for i := 0; d == nil && i < a.Len(); i++ {
			d = diffAt("[]", a.Index(i), b.Index(i), depth)
		}
	}
	if !same {
		return &difference{}
	}
	return d
}

// saysEqual asks a type that unmarshals itself, since its equal values may
// differ in memory, as 1.50 and 1.5 do.
func saysEqual(a, b reflect.Value) bool {
	method, isCmp := a.Addr().MethodByName("Equal"), false
	if !method.IsValid() {
		method, isCmp = a.Addr().MethodByName("Cmp"), true
	}
	if !method.IsValid() || !unmarshalsItself(a.Type()) || a.Type() == timeType { // Time.Equal ignores the offset.
		return false
	}
	m := method.Type()
	if m.NumIn() == 1 && m.In(0) != b.Type() {
		b = b.Addr()
	}
	return m.NumIn() == 1 && m.In(0) == b.Type() && m.NumOut() == 1 && method.Call([]reflect.Value{b})[0].IsZero() == isCmp
}
