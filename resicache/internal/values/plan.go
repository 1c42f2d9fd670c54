package values

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// plan says how the values of one type are handed to the library.
type plan struct {
	asIs    bool // the library needs no help, and the type is not recursive
	own     bool // the type has its own marshaler
	text    bool // that is MarshalText, which the CBOR library is not asked to call
	elem    *plan
	fields  []field
	standIn reflect.Type // the struct or map that takes the value's place; see form
}

// field is a stored field of a struct, perhaps promoted from an embedded one.
type field struct {
	*plan
	index      []int
	path, name string
	options    string // those of the tag that change the stored key
	omit       bool   // leave it out when it is exactly zero
	quote      bool   // JSON's string option
	keep       bool   // never leave it out: it shows that an embedded pointer is not nil
}

// planner makes plans, and refuses the types that the library would damage.
type planner struct {
	json     bool
	userCode bool // decoding may call a user's unmarshaler
	plans    map[reflect.Type]*plan
}

func (p *planner) add(t reflect.Type) error {
	if p.plans == nil {
		p.plans = map[reflect.Type]*plan{}
	}
	_, err := p.plan(t, t.String())
	return err
}

func (p *planner) plan(t reflect.Type, path string) (n *plan, err error) {
	if n = p.plans[t]; n != nil {
		return n, nil
	}
	n = &plan{}
	p.plans[t] = n
	switch kind := t.Kind(); {
	case t == timeType || t == bigIntType:
		n.asIs = true
	case kind == reflect.Interface:
		return nil, refuse("%s is an interface, whose concrete type would be lost: use a concrete type, json.RawMessage, or codec.OneOf for a whole value", path)
	case kind == reflect.Pointer && t.Elem().Kind() == reflect.Pointer:
		return nil, refuse("%s is a pointer to a pointer, which has two kinds of nil: use one pointer", path)
	case kind != reflect.Pointer && p.marshaler(t) != methods{}:
		n.own, n.text, p.userCode = true, !p.json && p.marshaler(t) == textMethods, true
		n.asIs, err = !n.text, checkMarshaler(t, p.marshaler(t), path)
	case scalar(t):
		n.asIs = true
	case kind == reflect.Struct:
		err = p.planStruct(n, t, path)
	case kind == reflect.Map && !p.keepsKey(t.Key()):
		return nil, refuse("%s has keys of type %v, which this codec cannot keep: use strings or integers", path, t.Key())
	case kind == reflect.Map:
		n.standIn = reflect.MapOf(t.Key(), anyType)
		if _, err = p.plan(t.Key(), path+"[key]"); err != nil {
			return nil, err
		}
		fallthrough
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Pointer:
		if kind != reflect.Pointer {
			path += "[]"
		}
		if n.elem, err = p.plan(t.Elem(), path); err == nil {
			n.asIs = n.elem.asIs && (kind != reflect.Pointer || t.Elem() != timeType)
		}
	default:
		err = refuse("%s is a %v, which cannot be stored: cache a type without it, or use a custom codec", path, kind)
	}
	p.userCode = p.userCode || t != timeType && t != bigIntType && p.mayCallUnmarshaler(t)
	return n, err
}

// marshaler returns the methods by which t stores itself, if it does.
func (p *planner) marshaler(t reflect.Type) methods {
	tried := []methods{cborMethods, binaryMethods}
	hidden := slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool { return !f.IsExported() })
	if p.json {
		tried = []methods{jsonMethods, textMethods}
	} else if (hidden || t.Kind() == reflect.String) && has(t, textMethods.unmarshal) {
		tried = append(tried, textMethods) // Elsewhere the value itself is smaller and more exact than its text.
	}
	for _, m := range tried {
		if has(t, m.marshal) {
			return m
		}
	}
	return methods{}
}

func (p *planner) mayCallUnmarshaler(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && (p.json && unmarshalsItself(t) || has(t, cborMethods.unmarshal) ||
		!p.json && (has(t, binaryMethods.unmarshal) || t.Kind() == reflect.String && has(t, textMethods.unmarshal)))
}

func checkMarshaler(t reflect.Type, m methods, path string) error {
	name := m.marshal.Method(0).Name
	if !has(t, m.unmarshal) {
		return refuse("%s has %s but no %s: add it, or use another codec", path, name, m.unmarshal.Method(0).Name)
	}
	for _, f := range fieldsOf(t) {
		if f.Anonymous && has(f.Type, m.marshal) && (t.NumField() > 1 || f.Type.Kind() == reflect.Pointer) {
			return refuse("%s.%s is embedded, so its %s would stand for the whole struct: give the field a name", path, f.Name, name)
		}
	}
	return nil
}

func (p *planner) keepsKey(t reflect.Type) bool {
	if p.json {
		return flat(t) && (scalar(t) && (t.Kind() == reflect.String || t.Kind() > reflect.Bool && t.Kind() < reflect.Float32) || t.Implements(textMethods.marshal))
	}
	return flat(t) && (scalar(t) || p.marshaler(t) != textMethods)
}

func (p *planner) planStruct(n *plan, t reflect.Type, path string) error {
	if err := p.collect(n, []reflect.Type{t}, nil, path, false); err != nil {
		return err
	}
	var standIn []reflect.StructField
	asIs := true
	for i, f := range n.fields {
		if j := slices.IndexFunc(n.fields, func(g field) bool { return g.name == f.name }); j < i {
			return refuse("%s and %s are both stored as %q, so one would be dropped: rename one with a tag", n.fields[j].path, f.path, f.name)
		}
		asIs = asIs && f.asIs && !f.omit
		tag := f.name + ",omitempty" + f.options
		standIn = append(standIn, reflect.StructField{Name: fmt.Sprint("F", i), Type: anyType, Tag: reflect.StructTag(fmt.Sprintf("json:%q", tag))})
	}
	if blank, ok := t.FieldByName("_"); ok { // It carries CBOR's toarray option.
		standIn = append(standIn, reflect.StructField{Name: "_", PkgPath: blank.PkgPath, Type: anyType, Tag: blank.Tag})
	}
	n.asIs, n.standIn = asIs, reflect.StructOf(standIn)
	return nil
}

// collect adds the fields of the last of the nested embedded structs to n.
func (p *planner) collect(n *plan, nested []reflect.Type, index []int, path string, viaPointer bool) (err error) {
	for _, sf := range fieldsOf(nested[len(nested)-1]) {
		tag := sf.Tag.Get("json")
		if !p.json {
			tag = cmp.Or(sf.Tag.Get("cbor"), tag)
		}
		parts := strings.Split(tag, ",")
		option := func(name string) bool { return slices.Contains(parts[1:], name) }
		f := field{index: slices.Concat(index, sf.Index), path: path + "." + sf.Name, name: cmp.Or(parts[0], sf.Name)}
		inner, pointer := deref(sf.Type), sf.Type.Kind() == reflect.Pointer
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct && parts[0] == ""
		switch {
		case sf.Name == "_" || sf.Type.Size() == 0 && (tag == "-" || !sf.IsExported()): // It holds nothing.
		case tag == "-":
			return refuse(`%s is tagged "-" and would be dropped: give it a name (CBOR reads a cbor tag before the json one), or cache a type without it`, f.path)
		case !sf.IsExported() && (!embedded || pointer):
			return refuse("%s is unexported and would be dropped: export it, give %v a marshaler and an unmarshaler, or use a custom codec", f.path, nested[len(nested)-1])
		case embedded && slices.Contains(nested, inner):
			return refuse("%s embeds itself and would be dropped: give the field a name", f.path)
		case embedded:
			err = p.collect(n, append(slices.Clip(nested), inner), f.index, f.path, viaPointer || pointer)
		default:
			if f.plan, err = p.plan(sf.Type, f.path); err != nil {
				return err
			}
			if option("keyasint") {
				f.options = ",keyasint"
			}
			f.omit = option("omitempty") || option("omitzero") || f.own
			f.quote = p.json && option("string") && scalar(inner) && p.marshaler(inner) == methods{}
			f.keep = viaPointer
			n.fields = append(n.fields, f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
