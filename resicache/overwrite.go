package resicache

import (
	"cmp"
	"context"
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
		items, ids := []*item[K, V]{it}, []string{it.id}
		if l := c.acquire(&call, items, newToken(), modeForce); it.grant != "" {
			if c.hold(ctx, &call, after, items, l); !it.loaded {
				return it.err
			}
		} else if it.outcome.Err != nil {
			return cmp.Or(ctx.Err(), it.outcome.Err)
		}
		// The key may be new, and other stores may hold copies of the old value.
		if err := c.space.change(ctx, nil, ids); err != nil {
			return c.space.postpone(ids, err)
		}
		if it.grant == "" || it.outcome.Fenced {
			return ErrFenced
		}
		return cmp.Or(it.outcome.Err, it.err)
	})
}
