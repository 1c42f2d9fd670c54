package resicache

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Update runs write, which must commit to the origin before it returns, with the
// key marked: no instance caches it meanwhile. It covers creation and deletion too.
//
// Its error is one of [ErrNotRun], [ErrWriteFailed] and [ErrNotInvalidated],
// with the cause. If Redis is down, write is not run; to write regardless,
// commit first and call Invalidate. The error is about this call's write alone:
// what a call inside write returned does not match these three.
//
// A write that fails leaves the key marked for a while, unless it returns [RolledBack].
// For several caches or tags, use [Store.Commit]. If Updates are nested, the inner
// one's keys stay marked until the outer one ends, which reports [ErrNotInvalidated] for both. Past 256
// inner calls, keys are unmarked at once, and invalidated again when the outer one ends.
func (c *Cache[K, V]) Update(ctx context.Context, key K, write func(context.Context) error) error {
	return c.UpdateMany(ctx, []K{key}, write)
}

// UpdateMany is Update for a write that changes several keys.
func (c *Cache[K, V]) UpdateMany(ctx context.Context, keys []K, write func(context.Context) error) error {
	written, err := c.encodeKeys(keys, MaxUpdateKeys)
	return c.store.update(ctx, c.chainOf(OpUpdate, len(keys)), written, err, write)
}

// Invalidate removes keys after a commit that was made elsewhere. If Redis
// fails it returns [ErrNotInvalidated], keeps trying in the background, and
// until then this store reads those keys from the origin.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	written, err := c.encodeKeys(keys, MaxBatchKeys)
	if len(keys) > MaxBatchKeys {
		return err
	}
	// A key that cannot be encoded is no reason to leave the others stale.
	invalidate := func(ctx context.Context) error { return c.store.writer.Invalidate(ctx, written) }
	return errors.Join(err, c.store.perform(ctx, c.chainOf(OpInvalidate, len(written)), invalidate))
}

// Clear invalidates every key of this cache, and touches nothing else in Redis.
// It waits out any [StoreOptions.ReplicaLag], scans all of Redis's keys, and fails as Invalidate does.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	return c.store.perform(ctx, c.chainOf(OpClear, 0), func(ctx context.Context) error { return c.store.writer.Clear(ctx, c.space) })
}

// encodeKeys returns the good keys, and the error of the first bad one.
func (c *Cache[K, V]) encodeKeys(keys []K, limit int) (good []wire.Key, first error) {
	if err := checkBatch(len(keys), limit); err != nil {
		return nil, err
	}
	good = make([]wire.Key, 0, len(keys))
	for _, key := range keys {
		id, err := c.keys.ID(key)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		good = append(good, c.keyOf(id))
	}
	return good, first
}

// update is Update and Commit. refusal is why the keys will not do, if so.
func (s *Store) update(ctx context.Context, chain Chain, keys []wire.Key, refusal error, write func(context.Context) error) error {
	err := refusal
	if write == nil {
		err = errs.Invalid("write: it is nil")
	}
	if err == nil {
		err = s.perform(ctx, chain, func(ctx context.Context) error { return s.writer.Update(ctx, keys, write) })
	}
	wasRun := err == nil || errors.Is(err, ErrWriteFailed) || errors.Is(err, ErrNotInvalidated)
	if !wasRun {
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	}
	return err
}

// perform runs a public call that Close must wait for.
func (s *Store) perform(ctx context.Context, chain Chain, run func(context.Context) error) error {
	if !s.pool.Enter() {
		return ErrClosed
	}
	defer s.pool.Leave()
	return s.observe(ctx, chain, run)
}

func (c *Cache[K, V]) chainOf(op Op, keys int) Chain {
	return Chain{Cache: c.options.Name, Op: op, Keys: keys}
}
