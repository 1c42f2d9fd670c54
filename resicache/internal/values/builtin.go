package values

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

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
	format
	name    string
	root    *plan
	members map[string]reflect.Type // OneOf's types by id
	err     error
}

func newBuiltin[V any](name string) *builtin[V] {
	c := &builtin[V]{name: name, json: name == "json", plans: map[reflect.Type]*plan{}}
	c.root, c.err = c.plan(reflect.TypeFor[V](), reflect.TypeFor[V]().String())
	if c.json {
		c.jsonDecoding = c.jsonOptions()
	}
	return c
}

// CBOR implements codec.CBOR.
func CBOR[V any]() Codec[V] { return newBuiltin[V]("cbor") }

// JSON implements codec.JSON.
func JSON[V any]() Codec[V] { return newBuiltin[V]("json") }

func (c *builtin[V]) Name() string { return c.name }

func (c *builtin[V]) Marshal(v V) ([]byte, error) { return c.marshalWithin(v, maxBytes) }

// marshalWithin does not encode a value that is sure to take more than limit bytes.
func (c *builtin[V]) marshalWithin(v V, limit int) ([]byte, error) {
	value := reflect.ValueOf(&v).Elem()
	data, err := c.encode(value, limit)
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

func (c *builtin[V]) encode(v reflect.Value, limit int) ([]byte, error) {
	if c.err != nil {
		return nil, c.err
	}
	if c.members != nil {
		return c.encodeMember(v, limit)
	}
	if err := c.measure(c.root, v, limit); err != nil {
		return nil, err
	}
	return c.write(c.root, v)
}

func (c *builtin[V]) Unmarshal(data []byte) (v V, err error) {
	switch {
	case c.err != nil:
		err = c.err
	case c.members != nil:
		err = c.decodeMember(data, reflect.ValueOf(&v).Elem())
	default:
		err = c.read(c.root, data, &v)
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
