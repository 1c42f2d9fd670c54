package values

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"reflect"
)

// jsonEncoding is the format of encoding/json, less its HTML escapes, which would change a json.RawMessage.
var jsonEncoding = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// jsonOptions returns the options for decoding, with only the hooks that the planned types need.
func (p *planner) jsonOptions() jsonv2.Options {
	var hooks []*jsonv2.Unmarshalers
	if p.plans[rawType] != nil {
		hooks = append(hooks, jsonv2.UnmarshalFromFunc(readVerbatim))
	}
	if p.guided {
		hooks = append(hooks, jsonv2.UnmarshalFromFunc(p.readJSON))
	}
	if hooks == nil {
		return json.DefaultOptionsV1()
	}
	return jsonv2.JoinOptions(json.DefaultOptionsV1(), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(hooks...)))
}

// readJSON is offered a pointer to each part of a value. It takes each any and each adapter.
func (p *planner) readJSON(dec *jsontext.Decoder, into any) error {
	v := reflect.ValueOf(into).Elem()
	switch n := p.plans[v.Type()]; {
	case n == nil || n.adapter == nil && v.Kind() != reflect.Interface:
		return errors.ErrUnsupported
	case dec.PeekKind() == 'n':
		return dec.SkipValue()
	case n.adapter != nil:
		return n.adapter.load(v, func(stored reflect.Value) error { return jsonv2.UnmarshalDecode(dec, stored.Addr().Interface()) })
	}
	held, err := readJSONAny(dec)
	*pointerTo[any](v) = held
	return err
}

func readJSONAny(dec *jsontext.Decoder) (any, error) {
	if dec.PeekKind() == '0' {
		var number float64
		err := jsonv2.UnmarshalDecode(dec, &number)
		return number, err
	}
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		return readJSONArray(dec)
	case '{':
		return readJSONObject(dec)
	}
	return nil, nil
}

// readJSONArray reads what follows the opening bracket.
func readJSONArray(dec *jsontext.Decoder) (any, error) {
	array := []any{}
	for dec.PeekKind() != ']' {
		elem, err := readJSONAny(dec)
		if err != nil {
			return nil, err
		}
		array = append(array, elem)
	}
	_, err := dec.ReadToken()
	return array, err
}

// readJSONObject reads what follows the opening brace of a map or of a labelled value.
func readJSONObject(dec *jsontext.Decoder) (any, error) {
	object := map[string]any{}
	for {
		token, err := dec.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		name := token.String()
		if t := jsonLabelType(name); t != nil && len(object) == 0 {
			return readJSONLabelled(dec, t)
		}
		if object[name], err = readJSONAny(dec); err != nil {
			return nil, err
		}
	}
}

// readJSONLabelled reads what follows the label.
func readJSONLabelled(dec *jsontext.Decoder, t reflect.Type) (any, error) {
	held := reflect.New(t)
	if err := jsonv2.UnmarshalDecode(dec, held.Interface()); err != nil {
		return nil, err
	}
	if end, err := dec.ReadToken(); err != nil || end.Kind() != '}' {
		return nil, errWrongItem
	}
	return held.Elem().Interface(), nil
}
