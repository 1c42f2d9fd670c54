package resicache

import (
	"cmp"
	"context"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// overwrite is Set and Refresh. Like any fill it needs a grant, so that a late
// copy of the command cannot undo an invalidation.
func (c *Cache[K, V]) overwrite(ctx context.Context, call call[K, V], after int, it *item[K, V]) error {
	return c.space.perform(ctx, call.op, 1, func(ctx context.Context) (err error) {
		if it.id, err = c.encodeKey(it.key); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		defer frameOf(ctx).yield()()
		call.patience, call.stop = ctx, c.space.closing.Done()
		items := []*item[K, V]{it}
		if l := c.acquire(&call, items, wire.NewToken(), modeForce); it.grant != "" {
			if c.hold(ctx, &call, after, items, l); !it.loaded {
				return it.err
			}
		} else if it.outcome.Err != nil {
			return cmp.Or(ctx.Err(), it.outcome.Err)
		}
		// The key may be new, and other stores may hold copies of the old value.
		changes := c.space.changesOf(nil, []string{it.id})
		if err := c.space.apply(ctx, changes); err != nil {
			if !it.outcome.Stored {
				changes[0].owed |= changeEntry | announce
			}
			return c.space.postpone(changes, 0, err)
		}
		if it.grant == "" || it.outcome.Fenced {
			return ErrFenced
		}
		return cmp.Or(it.outcome.Err, it.err)
	})
}
