package resicache

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// SetTTL lets a loader, with its own context, choose the TTL of what it returns,
// up to [MaxTTL]. Under a millisecond, that is not cached. With a context that is
// no loader's it does nothing, so a loader can also be called directly.
func SetTTL(ctx context.Context, ttl time.Duration) {
	if choices, ok := nested.Owner(ctx).(*ttlChoices); ok {
		choices.setAll(choose(ttl))
	}
}

// SetKeyTTL is SetTTL for one key of a batch. The key is converted to the cache's
// key type. If it cannot be without loss, the load fails with [ErrInvalid].
func SetKeyTTL[K comparable](ctx context.Context, key K, ttl time.Duration) {
	if choices, ok := nested.Owner(ctx).(*ttlChoices); ok {
		choices.setKey(key, choose(ttl))
	}
}

// DoNotCache lets a loader, with its own context, keep what it returns out of the cache.
func DoNotCache(ctx context.Context) { SetTTL(ctx, 0) }

// notCached is the TTL of an item that is not to be stored.
const notCached time.Duration = -1

// choose turns a user's TTL into an item's, where zero means "none chosen".
func choose(ttl time.Duration) time.Duration {
	if ttl < time.Millisecond {
		return notCached
	}
	return min(ttl, MaxTTL)
}

// ttlChoices collects the TTLs that one loader call chooses.
type ttlChoices struct {
	keys interface{ IDOfAny(any) (string, error) }

	mu     sync.Mutex
	all    time.Duration
	byID   map[string]time.Duration
	badKey error
}

func (t *ttlChoices) setAll(ttl time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = ttl
}

func (t *ttlChoices) setKey(key any, ttl time.Duration) {
	id, err := t.keys.IDOfAny(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.badKey = errs.Invalid("key for SetKeyTTL: %w", err)
		return
	}
	if t.byID == nil {
		t.byID = map[string]time.Duration{}
	}
	t.byID[id] = ttl
}

func (t *ttlChoices) of(id string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.byID[id], t.all)
}

func (t *ttlChoices) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.badKey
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
