package values

import (
	jsonv2 "encoding/json/v2"
	"reflect"
)

// format writes and reads, as CBOR or JSON, the types that its planner has planned.
type format struct {
	planner
	jsonDecoding jsonv2.Options
}

// write encodes the addressable value v, which must have passed measure.
func (f *format) write(n *plan, v reflect.Value) ([]byte, error) {
	former := former{planner: &f.planner}
	form, err := former.form(n, v)
	switch {
	case err != nil:
		return nil, err
	case !f.json:
		return cborEncoder.Marshal(form)
	}
	data, err := jsonv2.Marshal(form, jsonEncoding)
	if err != nil {
		return nil, err
	}
	return former.splice(data), nil
}

// read decodes data into the zero value that into points to.
func (f *format) read(n *plan, data []byte, into any) error {
	switch {
	case f.json:
		return jsonv2.Unmarshal(data, into, f.jsonDecoding)
	case !f.guided:
		return cborDecoder.Unmarshal(data, into)
	}
	if err := cborDecoder.Wellformed(data); err != nil {
		return err
	}
	r := cborReader{&f.planner, data}
	return r.read(n, reflect.ValueOf(into).Elem())
}

// roundTrip copies the addressable value v by encoding and decoding it.
func (f *format) roundTrip(v reflect.Value) (reflect.Value, error) {
	n, back := f.plans[v.Type()], reflect.New(v.Type())
	data, err := f.write(n, v)
	if err != nil {
		return v, err
	}
	if err := f.read(n, data, back.Interface()); err != nil {
		return v, err
	}
	if diff(v, back.Elem()) != nil {
		return v, refuse("%v would not come back as it is", v.Type())
	}
	return back.Elem(), nil
}
