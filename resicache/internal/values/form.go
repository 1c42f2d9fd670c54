package values

import (
	"encoding"
	"reflect"
	"time"
)

// form returns what the library is given for the addressable value v.
//
// That is v itself where possible. But the libraries follow a cycle until the
// stack ends, and under omitempty they drop an empty slice or -0 as if it were
// the zero value. So such a value is rebuilt from stand-ins, whose parts are
// interfaces: omitempty drops an interface only when it is nil. The bytes
// still decode straight into v's type.
func (n *plan) form(v reflect.Value, depth int) (_ any, err error) {
	switch kind := v.Kind(); {
	case depth > maxDepth:
		return nil, refuse("%v is in a cycle, or more than %d levels deep", v.Type(), maxDepth)
	case n.asIs:
		return v.Addr().Interface(), nil
	case n.own != nil: // The CBOR library would prefer the text of every type that has one.
		text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
		return string(text), err
	case kind == reflect.Struct:
		return n.structForm(v, depth)
	case kind != reflect.Array && v.IsNil():
		return (*int)(nil), nil
	case kind == reflect.Pointer && v.Type().Elem() == timeType: // CBOR would write the zero time as nil.
		return v.Elem().Interface().(time.Time).Format(time.RFC3339Nano), nil
	case kind == reflect.Pointer:
		return n.elem.form(v.Elem(), depth+1)
	case kind == reflect.Map:
		out := reflect.MakeMapWithSize(n.standIn, v.Len())
		for it := v.MapRange(); err == nil && it.Next(); {
			var elem any
			elem, err = n.elem.form(addressable(it.Value()), depth+1)
			out.SetMapIndex(it.Key(), reflect.ValueOf(elem))
		}
		return out.Interface(), err
	}
	out := make([]any, v.Len())
	for i := 0; err == nil && i < len(out); i++ {
		out[i], err = n.elem.form(v.Index(i), depth+1)
	}
	return out, err
}

func (n *plan) structForm(v reflect.Value, depth int) (any, error) {
	out := reflect.New(n.standIn)
	for i := range n.fields {
		f := &n.fields[i]
		value, err := v.FieldByIndexErr(f.index)
		// The error is a nil embedded pointer. IsZero alone takes -0 for 0.
		if err != nil || f.omit && !f.keep && value.IsZero() && diff(value, reflect.New(value.Type()).Elem()) == nil {
			continue
		}
		form, err := f.form(value, depth+1)
		if err == nil && f.quote && (value.Kind() != reflect.Pointer || !value.IsNil()) {
			var text []byte
			text, err = marshalJSON(form)
			form = string(text)
		}
		if err != nil {
			return nil, err
		}
		out.Elem().Field(i).Set(reflect.ValueOf(form))
	}
	return out.Interface(), nil
}
