package values

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// describe spells out all that may decide what stored bytes mean for t. A type's
// name is part of that only where code, rather than shape, reads the bytes.
func describe(t reflect.Type, members map[string]reflect.Type, builtIn bool) string {
	s := shape{}
	if members == nil {
		return s.of(t, !builtIn)
	}
	var text string
	for _, id := range slices.Sorted(maps.Keys(members)) {
		text += id + "=" + s.of(members[id], false) + ";"
	}
	return text
}

// shape numbers the named types that it has described, so that recursion ends.
type shape map[reflect.Type]int

// of describes t. If foreign, unknown code reads it, and any tag or the order of fields may matter.
func (s shape) of(t reflect.Type, foreign bool) (text string) {
	if slices.Contains(immutable, t) || t == bigIntType || t.Kind() == reflect.Interface {
		return typeID(t)
	}
	if n, ok := s[t]; ok {
		return fmt.Sprint("#", n)
	}
	if t.Name() != "" && !scalar(t) {
		s[t] = len(s)
	}
	if unmarshalsItself(t) {
		foreign, text = true, typeID(t)
		for _, m := range allMethods {
			text += fmt.Sprint(" ", has(t, m.unmarshal))
		}
	}
	text += " " + t.Kind().String()
	switch t.Kind() {
	case reflect.Map:
		return text + s.of(t.Key(), foreign) + s.of(t.Elem(), foreign)
	case reflect.Array:
		return fmt.Sprint(text, t.Len(), s.of(t.Elem(), foreign))
	case reflect.Slice, reflect.Pointer:
		return text + s.of(t.Elem(), foreign)
	case reflect.Struct:
		return text + "{" + s.fields(t, foreign) + "}"
	}
	return text
}

func (s shape) fields(t reflect.Type, foreign bool) (text string) {
	fields := fieldsOf(t)
	if _, toArray := t.FieldByName("_"); toArray {
		foreign = true
	}
	if !foreign {
		slices.SortFunc(fields, func(a, b reflect.StructField) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, f := range fields {
		tag := string(f.Tag)
		if !foreign {
			tag = f.Tag.Get("cbor") + " " + f.Tag.Get("json")
		}
		text += fmt.Sprintf("%s %t %q", f.Name, f.Anonymous, tag)
		if f.IsExported() || f.Anonymous || flat(f.Type) {
			text += s.of(f.Type, foreign) + ";"
		} else { // Behind a library's private pointers lie types that change with each build.
			text += f.Type.String() + ";"
		}
	}
	return text
}
