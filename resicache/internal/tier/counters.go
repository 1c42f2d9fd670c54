package tier

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	// Keys that share a counter cost each other a Redis read. At this rate, one
	// announced key in 16 takes another key's copy with it.
	countersPerCopy = 16
	minCounters     = 1 << 10
	maxCounters     = 1 << 22
)

// counters counts one cache's announced changes. A copy is valid while its counters
// stand where they stood before its lookup: so one increment voids both the copy
// and the lookups in flight.
type counters struct {
	clears atomic.Uint32
	byKey  atomic.Pointer[[]atomic.Uint32] // its length is a power of two
	users  int                             // caches of this name; guarded by allCounters.mu
}

func (c *counters) of(key wire.Hash) *atomic.Uint32 {
	byKey := *c.byKey.Load()
	return &byKey[int(key>>1)&(len(byKey)-1)] // the lowest bit of a hash is always set
}

// allCounters has the counters of each cache that is in use. It points to nothing
// else, since a cleanup holds it: see NewCopies.
type allCounters struct {
	mu      sync.Mutex
	byCache map[wire.Hash]*counters
}

// acquire returns the counters that all caches of one name share.
func (a *allCounters) acquire(cache wire.Hash) *counters {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.byCache[cache]
	if c == nil {
		c = &counters{}
		c.byKey.Store(new(make([]atomic.Uint32, minCounters)))
		a.byCache[cache] = c
	}
	c.users++
	return c
}

func (a *allCounters) release(cache wire.Hash) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.byCache[cache]
	c.users--
	if c.users == 0 {
		delete(a.byCache, cache)
	}
}

// count voids the copies of what has changed.
func (a *allCounters) count(changed wire.Changed) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for cache, key := range changed.All() {
		c := a.byCache[cache]
		if c == nil {
			continue
		}
		if key == wire.WholeCache {
			c.clears.Add(1)
		} else {
			c.of(key).Add(1)
		}
	}
}

// grow makes c large enough for this many copies. Each key's count stays as it
// was, so valid copies stay valid and void ones void.
func (a *allCounters) grow(c *counters, copies int) {
	wanted := min(copies, maxCounters/countersPerCopy) * countersPerCopy
	if wanted <= len(*c.byKey.Load()) {
		return
	}
	// Without the lock, a change counted during the copying would be lost, and its stale copy served.
	a.mu.Lock()
	defer a.mu.Unlock()
	old := *c.byKey.Load()
	if wanted <= len(old) {
		return
	}
	grown := make([]atomic.Uint32, 1<<bits.Len(uint(wanted-1)))
	for i := range grown {
		grown[i].Store(old[i%len(old)].Load())
	}
	c.byKey.Store(&grown)
}
