package values

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"reflect"
)

const jsonSpace = " \t\r\n"

// verbatim is JSON text that keeps its white space. The library would compact
// it, so it writes a placeholder of one byte, which splice replaces.
type verbatim struct {
	former *former
	text   []byte
	offset int // of the placeholder
}

// verbatimForm serves json.RawMessage, and the types like it that database libraries define.
func verbatimForm(f *former, v reflect.Value) (any, error) {
	text, err := v.Addr().Interface().(json.Marshaler).MarshalJSON()
	if err != nil {
		return nil, err
	}
	if !jsontext.Value(text).IsValid(jsonEncoding) {
		return nil, refuse("%v holds text that is not JSON", v.Type())
	}
	return &verbatim{former: f, text: text}, nil
}

func (v *verbatim) MarshalJSONTo(enc *jsontext.Encoder) error {
	err := enc.WriteToken(jsontext.Int(0))
	v.offset = int(enc.OutputOffset()) - 1
	v.former.verbatims = append(v.former.verbatims, v)
	return err
}

func (f *former) splice(data []byte) []byte {
	if f.verbatims == nil {
		return data
	}
	var out []byte
	done := 0
	for _, v := range f.verbatims {
		out = append(out, data[done:v.offset]...)
		out = append(out, v.text...)
		done = v.offset + 1
	}
	return append(out, data[done:]...)
}

// readVerbatim reads a value with the white space around it, which only splice can have put there.
func readVerbatim(dec *jsontext.Decoder, into *json.RawMessage) error {
	text := dec.UnreadBuffer() // all the rest, since the decoder reads from memory
	if _, err := dec.ReadValue(); err != nil {
		return err
	}
	after := bytes.TrimLeft(dec.UnreadBuffer(), jsonSpace)
	text = text[:len(text)-len(after)]
	if i := len(text) - len(bytes.TrimLeft(text, jsonSpace)); text[i] == ':' || text[i] == ',' {
		text = text[i+1:]
	}
	*into = bytes.Clone(text)
	return nil
}
