package wire

// MaxLiteralBytes is the longest text of a key that goes into its id as it is. A longer one is digested.
const MaxLiteralBytes = 1024

// Space names the Redis keys of one cache.
type Space struct {
	Name   string
	Prefix string // of its entries
	Filter string // the key of its Bloom filter
}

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
