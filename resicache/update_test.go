package resicache_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// failsOnlyWith checks that an Update's error is exactly one of its three kinds.
func failsOnlyWith(t checker, err, want error) {
	t.Helper()
	for _, kind := range []error{resicache.ErrNotRun, resicache.ErrWriteFailed, resicache.ErrNotInvalidated} {
		check(t, errors.Is(err, kind) == errors.Is(want, kind), "got error %v, want only %v", err, want)
	}
}

func (c *instance) readsMarked(key, want string) {
	c.w.Helper()
	equal(c.w, c.reads(key, want), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissMarked})
}

func TestReadDuringUpdateSeesTheCommitAndCachesNothing(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		reader.warm("k", "old")
		g, update := writer.writing("k", "new")
		reader.readsMarked("k", "new")
		reader.readsMarked("k", "new")
		is(w, reader.Set(w.ctx, "k", "old"), resicache.ErrFenced)
		g.open()
		ok(w, receive(w, update))
		check(w, reader.loads("k", "new").Stored, "the mark outlived its write")
	})
}

func TestMarkSurvivesOtherWriters(t *testing.T) {
	onEach(t, func(w *world) {
		first, second := w.cache(options{}), w.cache(options{})
		g, update := first.writing("k", "v")
		for name, invalidate := range invalidations {
			invalidate(second, "k", name)
			second.readsMarked("k", name)
		}
		g.open()
		ok(w, receive(w, update))
		equal(w, w.entry("k"), "")
	})
}

func TestWaiterWhoseLeaseBecomesAMarkLoadsForItself(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		w.put("k", "v")
		a.lead("k")
		waiter := b.begin(w.ctx, "k", w.load)
		w.awaitWaiter("k")
		a.writing("k", "v")
		check(w, !receive(w, waiter).gives(w, "v").Stored, "it stored under a mark")
	})
}

func TestWriterCrashesAfterItsCommit(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		reader.warm("k", "old")
		writer.writing("k", "new")
		writer.wire.set(severed)
		writer.unwell = true
		reader.readsMarked("k", "new")
		time.Sleep(5 * time.Second * 5 / 3)
		check(w, reader.loads("k", "new").Stored, "the mark outlived its lifetime")
	})
}

func TestMarkIsRenewedAndPlacedAgain(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		g, update := c.writing("k", "v")
		time.Sleep(20 * time.Second)
		c.readsMarked("k", "v")
		w.evict(id("k"))
		time.Sleep(2 * time.Second)
		c.readsMarked("k", "v")
		g.open()
		ok(w, receive(w, update))
		time.Sleep(2 * time.Second)
		equal(w, w.entry("k"), "")
	})
}

func TestLostMarkStillLeavesUpdateFresh(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		w.put("k", "old")
		ok(w, writer.Update(w.ctx, "k", func(context.Context) error {
			w.evict(id("k"))
			check(w, reader.loads("k", "old").Stored, "nothing was cached")
			w.put("k", "new")
			return nil
		}))
		reader.loads("k", "new")
	})
}

func TestUpdateIsNotRun(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		write := w.write("k", "v")
		notRun := func(err, cause error) {
			w.Helper()
			failsOnlyWith(w, err, resicache.ErrNotRun)
			is(w, err, cause)
		}
		notRun(c.Update(cancelled(w.ctx), "k", write), context.Canceled)
		notRun(c.Update(w.ctx, "k", nil), resicache.ErrInvalid)
		notRun(c.UpdateMany(w.ctx, []string{"k", strings.Repeat("x", resicache.MaxKeyBytes+1)}, write), resicache.ErrTooLarge)
		notRun(c.UpdateMany(w.ctx, make([]string, resicache.MaxUpdateKeys+1), write), resicache.ErrTooLarge)

		// The mark lands, and the other half of the call fails.
		c.refuse(lua.BloomAdd)
		notRun(c.Update(w.ctx, "k", write), resicache.ErrUnavailable)
		eventually(w, "the mark is taken back", func() bool { return w.entry("k") == "" })
		c.loads("k", "")
	})
}

func TestWriteInDoubtLeavesItsMark(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		for key, end := range map[string]func(){"error": func() {}, "panic": func() { panic("boom") }, "goexit": runtime.Goexit} {
			c.warm(key, "old")
			var err error
			recovered := make(chan any)
			go func() {
				defer func() { recovered <- recover() }()
				err = c.Update(w.ctx, key, func(context.Context) error {
					end()
					return errOrigin
				})
			}()
			equal(w, receive(w, recovered) == "boom", key == "panic")
			if key == "error" {
				failsOnlyWith(w, err, resicache.ErrWriteFailed)
				is(w, err, errOrigin)
			}
			c.readsMarked(key, "old")
			w.put(key, "landed late")
			c.readsMarked(key, "landed late")
		}
	})
}

func TestFailingWritesDoNotPileUp(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		var sizes []int
		for range 3 {
			is(w, c.Update(w.ctx, "k", func(context.Context) error { return errOrigin }), errOrigin)
			sizes = append(sizes, len(w.entry("k")))
		}
		equal(w, sizes, []int{25, 25, 25})
	})
}

func TestUpdateCommittedButNotInvalidated(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.refuse(lua.Unmark)
		err := c.Update(w.ctx, "k", w.write("k", "new"))
		failsOnlyWith(w, err, resicache.ErrNotInvalidated)
		is(w, err, resicache.ErrUnavailable)
		c.loads("k", "new")
	})
}

func TestUpdateCleansUpAfterItsCallerCancels(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		ctx, cancel := context.WithCancel(w.ctx)
		ok(w, c.Update(ctx, "k", func(context.Context) error {
			cancel()
			return nil
		}))
		equal(w, w.entry("k"), "")
	})
}

func TestLateCopiesOfAnUpdateSpareTheNextWriter(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		unmark := a.onScript(lua.Unmark, proxy.Duplicate)
		ok(w, a.Update(w.ctx, "k", w.write("k", "first")))
		b.writing("k", "second")
		unmark.Remove()
		equal(w, unmark.Fired(), 1)
		a.readsMarked("k", "second")
	})
}

func TestUpdateManyMarksEveryKeyOnce(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("a", "old")
		c.warm("b", "old")
		c.warm("untouched", "v")
		ok(w, c.UpdateMany(w.ctx, []string{"a", "b", "a"}, func(context.Context) error {
			c.readsMarked("a", "old")
			c.readsMarked("b", "old")
			return nil
		}))
		equal(w, w.entry("a")+w.entry("b"), "")
		c.hits("untouched", "v")

		ok(w, c.UpdateMany(w.ctx, nil, w.write("no keys", "v")))
		ok(w, c.Invalidate(w.ctx))
		c.loads("no keys", "v")
		c.hits("untouched", "v")
	})
}
