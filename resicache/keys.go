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

// keyEncoder returns the function from a key to its id: the name of its entry in Redis.
func keyEncoder[K comparable](prefix string, custom func(K) string) (func(K) (string, error), error) {
	id := func(text string) (string, error) {
		if len(text) > MaxKeyBytes {
			return "", fmt.Errorf("%w: a key of %d bytes is over the limit of %d", ErrTooLarge, len(text), MaxKeyBytes)
		}
		if len(text) > maxLiteralBytes {
			return prefix + digest(text), nil
		}
		return prefix + text, nil
	}
	// A string's or integer's own marshaler is passed over: it may give two keys one text.
	switch t := reflect.TypeFor[K](); {
	case custom != nil:
		return func(key K) (string, error) { return id(custom(key)) }, nil
	case t.Kind() == reflect.String:
		return func(key K) (string, error) { return id(reflect.ValueOf(key).String()) }, nil
	case reflect.Zero(t).CanInt():
		return func(key K) (string, error) {
			return prefix + string(strconv.AppendInt(make([]byte, 0, 20), reflect.ValueOf(key).Int(), 10)), nil
		}, nil
	case reflect.Zero(t).CanUint():
		return func(key K) (string, error) {
			return prefix + string(strconv.AppendUint(make([]byte, 0, 20), reflect.ValueOf(key).Uint(), 10)), nil
		}, nil
	case marshalsItself(t):
		return func(key K) (string, error) {
			marshaler, ok := any(key).(encoding.TextMarshaler)
			if !ok {
				marshaler = any(&key).(encoding.TextMarshaler)
			} else if t.Kind() == reflect.Pointer && reflect.ValueOf(key).IsNil() {
				return "", invalid("key: it is nil")
			}
			text, err := marshaler.MarshalText()
			if err != nil {
				return "", invalid("key: its MarshalText failed with a %T", err) // the message may quote the key
			}
			return id(string(text))
		}, nil
	default:
		return nil, invalid("Options.Key: it is required for %v, which is no string, integer or text marshaler of all its fields", t)
	}
}

// digest stands for a long text. It is one byte longer than any literal text, so
// no key can be crafted to share its entry. The head keeps a Cluster hash tag.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return text[:maxLiteralBytes-2*sha256.Size] + "#" + hex.EncodeToString(sum[:])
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

// encodeKeys returns the ids of the good keys, and the error of the first bad one.
func (c *Cache[K, V]) encodeKeys(keys []K, limit int) (ids []string, first error) {
	if err := checkBatch(len(keys), limit); err != nil {
		return nil, err
	}
	ids = make([]string, 0, len(keys))
	for _, key := range keys {
		id, err := c.encodeKey(key)
		if first = cmp.Or(first, err); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, first
}

func checkBatch(keys, limit int) error {
	if keys > limit {
		return fmt.Errorf("%w: %d keys in one call are over the limit of %d", ErrTooLarge, keys, limit)
	}
	return nil
}
