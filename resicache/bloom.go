package resicache

import (
	"context"
	"iter"

	"github.com/resicache/resicache-go/resicache/internal/bloom"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// RebuildBloom builds the Bloom filter anew, and returns once it is ready. That
// takes five thirds of [StoreOptions.MarkTTL], any ReplicaLag, and a scan of the origin's keys;
// meanwhile every key passes. A missing filter is built in the background without this call.
//
// The error is [ErrFenced] if Clear, an eviction or a newer build overtook it.
func (c *Cache[K, V]) RebuildBloom(ctx context.Context) error {
	if c.filter == nil {
		return errs.Invalid("Options.Bloom: it is not set, or is disabled")
	}
	return c.store.perform(ctx, c.chainOf(OpBuildBloom, 0), func(ctx context.Context) error { return c.filter.Build(ctx, wire.Force) })
}

// newFilter returns nil if the options ask for none.
func (c *Cache[K, V]) newFilter() *bloom.Filter {
	o, s := c.options.Bloom, c.store
	if o == nil {
		return nil
	}
	return &bloom.Filter{
		Link:         s.link,
		Pool:         s.pool,
		Closing:      s.closing,
		Space:        c.space,
		Size:         bloom.SizeFor(o.ExpectedKeys, o.FalsePositiveRate),
		TTL:          o.TTL,
		LeaseTTL:     s.options.LeaseTTL,
		MarkLifetime: s.writer.MarkLifetime(),
		ReplicaLag:   s.options.ReplicaLag,
		IDs:          c.originIDs,
		Observe: func(ctx context.Context, build func(context.Context) error) error {
			return c.store.observe(ctx, c.chainOf(OpBuildBloom, 0), build)
		},
	}
}

// originIDs passes over a key that has no id: nobody can ask for it either.
func (c *Cache[K, V]) originIDs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key, err := range c.options.Bloom.Keys(ctx) {
			if err != nil {
				yield("", err)
				return
			}
			id, err := c.keys.ID(key)
			if err == nil && !yield(id, nil) {
				return
			}
		}
	}
}

// checkBloom rejects the misses that a ready filter does not have.
func (c *Cache[K, V]) checkBloom(ctx context.Context, _ *call[K, V], items []*item[K, V]) {
	items = only(items, c.filterKnows)
	redisWait, cancel := c.limitRedisWait(ctx)
	defer cancel()
	c.filter.Check(redisWait, len(items),
		func(i int) string { return items[i].id },
		func(i int, absent bool, err error) {
			it := items[i]
			switch {
			case absent:
				it.fail(Rejected, ErrNotFound)
			case err != nil && ctx.Err() != nil:
				it.fail(Missed, ctx.Err())
			case err != nil && c.store.link.SamePrimary(ctx, c.space.Filter, it.id):
				it.bypass(err)
			}
		})
}

// filterKnows reports whether the filter must have a missed key if the origin does. It need not if someone is
// loading or writing the key, if adding it failed, or if it is too long for some builders of the filter.
func (c *Cache[K, V]) filterKnows(it *item[K, V]) bool {
	if it.answered || it.unleased || it.seen != "" {
		return false
	}
	key := c.keyOf(it.id)
	return !key.Digested() && !c.store.writer.AnythingIsOwed(key)
}
