package resicache

import (
	"maps"
	"reflect"
	"slices"
)

// keyspace is the part of a cache that does not depend on its types. Caches of
// one name share it, so that each honours the failed invalidations of all.
type keyspace struct {
	*Store
	name      string
	prefix    string // of its entries
	filter    string // the key of its Bloom filter
	backlog   backlog
	nextClear backoff

	keyType, valueType reflect.Type // of its caches; guarded by Store.mu
}

func (s *Store) keyspace(name string) *keyspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spaces[name] == nil {
		ns := s.options.Namespace
		s.spaces[name] = &keyspace{Store: s, name: name, prefix: ns + ":" + name + ":", filter: ns + ":{" + name + "}:bloom"}
	}
	return s.spaces[name]
}

// claim ties the name to its first cache's types. With others, the keys "7" and 7
// would share an entry, or two value types would keep replacing each other.
func (k *keyspace) claim(keyType, valueType reflect.Type) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.keyType != nil && (k.keyType != keyType || k.valueType != valueType) {
		return invalid("Options.Name: %q is in use on this store by a Cache[%v, %v]", k.name, k.keyType, k.valueType)
	}
	k.keyType, k.valueType = keyType, valueType
	return nil
}

func (s *Store) keyspaces() []*keyspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.spaces))
}

// digested reports whether an id stands for a key of over maxLiteralBytes.
func (k *keyspace) digested(id string) bool {
	return len(id)-len(k.prefix) > maxLiteralBytes
}
