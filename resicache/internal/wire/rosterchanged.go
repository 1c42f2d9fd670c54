package wire

import (
	"encoding/binary"
	"iter"

	"github.com/cespare/xxhash/v2"
)

const (
	// A change of more keys than this is announced as one of their whole caches.
	maxAnnouncedKeys = 1024

	hashSize = 4
)

// Hash stands for a cache's name or an entry's id in an announcement.
type Hash uint32

// WholeCache stands for every key of a cache. No text has this hash.
const WholeCache Hash = 0

// HashOf returns a hash whose lowest bit is set.
func HashOf(text string) Hash { return Hash(xxhash.Sum64String(text)>>32) | 1 }

// Changed lists what an announcement is about: for each key, the hash of its cache and its own.
type Changed string

// NewChanged returns the list for these keys.
func NewChanged(keys []Key) Changed {
	var list []byte
	add := func(cache string, key Hash) {
		list = binary.BigEndian.AppendUint32(list, uint32(HashOf(cache)))
		list = binary.BigEndian.AppendUint32(list, uint32(key))
	}
	listedWhole := map[string]bool{}
	for _, key := range keys {
		cache := key.Space.Name
		switch {
		case !key.Whole() && len(keys) <= maxAnnouncedKeys:
			add(cache, HashOf(key.ID))
		case !listedWhole[cache]:
			listedWhole[cache] = true
			add(cache, WholeCache)
		}
	}
	return Changed(list)
}

// All yields each cache and key.
func (c Changed) All() iter.Seq2[Hash, Hash] {
	return func(yield func(cache, key Hash) bool) {
		for rest := c; len(rest) >= 2*hashSize; rest = rest[2*hashSize:] {
			if !yield(rest.firstHash(), rest[hashSize:].firstHash()) {
				return
			}
		}
	}
}

func (c Changed) firstHash() Hash { return Hash(binary.BigEndian.Uint32([]byte(c[:hashSize]))) }
