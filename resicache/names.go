package resicache

import (
	"reflect"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// named is what the caches of one name on a store share. It is all that the store keeps of a cache.
type named struct {
	loads              *work.Share
	keyType, valueType reflect.Type
}

// claimName ties a name to its first cache's types. With others, the keys "7" and 7
// would share an entry, or two value types would keep replacing each other.
func (s *Store) claimName(name string, keyType, valueType reflect.Type) (*work.Share, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, found := s.names[name]
	if !found {
		n = named{loads: s.limit.NewShare(), keyType: keyType, valueType: valueType}
		s.names[name] = n
	}
	if n.keyType != keyType || n.valueType != valueType {
		return nil, errs.Invalid("Options.Name: %q is in use on this store by a Cache[%v, %v]", name, n.keyType, n.valueType)
	}
	return n.loads, nil
}
