package instance

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
)

// describe spells a value out, so that two processes can compare theirs without
// the codecs under test. It tells nil from empty, and shows no addresses.
func describe(value any) string {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return "nil"
	}
	if marshaler, ok := value.(encoding.TextMarshaler); ok {
		text, err := marshaler.MarshalText()
		return fmt.Sprintf("%T(%q, %v)", value, text, err)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return "&" + describe(v.Elem().Interface())
	case reflect.Struct:
		var fields []string
		for field, part := range v.Fields() {
			fields = append(fields, field.Name+": "+describe(part.Interface()))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	default:
		return fmt.Sprintf("%#v", value)
	}
}
