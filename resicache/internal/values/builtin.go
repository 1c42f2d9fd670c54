package values

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

// maxDepth bounds the structs, pointers, slices, arrays and maps around any part of a value.
const maxDepth = 1000

var (
	cborEncoder = must(cbor.EncOptions{
		Time:       cbor.TimeRFC3339Nano,
		NaNConvert: cbor.NaNConvertNone,
	}.EncMode())
	cborDecoder = must(cbor.DecOptions{
		MaxNestedLevels:   maxDepth + 1, // OneOf adds a level.
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		IndefLength:       cbor.IndefLengthForbidden,
		UTF8:              cbor.UTF8DecodeInvalid, // A Go string holds any bytes.
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
		TextUnmarshaler:   cbor.TextUnmarshalerTextString,
	}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// builtin is a codec of ours. If err is set it refuses everything.
type builtin[V any] struct {
	planner
	name      string
	err       error
	members   map[string]reflect.Type // OneOf's types by id
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

// CBOR implements codec.CBOR.
func CBOR[V any]() Codec[V] {
	c := &builtin[V]{name: "cbor", marshal: cborEncoder.Marshal, unmarshal: cborDecoder.Unmarshal}
	c.err = c.add(reflect.TypeFor[V]())
	return c
}

// JSON implements codec.JSON.
func JSON[V any]() Codec[V] {
	c := &builtin[V]{name: "json", marshal: marshalJSON, unmarshal: json.Unmarshal, planner: planner{json: true}}
	c.err = c.add(reflect.TypeFor[V]())
	return c
}

// marshalJSON does not escape HTML, which would change a json.RawMessage.
func marshalJSON(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

func (c *builtin[V]) Name() string { return c.name }

func (c *builtin[V]) Marshal(v V) ([]byte, error) {
	if c.err != nil {
		return nil, c.err
	}
	value := reflect.ValueOf(&v).Elem()
	form, err := c.form(value)
	if err != nil {
		return nil, err
	}
	data, err := c.marshal(form)
	if err != nil {
		return nil, err
	}
	// Rather than list what the library and users' marshalers may lose, look.
	// CBOR holds strings and bytes as they are, so large ones are spared the copy.
	if t := value.Type(); c.json || t != stringType && t != bytesType {
		back, err := c.decode(unsafe.String(unsafe.SliceData(data), len(data)))
		if err != nil {
			return nil, err
		}
		if path, differs := diff(value, reflect.ValueOf(&back).Elem(), 0); differs {
			return nil, refuse("%v%s would not come back from %s as it is", t, path, c.name)
		}
	}
	return data, nil
}

func (c *builtin[V]) Unmarshal(data []byte) (V, error) {
	var v V
	if c.err != nil {
		return v, c.err
	}
	err := c.unmarshal(data, &v)
	return v, err
}

func (c *builtin[V]) decode(payload string) (v V, err error) {
	if c.userCode { // An unmarshaler may keep or change its input. The libraries do neither.
		return c.Unmarshal([]byte(payload))
	}
	data := unsafe.Slice(unsafe.StringData(payload), len(payload))
	// A string is the payload less its head: 1 byte, or 1 and a length of 1, 2, 4 or 8.
	const text, shortest = 0x60, 0x78
	if s, ok := any(&v).(*string); ok && !c.json && cborDecoder.Wellformed(data) == nil && data[0]&0xe0 == text {
		if *s = payload[1:]; data[0] >= shortest {
			*s = payload[1+1<<(data[0]-shortest):]
		}
		return v, nil
	}
	return c.Unmarshal(data)
}
