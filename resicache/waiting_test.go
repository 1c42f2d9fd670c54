package resicache_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

func TestMaxWaitCoversAllHoldersOfALeaseTogether(t *testing.T) {
	inBubble(t, func(w *world) {
		const maxWait = 700 * time.Millisecond
		holder, c := w.cache(options{}), w.cache(options{MaxWait: maxWait})
		w.put("k", "v")
		holder.lead("k")
		lease := w.entry("k")
		began := time.Now()
		waiter := c.begin(w.ctx, "k", w.load)
		for token := range 3 {
			time.Sleep(maxWait / 4)
			w.plant("k", fmt.Sprintf("%s%011d%s", lease[:10], token, lease[21:]))
		}
		receive(w, waiter).gives(w, "v")
		equal(w, time.Since(began), maxWait)
	})
}

func TestLoaderWaitsOneMaxWaitForAllKeysOfItsBatch(t *testing.T) {
	inBubble(t, func(w *world) {
		const maxWait = 100 * time.Millisecond
		c := w.cache(options{MaxWait: maxWait})
		keys, rows := w.putMany(3)
		for _, key := range keys {
			g, _ := c.lead(key)
			defer g.open()
		}
		var found map[string]string
		equal(w, expect.Timed(func() {
			c.fetch(w.ctx, "outer", func(ctx context.Context, _ string) (_ string, err error) {
				found, err = c.GetMany(ctx, keys, w.loadAll)
				return "v", err
			}).gives(w, "v")
		}), maxWait)
		equal(w, found, rows)
	})
}

func TestLoadThatFollowsAWaitHasItsWholeTimeAndKeepsItsLease(t *testing.T) {
	t.Parallel()
	const lease, loadTimeout = 90 * time.Millisecond, 400 * time.Millisecond
	for name, keys := range map[string][]string{"first load": {"k0"}, "second load": {"k0", "k1"}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				holder, c := w.cache(options{}), w.store(storeOptions{LeaseTTL: lease}).cache(options{LoadTimeout: loadTimeout})
				_, rows := w.putMany(len(keys))
				ctx, giveUp := context.WithTimeout(w.ctx, 2*loadTimeout)
				defer giveUp()
				holder.begin(ctx, "k0", untilCancelled(make(chan struct{})))
				synctest.Wait()
				found, err := c.GetMany(w.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
					time.Sleep(loadTimeout - time.Millisecond)
					return w.loadAll(ctx, keys)
				})
				ok(w, err)
				equal(w, found, rows)
				for _, key := range keys {
					holder.hits(key, key)
				}
			})
		})
	}
}

func TestLateCallersShareTheValueThatTheirFlightWaitedFor(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		leader, c := source.cache(w, options{}), source.cache(w, options{})
		w.put("k", "v")
		g, _ := leader.lead("k")
		before := w.loads()
		callers := []<-chan result{c.follow("k"), c.follow("k"), c.follow("k")}
		g.open()
		for _, caller := range callers {
			receive(w, caller).gives(w, "v")
		}
		equal(w, w.loads(), before)
	})
}

func TestWaiterThatCannotReadTheTagsOfWhatItWaitedForLoadsForItself(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		leader, c := source.cache(w, options{}), source.cache(w, options{})
		w.put("k", "old")
		g, _ := leader.lead("k")
		w.put("k", "new")
		waiter := c.follow("k")
		c.wire.holdReply(tagID("t"), w.gate())
		g.open()
		check(w, receive(w, waiter).gives(w, "new").Bypassed, "it did not bypass Redis")
	})
}

func TestLateCallerThatLeavesWhileItChecksTheTagsGetsNoAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromKey.cache(w, options{})
		w.put("k", "old")
		g, _ := c.lead("k")
		w.store(storeOptions{}).changesTag("k", "new")
		ctx, leave := context.WithCancel(w.ctx)
		defer leave()
		late := c.begin(ctx, "k", w.load)
		synctest.Wait()
		checking := w.gate()
		c.wire.holdReply(tagID("t"), checking)
		g.open()
		receive(w, checking.entered)
		leave()
		r := receive(w, late)
		is(w, r.err, context.Canceled)
		equal(w, r.Status, resicache.LoadFailed)
		checking.open()
	})
}

func TestCloseGivesALastTryToAWriteThatFailsWhileItWaits(t *testing.T) {
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(storeOptions{})
		c := n.cache(options{})
		g, update := c.writing("k", "new")
		closed := async(c.Close)
		synctest.Wait()
		var failed atomic.Bool
		steps.take.Store(new(func(_ string, send func() error) error {
			if failed.CompareAndSwap(false, true) {
				return errSevered
			}
			return send()
		}))
		g.open()
		is(w, receive(w, update), resicache.ErrNotInvalidated)
		ok(w, receive(w, closed))
		equal(w, w.entry("k"), "")
	})
}

func TestLateCallersThatDistrustAnAnswerShareTheLoadThatReplacesIt(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		w.put("k", "old")
		g, _ := c.lead("k")
		w.store(storeOptions{}).changesTag("k", "new")
		before := w.loads()
		again := w.gate()
		var callers []<-chan result
		for range 4 {
			callers = append(callers, c.begin(w.ctx, "k", c.tagging(again.load)))
		}
		synctest.Wait()
		g.open()
		synctest.Wait()
		again.open()
		for _, caller := range callers {
			receive(w, caller).gives(w, "new")
		}
		equal(w, w.loads(), before+1)
	})
}

// It asks twice at first, since a wake-up may have come before it listened.
func TestWaiterAsksAtEachPollUntilItGivesUpOrIsLeft(t *testing.T) {
	inBubble(t, func(w *world) {
		holder := w.store(entriesOnly).cache(options{})
		n, _ := w.steppedStore(leasing(60*time.Millisecond, 1))
		synctest.Wait() // for its subscription, without which it polls faster
		for _, waiter := range []struct {
			key      string
			options  options
			deadline time.Duration
			asksAt   []string
			err      error
		}{
			{key: "gives up", options: options{MaxWait: 450 * time.Millisecond}, asksAt: []string{"0s", "0s", "200ms", "400ms", "450ms"}},
			{key: "leaves", deadline: 250 * time.Millisecond, asksAt: []string{"0s", "0s", "200ms"}, err: context.DeadlineExceeded},
			{key: "shares in its process", options: options{ProcessOnly: true}, asksAt: []string{"0s"}},
			{key: "shares nothing", options: options{Disable: resicache.SingleFlight}, asksAt: []string{"0s"}},
		} {
			g, held := holder.lead(waiter.key)
			c, ledger := n.cache(waiter.options), n.ledger()
			ctx, cancel := withinIfSet(w.ctx, waiter.deadline)
			is(w, c.fetch(ctx, waiter.key, taking(25*time.Millisecond)).err, waiter.err)
			cancel()
			c.isIdle()

			var want []string // and it neither renews nor ends another's lease
			for _, at := range waiter.asksAt {
				want = append(want, at+" acquire load 60")
			}
			equal(w, ledger.of(waiter.key), want)
			g.open()
			receive(w, held)
		}
	})
}

// A batch waits for three loads elsewhere, and each of its keys has a follower.
func TestEachKeyOfAWaitingBatchIsAnsweredAsSoonAsItsLoadEnds(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		holder, c := n.cache(options{}), n.cache(options{})
		keys, rows := w.putMany(3)
		for _, order := range [][]int{{0, 1, 2}, {2, 0, 1}, {1, 2, 0}} {
			w.evictKeys(keys...)
			var gates []*gate
			for _, key := range keys {
				g, _ := holder.lead(key)
				gates = append(gates, g)
			}
			batch := c.beginMany(rowsAfter(0, errOrigin), keys...)
			synctest.Wait()
			var followers []<-chan result
			for _, key := range keys {
				followers = append(followers, c.begin(w.ctx, key, failing))
			}
			for _, i := range order {
				time.Sleep(7 * time.Millisecond)
				gates[i].open()
				equal(w, expect.Timed(func() { receive(w, followers[i]).gives(w, keys[i]) }), 0)
			}
			equal(w, receive(w, batch), batchResult{found: rows})
			c.isIdle()
		}
	})
}

// A batch does not ask while it loads. The lease that it would have waited for has long been filled by then.
func TestBatchWhoseOwnLoadOutlastsMaxWaitStillTakesWhatWasLoadedElsewhere(t *testing.T) {
	inBubble(t, func(w *world) {
		const maxWait = 10 * time.Millisecond
		n := w.store(entriesOnly)
		holder, c := n.cache(options{}), n.cache(options{MaxWait: maxWait})
		holder.beginMany(rowsAfter(2*maxWait, nil), "theirs")
		synctest.Wait()
		keys := []string{"theirs", "ours"}
		equal(w, receive(w, c.beginMany(rowsAfter(3*maxWait, nil), keys...)), batchResult{found: keysAsRows(keys)})
		equal(w, c.Stats().Loads, 1)
		equal(w, c.Stats().WaitTimeouts, 0)
	})
}
