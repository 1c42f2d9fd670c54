package keys

import (
	"net/netip"
	"reflect"
	"strconv"
)

func isInteger(t reflect.Type) bool { return reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint() }
func isFloat(t reflect.Type) bool   { return reflect.Zero(t).CanFloat() }

// isAddress reports the types of net/netip. They hold a pointer, but never change, and == compares their content.
func isAddress(t reflect.Type) bool {
	return t == reflect.TypeFor[netip.Addr]() || t == reflect.TypeFor[netip.AddrPort]() || t == reflect.TypeFor[netip.Prefix]()
}

// selfContained reports whether == compares all that a value of a type holds. It
// does not see the target of a pointer, takes -0 for 0, and takes NaN for nothing.
func selfContained(t reflect.Type) bool {
	switch {
	case isInteger(t), isAddress(t), t.Kind() == reflect.String, t.Kind() == reflect.Bool:
		return true
	case t.Kind() == reflect.Array:
		return selfContained(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" && !selfContained(field.Type) {
				return false
			}
		}
		return true
	}
	return false
}

// unrestricted returns a pointer to v that reflect lets us use, even if v is an unexported field.
func unrestricted(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer())
}

// convertKey returns a value as a K, if that loses nothing. An untyped constant
// arrives here as an int, a rune, a float64 or a string.
func convertKey[K comparable](value any) (key K, ok bool) {
	if key, ok = value.(K); ok {
		return key, true
	}
	from, to := reflect.ValueOf(value), reflect.TypeFor[K]()
	if value == nil {
		return key, to.Kind() == reflect.Interface
	}
	if !from.CanConvert(to) {
		return key, false
	}
	converted := from.Convert(to)
	if number := decimal(from); number != "" {
		ok = number == decimal(converted)
	} else {
		ok = from.Kind() == to.Kind()
	}
	return converted.Interface().(K), ok
}

// decimal returns a number's shortest digits, or "" for any other value.
func decimal(v reflect.Value) string {
	switch {
	case v.CanInt(), v.CanUint():
		return string(appendInteger(nil, v))
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
	}
	return ""
}
