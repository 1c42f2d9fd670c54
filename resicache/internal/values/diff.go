package values

import (
	"bytes"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// difference is where two values part. Its path holds no index or key, since those are data.
type difference struct {
	path  string
	cycle bool
}

// diff compares two addressable values of one type, and returns nil if they are the same.
func diff(a, b reflect.Value) *difference {
	var c comparison
	return c.diffAt("", a, b, 0)
}

// worthRemembering is the number of steps from which a comparison is not made twice.
const worthRemembering = 64

// comparison remembers the parts that it has found equal. A marshaler may keep the
// sharing within a value, and then a small payload has very many paths to one part.
type comparison struct {
	steps int
	equal map[references]bool
}

// references identifies two pointers, slices or maps.
type references struct {
	t          reflect.Type
	a, b       unsafe.Pointer
	aLen, bLen int
}

func referencesOf(a, b reflect.Value) (r references, ok bool) {
	switch a.Kind() {
	case reflect.Slice:
		return references{a.Type(), a.UnsafePointer(), b.UnsafePointer(), a.Len(), b.Len()}, true
	case reflect.Pointer, reflect.Map:
		return references{t: a.Type(), a: a.UnsafePointer(), b: b.UnsafePointer()}, true
	}
	return r, false
}

func (c *comparison) diffAt(step string, a, b reflect.Value, depth int) *difference {
	if depth > 3*maxDepth { // Only a user's marshaler lets a cycle come this far.
		return &difference{cycle: true}
	}
	if !a.CanInterface() { // A marshaler answers for unexported fields too.
		a, b = expose(a), expose(b)
	}
	refs, shareable := referencesOf(a, b)
	if shareable && c.equal != nil && c.equal[refs] {
		return nil
	}
	c.steps++
	began := c.steps
	d := c.diffParts(a, b, depth+1)
	if d != nil && d.cycle {
		return d
	}
	if d != nil && !saysEqual(a, b) {
		d.path = step + d.path
		return d
	}
	if shareable && c.steps-began >= worthRemembering {
		if c.equal == nil {
			c.equal = map[references]bool{}
		}
		c.equal[refs] = true
	}
	return nil
}

func (c *comparison) diffParts(a, b reflect.Value, depth int) (d *difference) {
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
			if d = c.diffAt("", a.Field(i), b.Field(i), depth); d != nil && !d.cycle {
				d.path = "." + t.Field(i).Name + d.path
			}
		}
	case kind < reflect.Array || kind == reflect.String || kind == reflect.Chan || kind == reflect.UnsafePointer:
		same = a.Equal(b)
	case kind != reflect.Array && (a.IsNil() || b.IsNil() || kind == reflect.Func):
		same = a.IsNil() == b.IsNil()
	case t == locationType:
		same = sameLocation(*pointerTo[*time.Location](a), *pointerTo[*time.Location](b))
	case kind == reflect.Pointer && messageOf(t) != nil:
		same = messageOf(t).equal(a, b)
	case kind == reflect.Pointer:
		d = c.diffAt("", a.Elem(), b.Elem(), depth)
	case kind == reflect.Interface:
		if same = a.Elem().Type() == b.Elem().Type(); same {
			d = c.diffAt("", addressable(a.Elem()), addressable(b.Elem()), depth)
		}
	case a.Len() != b.Len():
		same = false
	case kind == reflect.Map:
		for it := a.MapRange(); d == nil && it.Next(); {
			other := b.MapIndex(it.Key())
			if !other.IsValid() {
				return &difference{path: "[key]"}
			}
			d = c.diffAt("[]", addressable(it.Value()), addressable(other), depth)
		}
	case t.Elem().Kind() == reflect.Uint8:
		same = bytes.Equal(a.Bytes(), b.Bytes())
	default:
		for i := 0; d == nil && i < a.Len(); i++ {
			d = c.diffAt("[]", a.Index(i), b.Index(i), depth)
		}
	}
	if !same {
		return &difference{}
	}
	return d
}

// sameLocation leaves out what a location has cached, which depends on when it was loaded.
func sameLocation(a, b *time.Location) bool {
	for _, month := range []time.Month{time.January, time.July} {
		if !time.Date(2026, month, 1, 0, 0, 0, 0, a).Equal(time.Date(2026, month, 1, 0, 0, 0, 0, b)) {
			return false
		}
	}
	return a.String() == b.String()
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
