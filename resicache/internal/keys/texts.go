package keys

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

var timeType, bigFloatType = reflect.TypeFor[time.Time](), reflect.TypeFor[big.Float]()

// checkOneText refuses a key type whose equal values have several texts. A write
// under one of them would leave the entries of the others stale.
func checkOneText(t reflect.Type) error {
	part := ambiguousPart(t, map[reflect.Type]bool{})
	if part == nil && marshalsItself(t) && printsSignOfZero(t) {
		part = t
	}
	if part == nil {
		return nil
	}
	return errs.Invalid("Options.Key: it is required for %v, because equal values of %v can have several texts. Set Key: func(k %v) string { return %s }",
		t, part, t, suggestKey(t))
}

// ambiguousPart returns t, or a type in it, whose equal values have several texts, or else nil.
func ambiguousPart(t reflect.Type, seen map[reflect.Type]bool) reflect.Type {
	if seen[t] || isAddress(t) || builtOn(t, reflect.TypeFor[big.Int]()) || builtOn(t, reflect.TypeFor[big.Rat]()) {
		return nil
	}
	seen[t] = true
	if builtOn(t, timeType) || builtOn(t, bigFloatType) || hasLooseEquality(t) {
		return t
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Array, reflect.Slice:
		return ambiguousPart(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name == "_" {
				continue
			}
			if part := ambiguousPart(field.Type, seen); part != nil {
				return part
			}
		}
	}
	return nil
}

func builtOn(t, base reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(base) }

// hasLooseEquality reports whether a type's own methods may call values equal that == tells apart.
func hasLooseEquality(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.String:
		return slices.ContainsFunc(comparisons(t), equatesSpellings)
	case reflect.Struct:
		return !wrapsOneID(t) && slices.ContainsFunc(comparisons(t), func(method reflect.Method) bool {
			// On plain data, such as a calendar date, Compare is an order that agrees with ==.
			return method.Name != "Compare" || !selfContained(t)
		})
	}
	return false
}

// comparisons returns the methods that compare a value with another of its type.
func comparisons(t reflect.Type) (methods []reflect.Method) {
	// With names that are not constants, the linker would keep every method of the program.
	pointer := reflect.PointerTo(t)
	equal, _ := pointer.MethodByName("Equal")
	equals, _ := pointer.MethodByName("Equals")
	short, _ := pointer.MethodByName("Cmp")
	compare, _ := pointer.MethodByName("Compare")
	for _, method := range []reflect.Method{equal, equals, short, compare} {
		f := method.Type
		if f != nil && f.NumIn() == 2 && f.NumOut() > 0 && (f.In(1) == t || f.In(1) == pointer) {
			methods = append(methods, method)
		}
	}
	return methods
}

// wrapsOneID reports whether a struct is one integer, array of integers or address, by another name.
func wrapsOneID(t reflect.Type) bool {
	if t.NumField() != 1 {
		return false
	}
	inner := t.Field(0).Type
	return isInteger(inner) || isAddress(inner) || inner.Kind() == reflect.Array && isInteger(inner.Elem())
}

// equatesSpellings tries a string type's comparison on two spellings of a word,
// and of a number. Most such methods are only ==, and their types must be accepted.
func equatesSpellings(method reflect.Method) bool {
	return equates(method, "a", "A") || equates(method, "1", "1.0")
}

func equates(method reflect.Method, a, b string) bool {
	defer func() { _ = recover() }() // it need not accept these samples
	t := method.Type.In(0).Elem()
	receiver, argument := reflect.New(t), reflect.New(t)
	receiver.Elem().SetString(a)
	argument.Elem().SetString(b)
	if method.Type.In(1) == t {
		argument = argument.Elem()
	}
	result := method.Func.Call([]reflect.Value{receiver, argument})[0]
	return result.Kind() == reflect.Bool && result.Bool() || result.CanInt() && result.Int() == 0
}

// printsSignOfZero reports whether a marshaler tells 0 from -0, which are ==.
func printsSignOfZero(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	zero, negative := reflect.New(t), reflect.New(t)
	if !negateZeros(negative.Elem()) {
		return false
	}
	defer func() { _ = recover() }() // it need not accept a zero value
	zeroText, _ := zero.Interface().(encoding.TextMarshaler).MarshalText()
	negativeText, _ := negative.Interface().(encoding.TextMarshaler).MarshalText()
	return !bytes.Equal(zeroText, negativeText)
}

// negateZeros sets the floats of a zero value to -0, and reports whether it has any.
func negateZeros(v reflect.Value) (found bool) {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		unrestricted(v).Elem().SetFloat(math.Copysign(0, -1))
		return true
	case reflect.Array:
		for i := range v.Len() {
			found = negateZeros(v.Index(i)) || found
		}
	case reflect.Struct:
		for i := range v.NumField() {
			found = negateZeros(v.Field(i)) || found
		}
	}
	return found
}

// suggestKey returns an expression for the one text of a key k.
func suggestKey(t reflect.Type) string {
	parts := suggestParts(t, "k")
	if len(parts) == 1 && strings.HasSuffix(parts[0], ")") { // a call, which gives a string
		return parts[0]
	}
	return `fmt.Sprintf("%#v", []any{` + strings.Join(parts, ", ") + "})"
}

// suggestParts leaves a function for the user to write where it knows no canonical form.
func suggestParts(t reflect.Type, path string) (parts []string) {
	const utc, exact = "%s.UTC().Format(time.RFC3339Nano)", "new(big.Float).Add(%s, new(big.Float)).Text('p', 0)"
	switch {
	case t == timeType, t == reflect.PointerTo(timeType):
		return []string{fmt.Sprintf(utc, path)}
	case builtOn(t, timeType):
		return []string{fmt.Sprintf(utc, "time.Time("+path+")")}
	case t == reflect.PointerTo(bigFloatType):
		return []string{fmt.Sprintf(exact, path)}
	case isFloat(t):
		return []string{path + "+0"} // -0 + 0 is 0
	case isAddress(t):
		return []string{path + ".String()"}
	case t.Kind() == reflect.Struct && !hasLooseEquality(t):
		for field := range t.Fields() {
			if field.Name != "_" {
				parts = append(parts, suggestParts(field.Type, path+"."+field.Name)...)
			}
		}
		return parts
	case selfContained(t) && ambiguousPart(t, map[reflect.Type]bool{}) == nil:
		return []string{path}
	}
	return []string{"canonicalText(" + path + ")"}
}
