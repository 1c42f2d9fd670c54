package values

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"time"
)

var (
	anyType      = reflect.TypeFor[any]()
	timeType     = reflect.TypeFor[time.Time]()
	addrType     = reflect.TypeFor[netip.Addr]()
	bigIntType   = reflect.TypeFor[big.Int]()
	locationType = reflect.TypeFor[*time.Location]()
	urlType      = reflect.TypeFor[url.URL]()
	userinfoType = reflect.TypeFor[url.Userinfo]()
	numberType   = reflect.TypeFor[json.Number]()
	rawType      = reflect.TypeFor[json.RawMessage]()
)

// flat says that assigning a t shares no mutable memory.
func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() == 0 || flat(t.Elem())
	case reflect.Struct: // Times and addresses point only to memory that never changes.
		return t.ConvertibleTo(timeType) || t.ConvertibleTo(addrType) ||
			!slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool { return !flat(f.Type) })
	}
	return scalar(t) || t.Kind() == reflect.Complex64 || t.Kind() == reflect.Complex128
}

func scalar(t reflect.Type) bool { return t.Kind() <= reflect.Float64 || t.Kind() == reflect.String }

func isAny(t reflect.Type) bool { return t.Kind() == reflect.Interface && t.NumMethod() == 0 }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// hasPrivateState says that t is a struct with data that the libraries cannot reach.
func hasPrivateState(t reflect.Type) bool {
	return slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool {
		promoted := f.Anonymous && f.Type.Kind() == reflect.Struct
		return !f.IsExported() && !promoted && f.Name != "_" && f.Type.Size() > 0
	})
}

func fieldsOf(t reflect.Type) []reflect.StructField {
	if t.Kind() != reflect.Struct {
		return nil
	}
	return slices.Collect(t.Fields())
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// typeID is a type's name with its import path.
func typeID(t reflect.Type) string { return deref(t).PkgPath() + ":" + t.String() }

// pointerTo returns the address of v, whose type is T or converts to it.
func pointerTo[T any](v reflect.Value) *T { return (*T)(v.Addr().UnsafePointer()) }

// expose lifts the restrictions on an addressable value from an unexported field.
func expose(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}
