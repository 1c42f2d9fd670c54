package values

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// plan says how the values of one type are handed to the library; see form.
type plan struct {
	asIs    bool                                      // the library needs no help, and the type is not recursive
	own     *methods                                  // how the type stores itself, if it does
	adapter *adapter                                  // what is stored in its place, if anything; elem is the plan of that
	respell func(*former, reflect.Value) (any, error) // gives the form, if the marshaler's would not do
	key     *plan
	elem    *plan
	fields  []field
	standIn reflect.Type
}

// field is a stored field of a struct, perhaps promoted from an embedded one.
type field struct {
	*plan
	index               []int
	path, name, options string
	omit                bool // leave it out when it is exactly zero
	keep                bool // but not this one: it shows that an embedded pointer is not nil
	quote               bool // JSON's string option
	label               int  // the least number of bytes that its name takes
}

// planner makes plans, and refuses the types that the library would damage.
type planner struct {
	json     bool
	userCode bool // decoding may call a user's unmarshaler
	guided   bool // the library cannot decode alone: there is an any or an adapter
	plans    map[reflect.Type]*plan
}

func (p *planner) plan(t reflect.Type, path string) (n *plan, err error) {
	if n = p.plans[t]; n != nil {
		return n, nil
	}
	if t == timeType || t == bigIntType {
		p.plans[t] = &plan{asIs: true}
		return p.plans[t], nil
	}
	n = &plan{own: p.marshaler(t), adapter: p.adapter(t)}
	p.plans[t] = n
	p.userCode = p.userCode || unmarshalsItself(t)
	switch kind := t.Kind(); {
	case n.own != nil:
		n.respell = p.respeller(t, n.own)
		n.asIs = n.respell == nil
		err = n.own.check(t, path)
	case n.adapter != nil:
		p.guided = true
		n.elem, err = p.plan(n.adapter.stored, path)
	case scalar(t):
		n.asIs = true
	case isMessage(t):
		err = refuse("%s is a protobuf message that only protobuf's own code can store: cache a pointer to it with %s", path, protobufFix(t))
	case kind == reflect.Struct:
		err = p.planStruct(n, t, path)
	case kind == reflect.Pointer && t.Elem().Kind() == reflect.Pointer:
		err = refuse("%s is a pointer to a pointer, which has two kinds of nil: use one pointer", path)
	case kind == reflect.Pointer:
		if n.elem, err = p.plan(t.Elem(), path); err == nil {
			n.asIs = n.elem.asIs && t.Elem() != timeType
		}
	case kind == reflect.Map:
		n.standIn = reflect.MapOf(t.Key(), anyType)
		if n.key, err = p.planKey(t.Key(), path); err != nil {
			return nil, err
		}
		fallthrough
	case kind == reflect.Slice || kind == reflect.Array:
		if n.elem, err = p.plan(t.Elem(), path+"[]"); err == nil {
			n.asIs = n.elem.asIs
		}
	case isAny(t):
		p.guided = true
		for _, dynamic := range dynamicTypes() {
			must(p.plan(dynamic, path))
		}
	case kind == reflect.Interface:
		err = refuse("%s is an interface with methods, whose concrete type would be lost: use a concrete type, or codec.OneOf for a whole value", path)
	default:
		err = refuse("%s is a %v, which cannot be stored: cache a type without it, or use a custom codec", path, kind)
	}
	return n, err
}

func (p *planner) planKey(t reflect.Type, path string) (*plan, error) {
	if p.keepsKey(t) {
		n, err := p.plan(t, path+"[key]")
		if err != nil || !n.adapted() { // Keys go to the library as they are.
			return n, err
		}
	}
	return nil, refuse("%s has keys of type %v, which this codec cannot keep: use strings or integers", path, t)
}

// adapted says that some part of a type, which is not recursive, needs an adapter.
func (n *plan) adapted() bool {
	return n.adapter != nil || n.elem != nil && n.elem.adapted() || slices.ContainsFunc(n.fields, field.adapted)
}

// keepsKey reports whether t can be the key of a stored map. The JSON library
// cannot be asked: it objects to a key's type only when it meets a key.
func (p *planner) keepsKey(t reflect.Type) bool {
	if !p.json {
		return flat(t)
	}
	integer := t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr
	return flat(t) && (integer || t.Kind() == reflect.String || t.Implements(textMethods.marshal))
}

// isLeftOut says that a field with this value is not stored. IsZero alone takes -0 for 0.
func (f *field) isLeftOut(value reflect.Value) bool {
	return f.omit && !f.keep && value.IsZero() && diff(value, reflect.New(value.Type()).Elem()) == nil
}

func (p *planner) planStruct(n *plan, t reflect.Type, path string) error {
	if err := p.collect(n, []reflect.Type{t}, field{path: path}); err != nil {
		return err
	}
	var standIn []reflect.StructField
	for i, f := range n.fields {
		if j := slices.IndexFunc(n.fields, func(g field) bool { return g.name == f.name }); j < i {
			return refuse("%s and %s are both stored as %q, so one would be dropped: rename one with a tag", n.fields[j].path, f.path, f.name)
		}
		tag := fmt.Sprintf("json:%q", f.name+",omitempty,"+f.options)
		standIn = append(standIn, reflect.StructField{Name: fmt.Sprint("F", i), Type: anyType, Tag: reflect.StructTag(tag)})
	}
	if blank, ok := t.FieldByName("_"); ok { // It carries CBOR's toarray option.
		for i := range n.fields {
			n.fields[i].label = 0
		}
		standIn = append(standIn, reflect.StructField{Name: "_", PkgPath: blank.PkgPath, Type: anyType, Tag: blank.Tag})
	}
	n.standIn = reflect.StructOf(standIn)
	n.asIs = !slices.ContainsFunc(n.fields, func(f field) bool { return f.omit || !f.asIs })
	return nil
}

// collect adds to n the fields of the last of the nested structs, which is embedded as parent.
func (p *planner) collect(n *plan, nested []reflect.Type, parent field) (err error) {
	t := nested[len(nested)-1]
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		if !p.json {
			tag = cmp.Or(sf.Tag.Get("cbor"), tag)
		}
		name, options, _ := strings.Cut(tag, ",")
		option := func(o string) bool { return slices.Contains(strings.Split(options, ","), o) }
		f := field{index: slices.Concat(parent.index, sf.Index), path: parent.path + "." + sf.Name, name: cmp.Or(name, sf.Name), options: options, keep: parent.keep}
		inner, pointer := deref(sf.Type), sf.Type.Kind() == reflect.Pointer
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct && name == ""
		switch {
		case sf.Name == "_" || sf.Type.Size() == 0 && (tag == "-" || !sf.IsExported()): // It holds nothing.
		case tag == "-":
			err = refuse(`%s is tagged "-" and would be dropped: give it a name (CBOR reads a cbor tag before the json one), or cache a type without it`, f.path)
		case !sf.IsExported() && (!embedded || pointer):
			err = refuse("%s is unexported and would be dropped: export it, give %v MarshalText and UnmarshalText, or use a custom codec", f.path, t)
		case embedded && isMessage(inner):
			err = refuse("%s is an embedded protobuf message: make it a named pointer field", f.path)
		case embedded && slices.Contains(nested, inner):
			err = refuse("%s embeds itself and would be dropped: give the field a name", f.path)
		case embedded:
			f.keep = f.keep || pointer
			err = p.collect(n, append(slices.Clip(nested), inner), f)
		default:
			f.plan, err = p.plan(sf.Type, f.path)
			// Marshalers often fail on their zero value, or bring back another.
			f.omit = option("omitempty") || option("omitzero") || err == nil && (f.own != nil || f.adapter != nil)
			f.quote = p.json && option("string") && scalar(inner) && (p.marshaler(inner) == nil || inner == numberType)
			if !option("keyasint") {
				f.label = len(f.name) + 1
			}
			n.fields = append(n.fields, f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
