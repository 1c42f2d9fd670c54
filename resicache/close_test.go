package resicache_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestUseAfterClose(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{Bloom: w.bloom()})
		c.warm("k", "v")
		ok(w, c.Close())
		ok(w, c.Close())
		_, many := c.GetMany(w.ctx, []string{"k"}, w.loadAll)
		_, refresh := c.Refresh(w.ctx, "k", w.load)
		_, made := resicache.New(c.Store, options{Name: "late"})
		update := c.Update(w.ctx, "k", w.write("k", "x"))
		for _, err := range []error{
			c.fetch(w.ctx, "k", w.load).err, c.peek("k").err, many, refresh, made, update,
			c.Set(w.ctx, "k", "v"), c.Invalidate(w.ctx, "k"), c.Clear(w.ctx), c.RebuildBloom(w.ctx),
		} {
			is(w, err, resicache.ErrClosed)
		}
		failsOnlyWith(w, update, resicache.ErrNotRun)
		check(w, c.Health().Closed, "Health does not say so")
		ok(w, c.client.Ping(w.ctx).Err()) // the client is still the user's
	})
}

func untilCancelled(entered chan<- struct{}) loader {
	return func(ctx context.Context, _ string) (string, error) {
		close(entered)
		<-ctx.Done()
		return "", ctx.Err()
	}
}

// It is not parallel, so that every goroutine that it finds is its own.
func TestCloseEndsGoroutinesSubscriptionAndLeases(t *testing.T) {
	w := newWorld(t, server.Options{Launcher: server.Default()})
	c := w.cache(options{LocalEntries: 10, Bloom: w.bloom()})
	other := w.cache(options{})
	g, theirs := other.lead("theirs")
	waiter := c.begin(w.ctx, "theirs", w.load)
	w.awaitWaiter("theirs")
	entered := make(chan struct{})
	leader := c.begin(w.ctx, "ours", untilCancelled(entered))
	receive(w, entered)
	eventually(w, "it is a member, and builds a filter", func() bool { return w.members() == 1 && w.raw(filterKey) != "" })

	ok(w, c.Close())
	is(w, receive(w, leader).err, resicache.ErrClosed)
	is(w, receive(w, waiter).err, resicache.ErrClosed)
	equal(w, w.entry("ours")+w.raw(filterKey), "")
	equal(w, w.members(), 0)
	g.open()
	receive(w, theirs).gives(w, "")
	ok(w, other.Close())

	eventually(w, "nobody listens", func() bool { return len(w.redis.PubSubChannels(w.ctx, "*").Val()) == 0 })
	if err := goleak.Find(); err != nil { // the servers and clients are still up
		for stack := range strings.SplitSeq(err.Error(), "\n Goroutine ") {
			check(w, !strings.Contains(stack, "resicache-go/resicache.") && !strings.Contains(stack, "resicache/internal/"), "still running: %s", stack)
		}
	}
}

func TestCloseLetsARunningWriteFinish(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		g, update := c.writing("k", "new")
		closed := async(c.Close)
		synctest.Wait()
		equal(w, len(closed), 0)
		g.open()
		ok(w, receive(w, update))
		ok(w, receive(w, closed))
		equal(w, w.entry("k"), "")
	})
}

func TestCloseReportsAHungLoader(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.unwell = true
		_, hung := c.lead("k")
		var err error
		between(w, expect.Timed(func() { err = c.Close() }), 0, 5*time.Second)
		check(w, err != nil && strings.Contains(err.Error(), "still running"), "error %v", err)
		is(w, receive(w, hung).err, resicache.ErrClosed)
	})
}

func TestCloseRetriesTheBacklogAndReportsTheRest(t *testing.T) {
	onEach(t, func(w *world) {
		for _, healed := range []bool{true, false} {
			c := w.cache(options{})
			c.warm("k", "old")
			c.refuse(lua.Invalidate)
			is(w, c.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
			if c.unwell = !healed; healed {
				c.heal()
				ok(w, c.Close())
				equal(w, w.entry("k"), "")
			} else {
				is(w, c.Close(), resicache.ErrNotInvalidated)
			}
		}
	})
}

func TestCloseIsBoundedWhileRedisHangs(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{LocalEntries: 10})
		c.unwell = true
		entered := make(chan struct{})
		c.begin(w.ctx, "k", untilCancelled(entered))
		receive(w, entered)
		time.Sleep(time.Second)
		c.wire.set(frozen)
		between(w, expect.Timed(func() { ok(w, c.Close()) }), 0, 3*time.Second)
		time.Sleep(2 * time.Second)
		equal(w, w.entry("k"), "") // what it could not reach has expired
	})
}

// A batch goes to Redis a window at a time, and each window must go whatever has become of its caller.
func TestCloseReleasesEveryLeaseOfABatchOfSeveralWindows(t *testing.T) {
	inBubble(t, func(w *world) {
		const size = 1030
		n, _ := w.steppedStore(leasing(150*time.Millisecond, size))
		c, ledger := n.cache(options{}), n.ledger()
		keys, _ := w.putMany(size)
		read := c.beginMany(rowsAfter(time.Hour, nil), keys...)
		time.Sleep(60 * time.Millisecond)
		ok(w, c.Close())
		w.hasNoEntry("right after Close")
		is(w, receive(w, read).err, resicache.ErrClosed)
		for _, key := range keys {
			equal(w, ledger.of(key), []string{"0s acquire load 150", "50ms renew 150", "60ms release 1000"})
		}
	})
}

func TestReadThatEndsBeforeItsFlightsBeginLeavesNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(parkable(options{}))
		w.plantMark(id("marked"))
		parked, read := c.beginParked(time.Millisecond, rowsAfter(time.Hour, nil), "missing", "marked")
		time.Sleep(2 * time.Millisecond)
		parked.open()
		is(w, receive(w, read).err, context.DeadlineExceeded)
		c.isIdle()
		equal(w, w.entry("missing"), "")

		parked, read = c.beginParked(0, w.loadAll, "missing", "marked")
		ok(w, c.Close())
		parked.open()
		is(w, receive(w, read).err, resicache.ErrClosed)
		equal(w, w.loads(), 0)
		equal(w, w.entry("missing"), "")
		c.isIdle()
	})
}
