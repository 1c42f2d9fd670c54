package wire

import "time"

// MaxLiteralBytes is the longest text of a key that goes into its id as it is. A longer one is digested.
const MaxLiteralBytes = 1024

// Space names the Redis keys of one cache, or those of a store's tags.
type Space struct {
	Name   string
	Prefix string // of its entries
	Filter string // the key of its Bloom filter

	// TagLife is set if its entries are tags. It is how long one lives after a write, unless a load pins it.
	TagLife time.Duration
}

// TagSpace returns the space of users' tags. No cache has a '#' in its name.
func TagSpace(namespace string) *Space {
	return &Space{Name: "#tag", Prefix: namespace + ":#tag:", TagLife: 10 * time.Minute}
}

// SlotSpace returns the space of the tags that tell when a key of each Cluster slot was last written.
func SlotSpace(namespace string) *Space {
	return &Space{Name: "#slot", Prefix: namespace + ":#slot:", TagLife: 24 * time.Hour}
}

// HoldsTags reports whether the space's entries are tags.
func (s *Space) HoldsTags() bool { return s.TagLife > 0 }

// Key returns the key of a text that is short enough to be spelled out.
func (s *Space) Key(text string) Key { return Key{Space: s, ID: s.Prefix + text} }

// NewSpace returns the space of a cache.
func NewSpace(namespace, name string) *Space {
	return &Space{
		Name:   name,
		Prefix: namespace + ":" + name + ":",
		Filter: namespace + ":{" + name + "}:bloom",
	}
}

// Key is one entry of any cache or, with no ID, the whole cache.
type Key struct {
	Space *Space
	ID    string // the entry's name in Redis
}

// Whole reports whether the key stands for its whole cache.
func (k Key) Whole() bool { return k.ID == "" }

// Digested reports whether the id stands for a key that is too long to be spelled out.
func (k Key) Digested() bool { return len(k.ID)-len(k.Space.Prefix) > MaxLiteralBytes }
