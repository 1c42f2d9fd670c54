package values

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// describe spells out all that may decide what stored bytes mean for t. A type's
// name is part of that only where the type's own code reads the bytes.
func describe(t reflect.Type, members map[string]reflect.Type, builtIn bool) (text string) {
	if members == nil {
		return shape{}.of(t, !builtIn)
	}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		text += id + "=" + shape{}.of(members[id], false) + ";"
	}
	return text
}

// go126Names undoes a renaming: since Go 1.27, json.RawMessage is an alias of jsontext.Value.
var go126Names = strings.NewReplacer(
	"encoding/json/jsontext:", "encoding/json:",
	"encoding/json/jsontext.Value", "encoding/json.RawMessage",
	"jsontext.Value", "json.RawMessage",
)

// shape numbers the named types that it has described, so that recursion ends.
type shape map[reflect.Type]int

// of describes t. If foreign, unknown code reads it, and any tag or the order of fields may matter.
func (s shape) of(t reflect.Type, foreign bool) (text string) {
	if t == timeType || t == addrType || t == bigIntType || t.Kind() == reflect.Interface {
		return typeID(t)
	} else if n, ok := s[t]; ok {
		return fmt.Sprint("#", n)
	} else if t.Name() != "" && !scalar(t) {
		s[t] = len(s)
	}
	text = " " + t.Kind().String()
	if namedInShape(t) {
		foreign, text = true, typeID(t)+text
	} else if isMessage(t) { // Its tags hold the field numbers.
		foreign = true
	}
	switch t.Kind() {
	case reflect.Map:
		return text + s.of(t.Key(), foreign) + s.of(t.Elem(), foreign)
	case reflect.Array:
		return fmt.Sprint(text, t.Len(), s.of(t.Elem(), foreign))
	case reflect.Slice, reflect.Pointer:
		return text + s.of(t.Elem(), foreign)
	}
	fields := fieldsOf(t)
	// A blank field may carry CBOR's toarray option.
	if foreign = foreign || slices.ContainsFunc(fields, func(f reflect.StructField) bool { return f.Name == "_" }); !foreign {
		slices.SortFunc(fields, func(a, b reflect.StructField) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, f := range fields {
		tag, part := string(f.Tag), f.Type.String() // Behind private pointers lie a library's internals.
		if !foreign {
			tag = f.Tag.Get("cbor") + " " + f.Tag.Get("json")
		}
		if f.IsExported() || f.Anonymous || flat(f.Type) {
			part = s.of(f.Type, foreign)
		}
		text += fmt.Sprintf("{%s %t %q %s}", f.Name, f.Anonymous, tag, part)
	}
	return text
}
