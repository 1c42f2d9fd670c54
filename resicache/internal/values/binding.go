// Package values binds a value type to a codec: it checks that the codec keeps
// the type, fingerprints the pair, and copies values without decoding them.
package values

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/cespare/xxhash/v2"
)

// Codec is codec.Codec, which cannot be imported because it is built on this package.
type Codec[V any] interface {
	Name() string
	Marshal(V) ([]byte, error)
	Unmarshal([]byte) (V, error)
}

// limited is a codec that can tell that a value is too large without encoding it.
type limited[V any] interface {
	marshalWithin(v V, limit int) ([]byte, error)
}

// Binding is a value type with its codec. It is safe for concurrent use.
type Binding[V any] struct {
	// Fingerprint covers the codec's name and the type's shape, in any process.
	Fingerprint uint64
	// Opens has that, and the fingerprint that a program built with Go 1.26 gave the same pair.
	Opens [2]uint64
	// Flat says that assigning a V shares no mutable memory.
	Flat bool
	// Clone deep-copies a value that Decode returned. It is nil if only the codec can.
	Clone func(V) V

	// MaxBytes is the size past which Encode may give up with ErrTooLarge. Set it before first use.
	MaxBytes int

	encode func(V) ([]byte, error)
	decode func(string) (V, error)
	format *format // of a built-in codec
}

// Bind checks that c, or CBOR if c is nil, can keep the values of V.
func Bind[V any](c Codec[V]) (*Binding[V], error) {
	if c == nil {
		c = CBOR[V]()
	}
	t := reflect.TypeFor[V]()
	b := &Binding[V]{Flat: flat(t), MaxBytes: maxBytes, encode: c.Marshal}
	if l, ok := c.(limited[V]); ok {
		b.encode = func(v V) ([]byte, error) { return l.marshalWithin(v, b.MaxBytes) }
	}
	var members map[string]reflect.Type
	own, builtIn := c.(*builtin[V])
	switch {
	case !builtIn && c.Name() == "":
		return nil, errors.New("the codec's Name is empty")
	case !builtIn:
		b.decode = func(payload string) (V, error) { return c.Unmarshal([]byte(payload)) }
	case own.err != nil:
		return nil, own.err
	default:
		b.decode = own.decode
		b.format = &own.format
		members = own.members
	}
	name, shape := fmt.Sprintf("%q ", c.Name()), describe(t, members, builtIn)
	b.Fingerprint = xxhash.Sum64String(name + shape)
	b.Opens = [2]uint64{b.Fingerprint, xxhash.Sum64String(name + go126Names.Replace(shape))}
	b.Clone = cloneFunc[V](members, builtIn)
	return b, nil
}

// Encode returns the payload of v.
func (b *Binding[V]) Encode(v V) ([]byte, error) { return guard("encode", b.encode, v) }

// Decode returns the value of a payload, which it never changes or exposes to change.
func (b *Binding[V]) Decode(payload string) (V, error) { return guard("decode", b.decode, payload) }

// Copy deep-copies any value, also one that Encode found too large. Parts that
// share memory in v do so in the copy, which is therefore no larger than v.
func (b *Binding[V]) Copy(v V) (V, error) {
	return guard("copy", func(v V) (V, error) {
		err := copyGraph(reflect.ValueOf(&v).Elem(), b.format)
		return v, err
	}, v)
}

func guard[In, Out any](op string, f func(In) (Out, error), in In) (out Out, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s: the codec panicked with a %T", op, p)
		}
	}()
	result, err := f(in)
	if err != nil {
		return out, &codecError{op, err}
	}
	return result, nil
}

// refusal is an error of ours: it names types and fields, never data.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// codecError keeps the text of a foreign error, which may quote the value, out of logs.
type codecError struct {
	op    string
	cause error
}

func (e *codecError) Unwrap() error { return e.cause }

func (e *codecError) Error() string {
	if r, ok := errors.AsType[refusal](e.cause); ok {
		return e.op + ": " + string(r)
	}
	return fmt.Sprintf("%s: the codec failed with a %T (unwrap it for the text, which may quote the value)", e.op, e.cause)
}
