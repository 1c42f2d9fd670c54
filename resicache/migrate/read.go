package migrate

import (
	"context"
	"errors"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// answer is a value or an absence.
type answer[V any] struct {
	value V
	err   error // nil or ErrNotFound
}

// Get is [resicache.Cache.Get], answered as the phase says. A failure of the old
// format is counted, and never fails it. In [ShadowRead], load may also run after
// Get has returned, with the values of ctx.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	if load == nil {
		return *new(V), invalid("load: it is nil")
	}
	counted := func(ctx context.Context, key K) (V, error) {
		c.counters.loads.Add(1)
		value, err := load(ctx, key)
		if !answered(err) {
			c.counters.fail(Load)
		}
		return value, err
	}
	phase := Phase(c.phase.Load())
	if phase == ShadowRead {
		value, err := c.getOld(ctx, key, counted)
		if errors.Is(err, resicache.ErrNotFound) {
			err = nested.Mark(ctx, err)
		}
		return value, err
	}
	value, outcome, err := c.next.Fetch(ctx, key, counted)
	if phase == DualWrite && outcome.Stored && outcome.Role == resicache.Leader {
		c.copyToOld(ctx, key, answer[V]{value, err})
	}
	return value, err
}

// getOld loads a miss from the origin itself: the new cache has not heard of old
// instances' writes, and would hand them back what they have just deleted.
func (c *Cache[K, V]) getOld(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	text, found, readErr := c.readOld(ctx, key)
	if found {
		value, err := c.options.Old.Decode(text)
		if answered(err) {
			c.counters.oldHits.Add(1)
			c.shadow(ctx, key, text, load)
			return value, err
		}
		c.counters.fail(OldDecode)
	}
	if err := ctx.Err(); err != nil {
		return *new(V), err
	}
	c.counters.oldMisses.Add(1)
	value, err := load(nested.Enter(ctx, nil), key)
	err = nested.UserError(err, resicache.ErrNotFound)
	if answered(err) && !nested.Passed(err) && readErr == nil {
		c.writeOld(ctx, key, answer[V]{value, err})
	}
	return value, err
}

// copyToOld has no fence, so it looks again afterwards. A writer changes the new
// entry before it deletes the old: if the new one is unchanged, that DEL is yet
// to come, and otherwise it may have come before our SET.
func (c *Cache[K, V]) copyToOld(ctx context.Context, key K, loaded answer[V]) {
	if !c.writeOld(ctx, key, loaded) {
		return
	}
	value, _, err := c.next.Peek(ctx, key)
	if !answered(err) || !c.same(loaded, answer[V]{value, err}) {
		_ = c.deleteOld(ctx, []K{key}) // it is counted
	}
}

// shadow runs in the background, so that a slow origin cannot hold up an old hit.
func (c *Cache[K, V]) shadow(ctx context.Context, key K, text string, load func(context.Context, K) (V, error)) {
	id := c.options.Old.Key(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Err() != nil || c.running.Load() >= int64(c.options.MaxShadows) {
		c.counters.dropped.Add(1)
		return
	}
	c.running.Add(1)
	c.shadows.Go(func() {
		defer c.running.Add(-1)
		defer func() {
			if recover() != nil { // in a user's function, with no caller to tell
				c.counters.fail(Shadow)
			}
		}()
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(c.closing, cancel)()

		var old, next answer[V]
		old.value, old.err = c.options.Old.Decode(text) // again: the caller may change its own copy
		next.value, next.err = c.next.Get(ctx, key, load)
		keyChanged := c.options.Old.Key(key) != id // the caller has reused what it points to
		if !answered(next.err) || keyChanged {
			c.counters.fail(Shadow)
		} else if c.same(old, next) {
			c.counters.matches.Add(1)
		} else {
			c.counters.mismatches.Add(1)
			if c.options.OnMismatch != nil {
				c.options.OnMismatch(key)
			}
		}
	})
}

func (c *Cache[K, V]) same(a, b answer[V]) bool {
	switch {
	case a.err != nil || b.err != nil:
		return a.err != nil && b.err != nil
	case c.options.Equal != nil:
		return c.options.Equal(a.value, b.value)
	}
	textA, errA := c.options.Old.Encode(a.value)
	textB, errB := c.options.Old.Encode(b.value)
	return errA == nil && errB == nil && textA == textB
}

// answered reports whether a loader or a read gave a value or an absence.
func answered(err error) bool {
	return err == nil || errors.Is(err, resicache.ErrNotFound) && !nested.Wrapped(err)
}
