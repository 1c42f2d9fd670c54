package resicache

import (
	"cmp"
	"context"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// overwrite is Set and Refresh. Like any fill it needs a grant, so that a late
// copy of the command cannot undo an invalidation.
func (c *Cache[K, V]) overwrite(ctx context.Context, call call[K, V], after int, it *item[K, V]) error {
	return c.store.perform(ctx, c.chainOf(call.op, 1), func(ctx context.Context) error {
		if err := c.identify(it); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		loader := work.ScopeOf(ctx)
		loader.Pause()
		defer loader.Resume()

		c.flyPrivately(ctx, &call, wire.Force, after, []*item[K, V]{it})
		failure := cmp.Or(it.outcome.Err, it.err)
		switch {
		case !it.granted && failure != nil:
			return cmp.Or(ctx.Err(), failure)
		case it.granted && !it.loaded:
			return it.err
		}
		if err := c.publish(ctx, it); err != nil {
			return err
		}
		if !it.granted || it.outcome.Fenced {
			return ErrFenced
		}
		return failure
	})
}

// publish tells the filter and the local tiers. If the fill is still on its way, a
// tier could copy the old value again before it lands, so the key is invalidated.
func (c *Cache[K, V]) publish(ctx context.Context, it *item[K, V]) error {
	key := c.keyOf(it.id)
	if it.leftAt != flight.Landed {
		return c.store.writer.Invalidate(ctx, []wire.Key{key})
	}
	return c.store.writer.Publish(ctx, key, it.outcome.Stored)
}
