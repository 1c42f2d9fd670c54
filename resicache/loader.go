package resicache

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/tags"
)

// SetTTL lets a loader, with its own context, choose the TTL of what it returns,
// up to [MaxTTL]. Under a millisecond, that is not cached. With a context that is
// no loader's it does nothing, so a loader can also be called directly.
func SetTTL(ctx context.Context, ttl time.Duration) {
	chooseFor(ctx, func(c *choices) { c.all.ttl = choose(ttl) })
}

// SetKeyTTL is SetTTL for one key of a batch. The key is converted to the cache's
// key type. If it cannot be without loss, the load fails with [ErrInvalid].
func SetKeyTTL[K comparable](ctx context.Context, key K, ttl time.Duration) {
	chooseFor(ctx, func(c *choices) { c.ofKey("SetKeyTTL", key).ttl = choose(ttl) })
}

// DoNotCache lets a loader, with its own context, keep what it returns out of the cache.
func DoNotCache(ctx context.Context) { SetTTL(ctx, 0) }

// Tag lets a loader, with its own context, give tags to what it returns, before or after it
// reads. In a batch loader it tags every key. The load fails if a tag is bad, or
// the cache has no [Options.Tags]. With a context that is no loader's it does nothing.
//
// A value is not cached if such a tag was made or written during its load.
// So a tag that is new to Redis costs one load more.
func Tag(ctx context.Context, tags ...string) {
	chooseFor(ctx, func(c *choices) { c.addTags(&c.all, tags) })
}

// TagKey is Tag for one key of a batch, which is converted as by [SetKeyTTL].
func TagKey[K comparable](ctx context.Context, key K, tags ...string) {
	chooseFor(ctx, func(c *choices) { c.addTags(c.ofKey("TagKey", key), tags) })
}

// MustReadPrimary tells a loader, with its own context, whether a replica of the origin may
// lack a write of its keys or tags. It is false only on evidence that there was none within
// [StoreOptions.ReplicaLag]. So it is true without that option, and outside a loader.
//
// If the loader then names a tag that was written lately, it is called again, and this is true.
func MustReadPrimary(ctx context.Context) bool {
	must := true
	chooseFor(ctx, func(c *choices) {
		c.asked = true
		must = !c.replicaWillDo
	})
	return must
}

var errUntagged = errs.Invalid("Options.Tags: a loader has called Tag, so it is required; it may return nil")

// choices collects what one call of a loader says through its context.
type choices struct {
	keys          interface{ IDOfAny(any) (string, error) }
	tagged        bool
	replicaWillDo bool

	mu    sync.Mutex
	all   choice
	byID  map[string]*choice
	asked bool // whether it must read the primary
	err   error
	ended bool // what it says from now on does not count
}

// choice is what a loader has said of one key, or of all.
type choice struct {
	ttl  time.Duration
	tags []string
}

func chooseFor(ctx context.Context, choose func(*choices)) {
	c, inLoader := nested.Owner(ctx).(*choices)
	if !inLoader {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		choose(c)
	}
}

func (c *choices) ofKey(caller string, key any) *choice {
	id, err := c.keys.IDOfAny(key)
	if err != nil {
		c.err = errs.Invalid("key for %s: %w", caller, err)
		return &choice{}
	}
	if c.byID == nil {
		c.byID = map[string]*choice{}
	}
	if c.byID[id] == nil {
		c.byID[id] = &choice{}
	}
	return c.byID[id]
}

func (c *choices) addTags(to *choice, names []string) {
	var err error
	to.tags, err = tags.Add(to.tags, names...)
	if !c.tagged {
		err = errUntagged
	}
	c.err = cmp.Or(c.err, err)
}

// end follows the loader's return. From then on the choices are read with no lock.
func (c *choices) end() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	return c.err
}

// of returns all that applies to one key.
func (c *choices) of(id string) choice {
	own := c.byID[id]
	if own == nil {
		return c.all
	}
	return choice{ttl: cmp.Or(own.ttl, c.all.ttl), tags: slices.Concat(c.all.tags, own.tags)}
}
