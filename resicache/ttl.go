package resicache

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// notCached is the TTL of an item that is not to be stored.
const notCached time.Duration = -1

// choose turns a user's TTL into an item's, where zero means "none chosen".
func choose(ttl time.Duration) time.Duration {
	if ttl < time.Millisecond {
		return notCached
	}
	return min(ttl, MaxTTL)
}

// limitTTL has an item cached for no longer than ttl, whatever is chosen for it.
func (it *item[K, V]) limitTTL(ttl time.Duration) {
	it.maxTTL = min(cmp.Or(it.maxTTL, MaxTTL), choose(ttl))
}

// chooseTTL settles how long each value lives.
func (c *Cache[K, V]) chooseTTL(_ context.Context, _ *call[K, V], items []*item[K, V]) {
	for _, it := range items {
		if it.ttl < 0 {
			it.verdict = Skip
		} else if it.err == nil {
			it.ttl = c.jitter(cmp.Or(it.ttl, c.options.TTL))
		}
	}
}

// rememberAbsence settles how long each absence lives, if at all.
func (c *Cache[K, V]) rememberAbsence(_ context.Context, _ *call[K, V], items []*item[K, V]) {
	for _, it := range items {
		ttl := c.options.NotFoundTTL
		switch {
		case it.err == nil:
		case ttl == 0:
			it.verdict = Skip
		default:
			it.ttl = c.jitter(min(ttl, cmp.Or(it.ttl, ttl)))
		}
	}
}

// jitter only ever shortens, and never to nothing.
func (c *Cache[K, V]) jitter(ttl time.Duration) time.Duration {
	return max(ttl-time.Duration(rand.Float64()*c.options.Jitter*float64(ttl)), time.Millisecond)
}
