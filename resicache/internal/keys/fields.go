package keys

import (
	"cmp"
	"encoding"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

var (
	errKeyIsNaN      = errs.Invalid("key: it holds a NaN, which equals no key")
	errFieldTooLarge = fmt.Errorf("%w: a key is over the limit of %d bytes", errs.ErrTooLarge, MaxBytes)

	fieldName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	// strconv.Quote would not do: what it escapes depends on the release of Go.
	escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// fieldsEncoder appends the text of a plain value, which must be addressable:
//
//	ID=7,Page=(Draft=false,Size=[3,4]),Tenant="acme"
//
// Fields are named and sorted, so that releases which order them differently
// share entries, and releases which mean different things by them do not. There
// are no braces, which would pick a Cluster slot. docs/format.md pins this text.
type fieldsEncoder func(text []byte, v reflect.Value) ([]byte, error)

func newFieldsEncoder(t reflect.Type) (fieldsEncoder, error) {
	var encoder fieldsEncoder
	var err error
	switch t.Kind() {
	case reflect.Struct:
		encoder, err = structEncoder(t)
	case reflect.Array:
		encoder, err = valueEncoder(t)
	default:
		return nil, errs.Invalid("Options.Key: it is required for %v, which is no string, integer, text marshaler, struct or array", t)
	}
	if err != nil {
		return nil, errs.Invalid("Options.Key: it is required for %v: %w", t, err)
	}
	return encoder, nil
}

func (encode fieldsEncoder) text(v reflect.Value) (string, error) {
	text, err := encode(make([]byte, 0, 64), v)
	return string(text), err
}

// valueEncoder passes over marshalers, which may give two values one text.
func valueEncoder(t reflect.Type) (fieldsEncoder, error) {
	switch {
	case isInteger(t):
		return func(text []byte, v reflect.Value) ([]byte, error) { return appendInteger(text, v), nil }, nil
	case isFloat(t):
		return appendFloat, nil
	case isAddress(t):
		return appendAddress, nil
	case t.Kind() == reflect.Bool:
		return func(text []byte, v reflect.Value) ([]byte, error) { return strconv.AppendBool(text, v.Bool()), nil }, nil
	case t.Kind() == reflect.String:
		return func(text []byte, v reflect.Value) ([]byte, error) { return appendQuoted(text, v.String()) }, nil
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return appendBytes, nil
	case t.Kind() == reflect.Array:
		elements, err := arrayEncoder(t)
		return enclosed('[', elements, ']'), err
	case t.Kind() == reflect.Struct:
		fields, err := structEncoder(t)
		return enclosed('(', fields, ')'), err
	}
	return nil, fmt.Errorf("%v is not plain data", t)
}

func structEncoder(t reflect.Type) (fieldsEncoder, error) {
	type member struct {
		name   string
		index  int
		encode fieldsEncoder
	}
	byName := map[string]member{}
	for field := range t.Fields() {
		if field.Name == "_" { // as == does
			continue
		}
		name := cmp.Or(field.Tag.Get("resicache"), field.Name)
		if _, taken := byName[name]; taken || !fieldName.MatchString(name) {
			return nil, fmt.Errorf("field %s: its name in a key, %q, must be an identifier that no other field has", field.Name, name)
		}
		encode, err := valueEncoder(field.Type)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", field.Name, err)
		}
		byName[name] = member{name, field.Index[0], encode}
	}
	members := slices.SortedFunc(maps.Values(byName), func(a, b member) int { return cmp.Compare(a.name, b.name) })
	return func(text []byte, v reflect.Value) (_ []byte, err error) {
		for i, m := range members {
			if i > 0 {
				text = append(text, ',')
			}
			text = append(text, m.name...)
			text = append(text, '=')
			if text, err = m.encode(text, v.Field(m.index)); err != nil {
				return nil, err
			}
		}
		return text, nil
	}, nil
}

func arrayEncoder(t reflect.Type) (fieldsEncoder, error) {
	encode, err := valueEncoder(t.Elem())
	if err != nil {
		return nil, err
	}
	return func(text []byte, v reflect.Value) (_ []byte, err error) {
		for i := range v.Len() {
			if i > 0 {
				text = append(text, ',')
			}
			if text, err = encode(text, v.Index(i)); err != nil {
				return nil, err
			}
		}
		return text, nil
	}, nil
}

func enclosed(opening byte, encode fieldsEncoder, closing byte) fieldsEncoder {
	return func(text []byte, v reflect.Value) ([]byte, error) {
		text, err := encode(append(text, opening), v)
		return append(text, closing), err
	}
}

func appendQuoted(text []byte, s string) ([]byte, error) {
	if len(text)+len(s) > MaxBytes { // before it is copied
		return nil, errFieldTooLarge
	}
	text = append(text, '"')
	text = append(text, escaper.Replace(s)...)
	return append(text, '"'), nil
}

func appendBytes(text []byte, v reflect.Value) ([]byte, error) {
	return hex.AppendEncode(append(text, "0x"...), v.Bytes()), nil
}

func appendFloat(text []byte, v reflect.Value) ([]byte, error) {
	switch number := v.Float(); {
	case math.IsNaN(number):
		return nil, errKeyIsNaN
	case number == 0: // also -0
		return append(text, '0'), nil
	default:
		return strconv.AppendFloat(text, number, 'g', -1, v.Type().Bits()), nil
	}
}

func appendAddress(text []byte, v reflect.Value) ([]byte, error) {
	own, err := unrestricted(v).Interface().(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return nil, errs.Invalid("key: its MarshalText failed with a %T", err)
	}
	return appendQuoted(text, string(own))
}
