package resicache

import (
	"context"
	"errors"
	"fmt"
)

// Update runs write, which must commit to the origin before it returns, with the
// key marked: no instance caches it meanwhile. It covers creation and deletion too.
//
// Its error is one of [ErrNotRun], [ErrWriteFailed] and [ErrNotInvalidated],
// with the cause. If Redis is down, write is not run; to write regardless,
// commit first and call Invalidate. The error is about this call's write alone:
// what a call inside write returned does not match these three.
//
// To cover several caches, nest their Updates. The inner one's keys stay marked
// until the outer one ends, which reports [ErrNotInvalidated] for both. Up to 256
// calls end with one in this way; any more end on their own.
func (c *Cache[K, V]) Update(ctx context.Context, key K, write func(context.Context) error) error {
	return c.UpdateMany(ctx, []K{key}, write)
}

// UpdateMany is Update for a write that changes several keys.
func (c *Cache[K, V]) UpdateMany(ctx context.Context, keys []K, write func(context.Context) error) error {
	ids, err := c.encodeKeys(keys, MaxUpdateKeys)
	if write == nil {
		err = invalid("write: it is nil")
	}
	if err == nil {
		err = c.space.perform(ctx, OpUpdate, len(keys), func(ctx context.Context) error { return c.space.update(ctx, ids, write) })
	}
	if err != nil && !classified(err) {
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	}
	return err
}

// Invalidate removes keys after a commit that was made elsewhere. If Redis
// fails it returns [ErrNotInvalidated], keeps trying in the background, and
// until then this store reads those keys from the origin.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	ids, err := c.encodeKeys(keys, MaxBatchKeys)
	if len(keys) > MaxBatchKeys {
		return err
	}
	// A key that cannot be encoded is no reason to leave the others stale.
	return errors.Join(err, c.space.perform(ctx, OpInvalidate, len(ids), func(ctx context.Context) error { return c.space.invalidate(ctx, ids) }))
}

// Clear invalidates every key of this cache, and touches nothing else in Redis.
// It scans all of Redis's keys to find them, and fails as Invalidate does.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	return c.space.perform(ctx, OpClear, 0, c.space.clear)
}
