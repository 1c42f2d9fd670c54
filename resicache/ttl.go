package resicache

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// SetTTL lets a loader, with its own context, choose the TTL of what it returns,
// up to [MaxTTL]. Under a millisecond, that is not cached.
func SetTTL(ctx context.Context, ttl time.Duration) {
	if f := frameOf(ctx); f != nil {
		f.change(func() { f.ttl = choose(ttl) })
	}
}

// SetKeyTTL is SetTTL for one key of a batch. K must be the cache's key type.
func SetKeyTTL[K comparable](ctx context.Context, key K, ttl time.Duration) {
	if f := frameOf(ctx); f != nil {
		f.change(func() {
			if f.keyTTLs == nil {
				f.keyTTLs = map[any]time.Duration{}
			}
			f.keyTTLs[key] = choose(ttl)
		})
	}
}

// DoNotCache lets a loader, with its own context, keep what it returns out of the cache.
func DoNotCache(ctx context.Context) { SetTTL(ctx, 0) }

// choose turns a user's TTL into an item's, where zero means "none chosen".
func choose(ttl time.Duration) time.Duration {
	if ttl < time.Millisecond {
		return -1
	}
	return min(ttl, MaxTTL)
}

func chosenTTL[K comparable](f *frame, key K) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.keyTTLs == nil {
		return f.ttl
	}
	return cmp.Or(f.keyTTLs[key], f.ttl)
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
		switch ttl := c.options.NotFoundTTL; {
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
