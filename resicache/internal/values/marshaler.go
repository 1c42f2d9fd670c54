package values

import (
	"encoding"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// methods are the two halves of one way in which a type may store itself.
type methods struct{ marshal, unmarshal reflect.Type }

var (
	cborMethods   = &methods{reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[cbor.Unmarshaler]()}
	jsonMethods   = &methods{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler]()}
	streamMethods = &methods{reflect.TypeFor[jsonv2.MarshalerTo](), reflect.TypeFor[jsonv2.UnmarshalerFrom]()}
	binaryMethods = &methods{reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()}
	textMethods   = &methods{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}
)

func has(t, method reflect.Type) bool { return reflect.PointerTo(t).Implements(method) }

// serve says that t has both methods, and that they stand for all of it.
func (m *methods) serve(t reflect.Type) bool { return has(t, m.marshal) && m.check(t, "") == nil }

// unmarshalsItself says that decoding a t may run code of its own. That of json.Number is harmless.
func unmarshalsItself(t reflect.Type) bool {
	return namedInShape(t) || has(t, streamMethods.unmarshal) && t != numberType
}

// namedInShape says that t's name is part of a fingerprint. Adding a method here makes stored entries miss.
func namedInShape(t reflect.Type) bool {
	return has(t, cborMethods.unmarshal) || has(t, jsonMethods.unmarshal) || has(t, binaryMethods.unmarshal) || has(t, textMethods.unmarshal)
}

// marshaler returns the methods by which t stores itself, or nil.
func (p *planner) marshaler(t reflect.Type) *methods {
	if p.json && streamMethods.serve(t) && !jsonMethods.serve(t) {
		return streamMethods
	}
	tried := []*methods{cborMethods, binaryMethods}
	hidden := slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool { return !f.IsExported() })
	if p.json {
		tried = []*methods{jsonMethods, textMethods}
	} else if (hidden || t.Kind() == reflect.String) && has(t, textMethods.unmarshal) {
		tried = append(tried, textMethods) // Elsewhere the value is smaller and more exact than its text.
	}
	if i := slices.IndexFunc(tried, func(m *methods) bool { return has(t, m.marshal) }); i >= 0 {
		return tried[i]
	}
	return nil
}

// check refuses a marshaler that cannot be undone, or that is inherited from one field of several.
func (m *methods) check(t reflect.Type, path string) error {
	name := m.marshal.Method(0).Name
	if !has(t, m.unmarshal) {
		return refuse("%s has %s but no %s: add it, or use another codec", path, name, m.unmarshal.Method(0).Name)
	}
	for _, f := range fieldsOf(t) {
		if f.Anonymous && has(deref(f.Type), m.marshal) && (t.NumField() > 1 || f.Type.Kind() == reflect.Pointer) {
			return refuse("%s.%s is embedded, so its %s would stand for the whole struct: give the field a name", path, f.Name, name)
		}
	}
	return nil
}
