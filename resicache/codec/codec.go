// Package codec turns cached values into bytes and back.
//
// The codecs here never damage a value silently. A type with a part that they
// would drop is refused when the cache is made, and Marshal returns bytes only
// after it has decoded them and found the same value. Called outside a cache, or
// by a codec of yours, Marshal refuses a value that is sure to pass 256 MiB.
package codec

import "github.com/resicache/resicache-go/resicache/internal/values"

// Codec is a stored form of V. Its methods are called concurrently.
type Codec[V any] interface {
	// Name identifies the stored form: entries written under another name are
	// misses. Change it whenever the meaning of the bytes changes.
	Name() string
	// Marshal returns bytes that it will not touch again.
	Marshal(V) ([]byte, error)
	// Unmarshal returns a value that shares no mutable memory with any other.
	// The cache hands it a copy of the bytes, which it may keep or change.
	Unmarshal([]byte) (V, error)
}

// CBOR returns the default codec, which is compact and fast. It names fields by
// their cbor tag, else their json tag, else their Go name.
func CBOR[V any]() Codec[V] { return values.CBOR[V]() }

// JSON returns a codec whose entries people can read. It is slower than [CBOR],
// and refuses NaN, infinities and strings that are not UTF-8.
func JSON[V any]() Codec[V] { return values.JSON[V]() }

// OneOf returns a CBOR codec for an interface type V that allows nil and the
// concrete types of the samples, in any order. T and *T are different types.
// A stored type outside the list is refused before any value is made.
func OneOf[V any](samples ...V) Codec[V] { return values.OneOf(samples) }
