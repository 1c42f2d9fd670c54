// Package keys gives each of a cache's keys its id: the name of its entry in Redis.
package keys

import (
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// MaxBytes limits the text of a key.
const MaxBytes = 1 << 20

var textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()

// Encoder gives a key its text, and from that its id. Two keys are the same if their ids are.
type Encoder[K comparable] struct {
	prefix string
	text   func(K) (string, error) // nil for an integer

	// SelfContained says that keys which are == have one id, now and later.
	SelfContained bool
	// Exact says that, besides, keys which are not == have different ids.
	Exact bool
}

// NewEncoder returns the encoder of K. custom, if not nil, gives a key's text.
func NewEncoder[K comparable](prefix string, custom func(K) string) (Encoder[K], error) {
	t := reflect.TypeFor[K]()
	e := Encoder[K]{prefix: prefix, SelfContained: selfContained(t)}
	if custom != nil {
		e.text = func(key K) (string, error) { return custom(key), nil }
		return e, nil
	}
	if err := checkOneText(t); err != nil {
		return e, err
	}
	// A string's or integer's own marshaler is passed over: it may give two keys one text.
	switch {
	case isInteger(t):
		e.Exact = true
	case t.Kind() == reflect.String:
		e.text = func(key K) (string, error) { return reflect.ValueOf(key).String(), nil }
		e.Exact = true
	case marshalsItself(t):
		e.text = marshalKey[K]
	default:
		fields, err := newFieldsEncoder(t)
		if err != nil {
			return e, err
		}
		e.text = func(key K) (string, error) { return fields.text(reflect.ValueOf(&key).Elem()) }
		e.Exact = e.SelfContained
	}
	return e, nil
}

// ID returns a key's id.
func (e *Encoder[K]) ID(key K) (string, error) {
	if e.text == nil {
		var room [20]byte
		return e.prefix + string(appendInteger(room[:0], reflect.ValueOf(key))), nil
	}
	text, err := e.text(key)
	switch {
	case err != nil:
		return "", err
	case len(text) > MaxBytes:
		return "", fmt.Errorf("%w: a key of %d bytes is over the limit of %d", errs.ErrTooLarge, len(text), MaxBytes)
	case len(text) > wire.MaxLiteralBytes:
		return e.prefix + digest(text), nil
	}
	return e.prefix + text, nil
}

// IDOfAny is ID for a key that the compiler has not checked against K.
func (e *Encoder[K]) IDOfAny(value any) (string, error) {
	key, ok := convertKey[K](value)
	if !ok {
		return "", fmt.Errorf("this %T does not convert to the cache's %v without loss", value, reflect.TypeFor[K]())
	}
	return e.ID(key)
}

// digest stands for a long text. It is one byte longer than any literal text, so
// no key can be crafted to share its entry. The head keeps a Cluster hash tag.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return text[:wire.MaxLiteralBytes-2*sha256.Size] + "#" + hex.EncodeToString(sum[:])
}

func appendInteger(text []byte, v reflect.Value) []byte {
	if v.CanInt() {
		return strconv.AppendInt(text, v.Int(), 10)
	}
	return strconv.AppendUint(text, v.Uint(), 10)
}

func marshalKey[K comparable](key K) (string, error) {
	if v := reflect.ValueOf(key); v.Kind() == reflect.Pointer && v.IsNil() {
		return "", errs.Invalid("key: it is nil")
	}
	marshaler, ok := any(key).(encoding.TextMarshaler)
	if !ok {
		marshaler = any(&key).(encoding.TextMarshaler)
	}
	text, err := marshaler.MarshalText()
	if err != nil {
		return "", errs.Invalid("key: its MarshalText failed with a %T", err) // the message may quote the key
	}
	return string(text), nil
}

// marshalsItself is false for a struct that may only inherit the marshaler of
// one field, which would give keys that differ in the others one entry.
func marshalsItself(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			inherits := field.Anonymous && (field.Type.Implements(textMarshaler) || reflect.PointerTo(field.Type).Implements(textMarshaler))
			if inherits && (t.NumField() > 1 || !marshalsItself(field.Type)) {
				return false
			}
		}
	}
	return reflect.PointerTo(t).Implements(textMarshaler)
}

// TextSize returns the length of a key's text, which its id may only stand for.
func (e *Encoder[K]) TextSize(key K) int {
	if e.text == nil {
		return 0
	}
	text, _ := e.text(key)
	return len(text)
}
