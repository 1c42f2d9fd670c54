package values

import (
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"time"
)

var (
	anyType    = reflect.TypeFor[any]()
	timeType   = reflect.TypeFor[time.Time]()
	addrType   = reflect.TypeFor[netip.Addr]()
	bigIntType = reflect.TypeFor[big.Int]()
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

func addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}
