package values

import (
	"encoding"
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
)

var (
	anyType    = reflect.TypeFor[any]()
	stringType = reflect.TypeFor[string]()
	bytesType  = reflect.TypeFor[[]byte]()
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[big.Int]()

	// immutable types hold pointers, but only to memory that never changes.
	immutable = []reflect.Type{timeType, reflect.TypeFor[netip.Addr]()}
)

// methods are the two halves of one way in which a type may store itself.
type methods struct{ marshal, unmarshal reflect.Type }

var (
	cborMethods   = methods{reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[cbor.Unmarshaler]()}
	jsonMethods   = methods{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler]()}
	binaryMethods = methods{reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()}
	textMethods   = methods{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}
	allMethods    = []methods{cborMethods, jsonMethods, binaryMethods, textMethods}
)

func has(t, method reflect.Type) bool {
	return t.Implements(method) || reflect.PointerTo(t).Implements(method)
}

func unmarshalsItself(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && slices.ContainsFunc(allMethods, func(m methods) bool { return has(t, m.unmarshal) })
}

// fieldsOf returns the fields of a struct, and nothing for another kind.
func fieldsOf(t reflect.Type) []reflect.StructField {
	if t.Kind() != reflect.Struct {
		return nil
	}
	return slices.Collect(t.Fields())
}

func scalar(t reflect.Type) bool { return t.Kind() <= reflect.Float64 || t.Kind() == reflect.String }

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func typeID(t reflect.Type) string {
	if t.Name() == "" && t.Kind() == reflect.Pointer {
		return "*" + typeID(t.Elem())
	}
	if t.PkgPath() == "" {
		return t.String()
	}
	return t.PkgPath() + "." + t.Name()
}

func addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

// expose lets an addressable value that was reached through an unexported field be read.
func expose(v reflect.Value) reflect.Value {
	if v.CanInterface() {
		return v
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}
