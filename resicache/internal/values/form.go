package values

import (
	jsonv2 "encoding/json/v2"
	"reflect"
	"time"
)

// former prepares one value for the library.
type former struct {
	*planner
	verbatims []*verbatim // in the order in which the JSON library wrote them
}

// form returns what the library is given for the addressable value v.
//
// That is v itself where possible. But under omitempty the libraries drop an
// empty slice or -0 as if it were the zero value. So such a value is rebuilt from
// stand-ins, whose parts are interfaces: omitempty drops an interface only when
// it is nil. The bytes still decode into v's type.
func (f *former) form(n *plan, v reflect.Value) (_ any, err error) {
	switch kind := v.Kind(); {
	case n.asIs:
		return v.Addr().Interface(), nil
	case n.respell != nil:
		return n.respell(f, v)
	case n.adapter != nil:
		stored, err := n.adapter.store(v)
		if err != nil {
			return nil, err
		}
		return f.form(n.elem, stored)
	case kind == reflect.Struct:
		return f.structForm(n, v)
	case kind != reflect.Array && v.IsNil():
		return (*int)(nil), nil
	case kind == reflect.Interface:
		return f.anyForm(v.Elem())
	case kind == reflect.Pointer && v.Type().Elem() == timeType: // CBOR would write the zero time as nil.
		return v.Elem().Interface().(time.Time).Format(time.RFC3339Nano), nil
	case kind == reflect.Pointer:
		return f.form(n.elem, v.Elem())
	case kind == reflect.Map:
		out := reflect.MakeMapWithSize(n.standIn, v.Len())
		for it := v.MapRange(); err == nil && it.Next(); {
			var elem any
			elem, err = f.form(n.elem, addressable(it.Value()))
			out.SetMapIndex(it.Key(), reflect.ValueOf(elem))
		}
		return out.Interface(), err
	}
	out := make([]any, v.Len())
	for i := 0; err == nil && i < len(out); i++ {
		out[i], err = f.form(n.elem, v.Index(i))
	}
	return out, err
}

func (f *former) structForm(n *plan, v reflect.Value) (any, error) {
	out := reflect.New(n.standIn)
	for i := range n.fields {
		field := &n.fields[i]
		value, err := v.FieldByIndexErr(field.index)
		if err != nil || field.isLeftOut(value) { // The error is a nil embedded pointer.
			continue
		}
		form, err := f.form(field.plan, value)
		if err == nil && field.quote && (value.Kind() != reflect.Pointer || !value.IsNil()) {
			var text []byte
			text, err = jsonv2.Marshal(form, jsonEncoding)
			form = string(text)
		}
		if err != nil {
			return nil, err
		}
		out.Elem().Field(i).Set(reflect.ValueOf(form))
	}
	return out.Interface(), nil
}

// anyForm gives the form of what an any holds, labelled with its type unless the format implies it.
func (f *former) anyForm(held reflect.Value) (any, error) {
	form, err := f.form(f.plans[held.Type()], addressable(held))
	switch {
	case err != nil || f.impliesType(held):
		return form, err
	case f.json:
		return map[string]any{jsonLabelPrefix + dynamicNames()[held.Type()]: form}, nil
	}
	return cborLabelled(dynamicNames()[held.Type()], form), nil
}
