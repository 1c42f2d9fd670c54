package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestCommittedWriteIsNeverReportedAsNotRun(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		lists := c.cache(options{Name: "lists"})
		c.warm("k", "old")
		err := c.Update(w.ctx, "k", func(ctx context.Context) error {
			w.put("k", "new")
			return fmt.Errorf("lists: %w", lists.Update(cancelled(ctx), "all", w.write("all", "new")))
		})
		failsOnlyWith(w, err, resicache.ErrWriteFailed)
		is(w, err, context.Canceled)
		c.reads("k", "new")
	})
}

func TestRolledBackWriteIsNeverReportedAsCommitted(t *testing.T) {
	onEach(t, func(w *world) {
		c, lists := w.cache(options{}), w.cache(options{Name: "lists"})
		lists.refuse(lua.Invalidate)
		err := c.Update(w.ctx, "k", func(ctx context.Context) error {
			return errors.Join(lists.Invalidate(ctx, "all"), &fs.PathError{Op: "rollback", Err: errOrigin})
		})
		failsOnlyWith(w, err, resicache.ErrWriteFailed)
		is(w, err, resicache.ErrUnavailable, errOrigin)
		_, found := errors.AsType[*fs.PathError](err)
		check(w, found, "the write's own error is out of reach in %v", err)
	})
}

func TestNestedUpdateEndsWithTheOuterOne(t *testing.T) {
	onEach(t, func(w *world) {
		c, lists, reader := w.cache(options{}), w.cache(options{Name: "lists"}), w.cache(options{Name: "lists"})
		nest := func(value string, after func() error) error {
			return c.Update(w.ctx, "k", func(ctx context.Context) error {
				ok(w, lists.Update(ctx, "all", w.write("all", value)))
				reader.readsMarked("all", value)
				return after()
			})
		}
		ok(w, nest("first", func() error { return nil }))
		check(w, reader.loads("all", "first").Stored, "the inner mark outlived the outer write")

		refusal := lists.refuse(lua.Unmark)
		failsOnlyWith(w, nest("second", func() error { return nil }), resicache.ErrNotInvalidated)
		equal(w, w.entry("k"), "")
		refusal.Remove()

		// The inner write may have been part of a transaction that the outer one commits.
		w.evict("rc:lists:all")
		failsOnlyWith(w, nest("third", func() error { return errOrigin }), resicache.ErrWriteFailed)
		reader.readsMarked("all", "third")
	})
}

func TestNestedUpdateIsFreshOnReturnEvenIfItsMarkWasLost(t *testing.T) {
	onEach(t, func(w *world) {
		c, reader := w.cache(options{}), w.cache(options{})
		ok(w, c.Update(w.ctx, "outer", func(ctx context.Context) error {
			ok(w, c.Update(ctx, "k", func(context.Context) error {
				w.evict(id("k"))
				reader.warm("k", "old")
				w.put("k", "new")
				return nil
			}))
			reader.reads("k", "new")
			return nil
		}))
	})
}

func TestUpdatesNestedPastTheLimitAreFreshOnceTheOuterOneEnds(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, _ := w.putMany(258)
		late := keys[256:]
		ok(w, c.Update(w.ctx, "outer", func(ctx context.Context) error {
			for _, key := range keys {
				ok(w, c.Update(ctx, key, func(context.Context) error { return nil })) // part of the outer transaction
			}
			for _, key := range late {
				c.reads(key, key)
				w.put(key, "committed")
			}
			return nil
		}))
		for _, key := range late {
			c.reads(key, "committed")
		}
	})
}

func TestNestedUpdatesWaitOutOneTimeout(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, _ := w.putMany(20)
		var committed time.Time
		err := c.Update(w.ctx, "outer", func(ctx context.Context) error {
			for _, key := range keys {
				ok(w, c.Update(ctx, key, w.write(key, "new")))
			}
			c.wire.set(frozen)
			committed = time.Now()
			return nil
		})
		failsOnlyWith(w, err, resicache.ErrNotInvalidated)
		between(w, time.Since(committed), 0, 1100*time.Millisecond) // one in the queue, and one for the reply
		equal(w, c.Health().Backlog, 21)
	})
}

func TestUpdateThatOutlivesTheOuterOneEndsOnItsOwn(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		var kept context.Context
		ok(w, c.Update(w.ctx, "outer", func(ctx context.Context) error {
			kept = ctx
			return nil
		}))
		ok(w, c.Update(kept, "k", w.write("k", "v")))
		equal(w, w.entry("k"), "")
	})
}

func TestOneWriteMayNestMoreUpdatesThanAKeyHasRoomFor(t *testing.T) {
	expect.Long(t)
	onReal(t, func(w *world) {
		c := w.cache(options{})
		ok(w, c.Update(w.ctx, "outer", func(ctx context.Context) error {
			for range 1100 {
				ok(w, c.Update(ctx, "k", w.write("k", "v")))
			}
			return nil
		}))
		equal(w, w.entry("k"), "")
	})
}

func TestFailedListingOfKeysIsNotTakenForAnOvertakenBuild(t *testing.T) {
	onEach(t, func(w *world) {
		listing := func(context.Context) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) { yield("", errors.Join(errOrigin, resicache.ErrFenced)) }
		}
		err := w.guarded(options{Bloom: &resicache.Bloom[string]{Keys: listing, ExpectedKeys: 10}}).RebuildBloom(w.ctx)
		is(w, err, errOrigin)
		check(w, !errors.Is(err, resicache.ErrFenced), "got %v", err)
	})
}
