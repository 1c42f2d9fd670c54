package values

import (
	"bytes"
	"math"
	"reflect"
	"sync"
	"time"
)

// diff compares two addressable values of one type, and returns the path of the
// first difference. The path holds no index or key, since those are data.
func diff(a, b reflect.Value, depth int) (path string, differs bool) {
	t := a.Type()
	if t.PkgPath() != "" {
		if equal := equalFunc(t); equal != nil {
			return "", !equal(a, b)
		}
	}
	switch kind := t.Kind(); {
	case depth > 2*maxDepth: // Only a user's marshaler lets a cycle come this far.
		return "", true
	case kind == reflect.Float32 || kind == reflect.Float64:
		x, y := a.Float(), b.Float()
		return "", math.Float64bits(x) != math.Float64bits(y) && (!math.IsNaN(x) || !math.IsNaN(y))
	case kind == reflect.Struct:
		for i := range t.NumField() {
			if path, differs = diff(expose(a.Field(i)), expose(b.Field(i)), depth+1); differs {
				return "." + t.Field(i).Name + path, true
			}
		}
	case kind == reflect.Pointer || kind == reflect.Interface:
		if a.IsNil() || b.IsNil() || a.Elem().Type() != b.Elem().Type() {
			return "", !a.IsNil() || !b.IsNil()
		}
		return diff(addressable(a.Elem()), addressable(b.Elem()), depth+1)
	case kind == reflect.Func:
		return "", a.IsNil() != b.IsNil()
	case kind != reflect.Slice && kind != reflect.Array && kind != reflect.Map:
		return "", !a.Equal(b)
	case a.Len() != b.Len() || kind != reflect.Array && a.IsNil() != b.IsNil():
		return "", true
	case kind == reflect.Map:
		for it := a.MapRange(); it.Next(); {
			other := b.MapIndex(it.Key())
			if !other.IsValid() {
				return "[key]", true
			}
			if path, differs = diff(addressable(it.Value()), addressable(other), depth+1); differs {
				return "[]" + path, true
			}
		}
	case t.Elem().Kind() == reflect.Uint8:
		return "", !bytes.Equal(a.Bytes(), b.Bytes())
	default:
		for i := range a.Len() {
			if path, differs = diff(a.Index(i), b.Index(i), depth+1); differs {
				return "[]" + path, true
			}
		}
	}
	return "", false
}

var equalFuncs sync.Map // by type, since looking for methods is slow

// equalFunc returns the equality of a type whose equal values may differ in
// memory: a time, or a type with an unmarshaler and an Equal or Cmp method.
func equalFunc(t reflect.Type) func(a, b reflect.Value) bool {
	if f, ok := equalFuncs.Load(t); ok {
		return f.(func(a, b reflect.Value) bool)
	}
	var f func(a, b reflect.Value) bool
	pointer := reflect.PointerTo(t)
	m, ok := pointer.MethodByName("Equal")
	if !ok {
		m, ok = pointer.MethodByName("Cmp")
	}
	switch {
	case t.ConvertibleTo(timeType):
		f = sameTime
	case ok && unmarshalsItself(t) && m.Type.NumIn() == 2 && deref(m.Type.In(1)) == t && m.Type.NumOut() == 1:
		f = func(a, b reflect.Value) bool {
			if m.Type.In(1) == pointer {
				b = b.Addr()
			}
			result := m.Func.Call([]reflect.Value{a.Addr(), b})[0]
			return result.IsZero() == (m.Name == "Cmp") // Cmp says 0, Equal says true.
		}
	}
	equalFuncs.Store(t, f)
	return f
}

func sameTime(a, b reflect.Value) bool {
	x, y := (*time.Time)(a.Addr().UnsafePointer()), (*time.Time)(b.Addr().UnsafePointer())
	_, xOffset := x.Zone()
	_, yOffset := y.Zone()
	return x.Equal(*y) && xOffset == yOffset
}
