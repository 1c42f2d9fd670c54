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
	unmarshal func([]byte, any) error
	root      *plan
	members   map[string]reflect.Type // OneOf's types by id
	err       error
}

func newBuiltin[V any](name string, marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) *builtin[V] {
	c := &builtin[V]{name: name, unmarshal: unmarshal}
	c.planner = planner{json: name == "json", marshal: marshal, plans: map[reflect.Type]*plan{}}
	c.root, c.err = c.plan(reflect.TypeFor[V](), reflect.TypeFor[V]().String())
	return c
}

// CBOR implements codec.CBOR.
func CBOR[V any]() Codec[V] { return newBuiltin[V]("cbor", cborEncoder.Marshal, cborDecoder.Unmarshal) }

// JSON implements codec.JSON.
func JSON[V any]() Codec[V] { return newBuiltin[V]("json", marshalJSON, json.Unmarshal) }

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
	value := reflect.ValueOf(&v).Elem()
	form, err := c.form(value)
	if err != nil {
		return nil, err
	}
	data, err := c.marshal(form)
	if _, raw := any(&v).(*[]byte); err != nil || raw { // Bytes are safe, and checking them would copy them.
		return data, err
	}
	// Rather than list what the library and users' marshalers may lose, look.
	back, err := c.decode(unsafe.String(unsafe.SliceData(data), len(data)))
	if err != nil {
		return nil, err
	}
	if d := diff(value, reflect.ValueOf(&back).Elem()); d != nil {
		return nil, refuse("%v%s would not come back from %s as it is", value.Type(), d.path, c.name)
	}
	return data, nil
}

// form returns what the library is given for v.
func (c *builtin[V]) form(v reflect.Value) (any, error) {
	if c.err != nil {
		return nil, c.err
	} else if c.members != nil {
		return c.memberForm(v)
	}
	return c.root.form(v, 0)
}

func (c *builtin[V]) Unmarshal(data []byte) (v V, err error) {
	if err = c.err; err == nil {
		err = c.unmarshal(data, &v)
	}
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
