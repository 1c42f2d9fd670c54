package resicache

import (
	"cmp"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"
)

// maxLiteralBytes is the longest text that goes into an id as it is.
const maxLiteralBytes = 1024

var textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()

// keyEncoder gives a key its text, and from that its id: the name of its entry in
// Redis. Two keys are the same if their ids are.
type keyEncoder[K comparable] struct {
	prefix string
	text   func(K) (string, error) // nil for an integer

	// selfContained says that keys which are == have one id, now and later.
	selfContained bool
	// exact says that, besides, keys which are not == have different ids.
	exact bool
}

func newKeyEncoder[K comparable](prefix string, custom func(K) string) (keyEncoder[K], error) {
	t := reflect.TypeFor[K]()
	e := keyEncoder[K]{prefix: prefix, selfContained: selfContained(t)}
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
		e.exact = true
	case t.Kind() == reflect.String:
		e.text = func(key K) (string, error) { return reflect.ValueOf(key).String(), nil }
		e.exact = true
	case marshalsItself(t):
		e.text = marshalKey[K]
	default:
		fields, err := newFieldsEncoder(t)
		if err != nil {
			return e, err
		}
		e.text = func(key K) (string, error) { return fields.text(reflect.ValueOf(&key).Elem()) }
		e.exact = e.selfContained
	}
	return e, nil
}

func (e *keyEncoder[K]) id(key K) (string, error) {
	if e.text == nil {
		var room [20]byte
		return e.prefix + string(appendInteger(room[:0], reflect.ValueOf(key))), nil
	}
	text, err := e.text(key)
	switch {
	case err != nil:
		return "", err
	case len(text) > MaxKeyBytes:
		return "", fmt.Errorf("%w: a key of %d bytes is over the limit of %d", ErrTooLarge, len(text), MaxKeyBytes)
	case len(text) > maxLiteralBytes:
		return e.prefix + digest(text), nil
	}
	return e.prefix + text, nil
}

// idOfAny is id for a key that the compiler has not checked against K.
func (e *keyEncoder[K]) idOfAny(value any) (string, error) {
	key, ok := convertKey[K](value)
	if !ok {
		return "", fmt.Errorf("this %T does not convert to the cache's %v without loss", value, reflect.TypeFor[K]())
	}
	return e.id(key)
}

// digest stands for a long text. It is one byte longer than any literal text, so
// no key can be crafted to share its entry. The head keeps a Cluster hash tag.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return text[:maxLiteralBytes-2*sha256.Size] + "#" + hex.EncodeToString(sum[:])
}

func appendInteger(text []byte, v reflect.Value) []byte {
	if v.CanInt() {
		return strconv.AppendInt(text, v.Int(), 10)
	}
	return strconv.AppendUint(text, v.Uint(), 10)
}

func marshalKey[K comparable](key K) (string, error) {
	if v := reflect.ValueOf(key); v.Kind() == reflect.Pointer && v.IsNil() {
		return "", invalid("key: it is nil")
	}
	marshaler, ok := any(key).(encoding.TextMarshaler)
	if !ok {
		marshaler = any(&key).(encoding.TextMarshaler)
	}
	text, err := marshaler.MarshalText()
	if err != nil {
		return "", invalid("key: its MarshalText failed with a %T", err) // the message may quote the key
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

func (c *Cache[K, V]) encodeKey(key K) (string, error) { return c.keys.id(key) }

// encodeKeys returns the ids of the good keys, and the error of the first bad one.
func (c *Cache[K, V]) encodeKeys(keys []K, limit int) (ids []string, first error) {
	if err := checkBatch(len(keys), limit); err != nil {
		return nil, err
	}
	ids = make([]string, 0, len(keys))
	for _, key := range keys {
		id, err := c.encodeKey(key)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		ids = append(ids, id)
	}
	return ids, first
}

func checkBatch(keys, limit int) error {
	if keys > limit {
		return fmt.Errorf("%w: %d keys in one call are over the limit of %d", ErrTooLarge, keys, limit)
	}
	return nil
}
