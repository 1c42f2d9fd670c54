package resicache_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// readOnEach begins a read of "k" on each of n new instances, and returns once they all wait.
func (w *world) readOnEach(n int, load loader) (reads []<-chan result) {
	for range n {
		reads = append(reads, w.cache(options{}).begin(w.ctx, "k", load))
	}
	synctest.Wait()
	return reads
}

func TestWaitersLoadTogetherAfterALoadInVain(t *testing.T) {
	expect.Long(t)
	const waiters = 5
	inBubble(t, func(w *world) {
		first, _ := w.cache(options{}).lead("k")
		next := w.gate()
		reads := w.readOnEach(waiters, next.load)
		first.open()
		time.Sleep(10 * time.Millisecond)
		equal(w, len(next.entered), waiters)
		next.open()
		for _, read := range reads {
			receive(w, read).gives(w, "")
		}
	})
}

func TestLoadThatFollowsOneInVainIsSharedByNewCallers(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		first, _ := w.cache(options{}).lead("k")
		next := w.gate()
		reads := w.readOnEach(1, next.load)
		w.put("k", "v")
		first.open()
		receive(w, next.entered)

		reads = append(reads, w.readOnEach(3, w.load)...)
		time.Sleep(time.Second) // they poll, and meet the same lease again
		next.open()
		for _, read := range reads {
			receive(w, read).gives(w, "v")
		}
		equal(w, w.loads(), 2)
	})
}

func TestWaitersShareOneLoadAfterACancelledOne(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		w.put("k", "v")
		ctx, cancel := context.WithCancel(w.ctx)
		first := w.gate()
		w.cache(options{}).begin(ctx, "k", first.load)
		receive(w, first.entered)
		next := w.gate()
		reads := w.readOnEach(5, next.load)
		cancel()
		time.Sleep(time.Second)
		first.open()
		next.open()
		for _, read := range reads {
			receive(w, read).gives(w, "v")
		}
		equal(w, w.loads(), 2)
	})
}

func TestSetWhoseCallerHasLeftStoresNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		g := w.gate()
		reader := w.cache(tiered)
		writer := w.cache(handlers(handler(resicache.OrderStore-1, func(ctx context.Context, _ *request) resicache.Verdict {
			g.pass(ctx)
			return resicache.Continue
		})))
		reader.holds("k", "old")
		w.put("k", "new")
		ctx, cancel := context.WithCancel(w.ctx)
		set := async(func() error { return writer.Set(ctx, "k", "new") })
		receive(w, g.entered)
		cancel()
		is(w, receive(w, set), context.Canceled)
		g.open()
		synctest.Wait()

		// Nobody is left to tell the reader's tier.
		is(w, writer.peek("k").err, resicache.ErrMiss)
	})
}

func TestFillThatOutlastsItsRefreshLeavesNoOldCopy(t *testing.T) {
	const delay = 100 * time.Millisecond
	inBubble(t, func(w *world) {
		slow := &slowScript{delay: delay}
		reader := w.cache(tiered)
		writer := w.store(storeOptions{}, slow.dialThrough).cache(options{})
		reader.holds("k", "old")
		w.put("k", "new")
		refresh := async(func() error {
			_, err := writer.Refresh(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
				slow.pending.Store(true) // for the fill
				return w.load(ctx, key)
			})
			return err
		})
		time.Sleep(delay / 4)
		closed := async(writer.Close)
		time.Sleep(delay / 4)
		reader.fetch(w.ctx, "k", w.load) // it copies what Redis has now
		is(w, receive(w, refresh), resicache.ErrClosed)
		ok(w, receive(w, closed))
		reader.reads("k", "new")
	})
}

func TestLoadThatCannotFinishInTimeIsRefusedWhileEverySlotIsHeld(t *testing.T) {
	const loadTime, deadline = 200 * time.Millisecond, time.Second
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
		c.fetch(w.ctx, "typical", taking(loadTime)).gives(w, "typical")
		g, _ := c.lead("blocking")
		defer g.open()
		ctx, cancel := context.WithTimeout(w.ctx, deadline)
		defer cancel()
		took := expect.Timed(func() { is(w, c.fetch(ctx, "k", w.load).err, resicache.ErrOverloaded) })
		between(w, took, deadline/2, deadline-loadTime)
	})
}

func TestLoadsBeyondWhatTheQueueCanServeInTimeAreRefusedEarly(t *testing.T) {
	const loadTime = 200 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
		c.fetch(w.ctx, "typical", taking(loadTime)).gives(w, "typical")
		burst := traffic{perSecond: 20_000, lasts: time.Millisecond, deadline: time.Second}
		reads := burst.run(w.ctx, c.missing("k", taking(loadTime)))
		equal(w, len(reads.succeeded()), 4)
		between(w, len(reads.failed().endedBetween(0, 2*loadTime)), 15, 16)
	})
}

func TestQueueServesTheNewestLoadFirstOnceTimeIsShort(t *testing.T) {
	for name, row := range map[string]struct {
		waited time.Duration
		first  string
	}{
		"there is time": {time.Second, "older"},
		"time is short": {20 * time.Second, "newer"}, // over half of LoadTimeout
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
				c.fetch(w.ctx, "typical", taking(time.Millisecond)).gives(w, "typical") // or the held load would count as typical
				g, _ := c.lead("blocking")
				loaded := make(chan string, 2)
				load := func(_ context.Context, key string) (string, error) {
					loaded <- key
					return key, nil
				}
				older := c.begin(w.ctx, "older", load)
				time.Sleep(row.waited)
				newer := c.begin(w.ctx, "newer", load)
				synctest.Wait()
				g.open()
				receive(w, older).gives(w, "older")
				receive(w, newer).gives(w, "newer")
				equal(w, receive(w, loaded), row.first)
			})
		})
	}
}

// beginInOrder begins reads of n keys, one after the other, and returns once they all wait.
func (c *instance) beginInOrder(prefix string, n int, load loader) (reads []<-chan result) {
	for i := range n {
		reads = append(reads, c.begin(c.w.ctx, prefix+strconv.Itoa(i), load))
		synctest.Wait()
	}
	return reads
}

func TestBusyCacheLeavesSlotsFreeForAnother(t *testing.T) {
	const maxLoads = 16
	for name, row := range map[string]struct {
		earlierLoad bool
		mayHold     int
	}{
		"its loads finish": {true, maxLoads - 2},
		"none finishes":    {false, maxLoads / 2},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				n := w.store(storeOptions{MaxLoads: maxLoads})
				busy := n.cache(options{Name: "busy"})
				other := n.cache(options{})
				if row.earlierLoad {
					busy.fetch(w.ctx, "typical", taking(time.Second)).gives(w, "typical")
				}
				g := w.gate()
				defer g.open()
				busy.beginInOrder("k", 2*maxLoads, g.load)
				equal(w, len(g.entered), row.mayHold)
				equal(w, expect.Timed(func() { other.warm("k", "v") }), 0)
			})
		})
	}
}

func TestFreedSlotGoesToTheCacheThatHoldsFewest(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{MaxLoads: 16})
		ending := n.cache(options{Name: "ending"})
		many := n.cache(options{Name: "many"})
		few := n.cache(options{Name: "few"})
		ofEnding, ofMany, ofFew := w.gate(), w.gate(), w.gate()
		defer ofEnding.open()
		defer ofMany.open()
		defer ofFew.open()
		// They hold 7, 6 and 2 slots, and the last is kept free.
		first, _ := ending.lead("first")
		ending.beginInOrder("held", 6, ofEnding.load)
		many.beginInOrder("held", 6, ofMany.load)
		few.beginInOrder("held", 2, ofFew.load)
		many.beginInOrder("queued", 1, ofMany.load)
		few.beginInOrder("queued", 1, ofFew.load)
		equal(w, []int{len(ofMany.entered), len(ofFew.entered)}, []int{6, 2})

		first.open()
		synctest.Wait()
		equal(w, []int{len(ofMany.entered), len(ofFew.entered)}, []int{6, 3})
	})
}

func TestCacheThatFillsTheQueueMakesRoomForAnother(t *testing.T) {
	const maxQueued = 4
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{MaxLoads: 1, MaxQueuedLoads: maxQueued})
		busy := n.cache(options{Name: "busy"})
		g := w.gate()
		reads := busy.beginInOrder("k", 1+maxQueued, g.load)
		w.put("k", "v")
		other := n.cache(options{}).begin(w.ctx, "k", w.load)
		synctest.Wait()
		g.open()
		receive(w, other).gives(w, "v")
		is(w, receive(w, reads[1]).err, resicache.ErrOverloaded)
	})
}

func TestKeyWhoseCancelledLoadersRunOnTakesNoMoreSlots(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "v")
		g := w.gate()
		var last error
		for range 10 {
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			last = c.fetch(ctx, "k", g.load).err
			cancel()
			synctest.Wait()
		}
		is(w, last, resicache.ErrOverloaded)
		equal(w, w.loads(), 4)
		c.warm("other", "v")

		g.open()
		synctest.Wait()
		c.loads("k", "v")
	})
}
