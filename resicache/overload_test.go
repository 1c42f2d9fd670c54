package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// traffic is calls that begin at a steady rate, whether or not earlier ones have returned.
type traffic struct {
	perSecond int
	lasts     time.Duration
	deadline  time.Duration // of each call, if set
	group     int           // calls that begin together, if set: they share batches, which spares miniredis
}

// ending is how one call of some traffic ended.
type ending struct {
	began time.Duration // after the traffic did
	took  time.Duration
	err   error
}

type endings []ending

// run returns once every call has.
func (tr traffic) run(ctx context.Context, call func(ctx context.Context, i int) error) endings {
	all := make(endings, time.Duration(tr.perSecond)*tr.lasts/time.Second)
	start := time.Now()
	var calls sync.WaitGroup
	for i := range all {
		firstOfGroup := i - i%max(tr.group, 1)
		due := time.Duration(firstOfGroup) * time.Second / time.Duration(tr.perSecond)
		time.Sleep(due - time.Since(start))
		calls.Go(func() {
			ctx, cancel := withinIfSet(ctx, tr.deadline)
			defer cancel()
			all[i].began = due
			all[i].took = expect.Timed(func() { all[i].err = call(ctx, i) })
		})
	}
	calls.Wait()
	return all
}

func withinIfSet(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

func (all endings) those(keep func(ending) bool) endings {
	return slices.DeleteFunc(slices.Clone(all), func(e ending) bool { return !keep(e) })
}

func (all endings) succeeded() endings { return all.those(func(e ending) bool { return e.err == nil }) }
func (all endings) failed() endings    { return all.those(func(e ending) bool { return e.err != nil }) }

// endedBetween selects by the time since the traffic began.
func (all endings) endedBetween(from, to time.Duration) endings {
	return all.those(func(e ending) bool { return from <= e.began+e.took && e.began+e.took < to })
}

func (all endings) p99() time.Duration {
	var times []time.Duration
	for _, e := range all {
		times = append(times, e.took)
	}
	slices.Sort(times)
	return times[len(times)*99/100]
}

func (all endings) noneFailed(t checker) {
	t.Helper()
	if failed := all.failed(); len(failed) > 0 {
		t.Fatalf("%d of %d calls failed, the first with: %v", len(failed), len(all), failed[0].err)
	}
}

// wereRefusedWithin checks that each call failed with ErrOverloaded, and in less than limit.
func (all endings) wereRefusedWithin(t checker, limit time.Duration) {
	t.Helper()
	others := all.those(func(e ending) bool { return !errors.Is(e.err, resicache.ErrOverloaded) || e.took >= limit })
	if len(others) > 0 {
		t.Fatalf("%d of %d failures were no early refusals; the first: %+v: %v", len(others), len(all), others[0], others[0].err)
	}
}

// taking is a loader that gives the key as its value, unless its context ends first.
func taking(loadTime time.Duration) loader {
	return func(ctx context.Context, key string) (string, error) {
		select {
		case <-time.After(loadTime):
			return key, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// missing makes calls that each read a key of their own.
func (c *instance) missing(prefix string, load loader) func(context.Context, int) error {
	return func(ctx context.Context, i int) error {
		key := prefix + strconv.Itoa(i)
		value, err := c.Get(ctx, key, load)
		if err == nil && value != key {
			c.w.Errorf("got %q for %q", value, key)
		}
		return err
	}
}

// gauge finds the greatest number of loads that ran at once.
type gauge struct {
	mu            sync.Mutex
	running, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running += n
	g.peak = max(g.peak, g.running)
}

// work counts as one load for a time.
func (g *gauge) work(d time.Duration) {
	g.add(1)
	defer g.add(-1)
	time.Sleep(d)
}

func (g *gauge) most() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak
}

func (g *gauge) around(load loader) loader {
	return func(ctx context.Context, key string) (string, error) {
		g.add(1)
		defer g.add(-1)
		return load(ctx, key)
	}
}

func TestPopularKeyThatIsNeverStoredIsNotLoadedInTurn(t *testing.T) {
	expect.Long(t)
	const stores, loadTime = 30, 50 * time.Millisecond
	for name, kind := range map[string]struct {
		load loader
		want error
	}{
		"absent":  {func(context.Context, string) (string, error) { return "", resicache.ErrNotFound }, resicache.ErrNotFound},
		"failing": {failing, errOrigin},
		"DoNotCache": {func(ctx context.Context, _ string) (string, error) {
			resicache.DoNotCache(ctx)
			return "v", nil
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				var caches [stores]*instance
				var loads [stores]gauge
				for i := range caches {
					caches[i] = w.cache(options{})
				}
				slow := func(ctx context.Context, key string) (string, error) {
					time.Sleep(loadTime)
					return kind.load(ctx, key)
				}
				// It outlasts the second for which Redis remembers that a load stored nothing.
				reads := traffic{perSecond: 600, lasts: 1200 * time.Millisecond}.run(w.ctx, func(ctx context.Context, i int) error {
					return caches[i%stores].fetch(ctx, "k", loads[i%stores].around(slow)).err
				})
				for _, read := range reads {
					is(w, read.err, kind.want)
				}
				between(w, reads.p99(), 0, 3*loadTime)
				for i := range loads {
					between(w, loads[i].most(), 1, 2) // one under the lease, and one without
				}

				// Once the row can be stored, all instances share one load again.
				time.Sleep(2 * time.Second)
				equal(w, w.entry("k"), "")
				var last gauge
				traffic{perSecond: 600, lasts: loadTime}.run(w.ctx, func(ctx context.Context, i int) error {
					return caches[i].fetch(ctx, "k", last.around(taking(loadTime))).err
				}).noneFailed(w)
				equal(w, last.most(), 1)
			})
		})
	}
}

func TestPopularAbsentKeyIsCachedOnceItExists(t *testing.T) {
	const stores, loadTime = 5, 50 * time.Millisecond
	inBubble(t, func(w *world) {
		var caches [stores]*instance
		for i := range caches {
			caches[i] = w.cache(options{})
		}
		slow := func(ctx context.Context, key string) (string, error) {
			defer time.Sleep(loadTime)
			return w.load(ctx, key)
		}
		// Nobody invalidates, as when a failing origin recovers.
		time.AfterFunc(500*time.Millisecond, func() { w.put("k", "v") })
		reads := traffic{perSecond: 100, lasts: time.Second}.run(w.ctx, func(ctx context.Context, i int) error {
			if read := caches[i%stores].fetch(ctx, "k", slow); read.Status != resicache.Hit {
				return fmt.Errorf("the status %v", read.Status)
			}
			return nil
		})
		reads.those(func(e ending) bool { return e.began > 500*time.Millisecond+3*loadTime }).noneFailed(w)
	})
}

// The limit is small, to spare miniredis. The benchmark and the chaos suite have the default one.
func TestOverloadKeepsAnsweringAndRefusesTheRestEarly(t *testing.T) {
	expect.Long(t)
	const loadTime, deadline, lasts = 200 * time.Millisecond, time.Second, 4 * time.Second
	for _, row := range []struct{ maxLoads, percentOfCapacity int }{{8, 160}, {2, 1000}, {2, 1600}} {
		t.Run(fmt.Sprintf("%d slots at %d percent", row.maxLoads, row.percentOfCapacity), func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{MaxLoads: row.maxLoads}).cache(options{})
				capacity := row.maxLoads * int(time.Second/loadTime)
				var loads gauge
				offered := traffic{perSecond: capacity * row.percentOfCapacity / 100, lasts: lasts, deadline: deadline, group: 4}
				reads := offered.run(w.ctx, c.missing("k", loads.around(taking(loadTime))))

				for from := time.Second; from < lasts; from += time.Second {
					between(w, len(reads.succeeded().endedBetween(from, from+time.Second)), capacity*80/100, capacity)
				}
				reads.failed().wereRefusedWithin(w, deadline)
				equal(w, loads.most(), row.maxLoads)

				// Nothing of the overload lingers.
				offered = traffic{perSecond: capacity / 2, lasts: time.Second, deadline: deadline}
				reads = offered.run(w.ctx, c.missing("later", taking(loadTime)))
				reads.noneFailed(w)
				between(w, reads.p99(), loadTime, loadTime+10*time.Millisecond)
			})
		})
	}
}

func TestBurstThatCanFinishInTimeIsNotRefused(t *testing.T) {
	const maxLoads, loadTime = 8, 200 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: maxLoads}).cache(options{})
		// Four turns take 800 ms. The first burst meets a limit that has seen no load yet.
		burst := traffic{perSecond: 4 * maxLoads, lasts: time.Second, deadline: time.Second, group: 4 * maxLoads}
		for _, prefix := range []string{"a", "b", "c"} {
			burst.run(w.ctx, c.missing(prefix, taking(loadTime))).noneFailed(w)
		}
	})
}

func TestShortDeadlineIsNotRefusedWhileSlotsAreFree(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		traffic{perSecond: 20, lasts: time.Second}.run(w.ctx, c.missing("slow", taking(2*time.Second))).noneFailed(w)
		// Were these refused for what earlier loads took, no load would ever show that the origin has recovered.
		recovered := traffic{perSecond: 20, lasts: time.Second, deadline: 100 * time.Millisecond}
		recovered.run(w.ctx, c.missing("quick", taking(10*time.Millisecond))).noneFailed(w)
	})
}

func TestCallersWithoutDeadlinesWaitOutAnOverload(t *testing.T) {
	const maxLoads, loadTime, capacity = 4, 200 * time.Millisecond, 20
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: maxLoads}).cache(options{})
		reads := traffic{perSecond: 5 * capacity, lasts: time.Second}.run(w.ctx, c.missing("k", taking(loadTime)))
		reads.noneFailed(w)
		equal(w, len(reads.endedBetween(0, 5*time.Second+loadTime)), len(reads)) // no slot was idle
	})
}

func TestLoadTimeoutStandsInForAMissingDeadline(t *testing.T) {
	const maxLoads, loadTime, capacity, loadTimeout = 4, 200 * time.Millisecond, 20, time.Second
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: maxLoads}).cache(options{LoadTimeout: loadTimeout})
		reads := traffic{perSecond: 2 * capacity, lasts: 4 * time.Second}.run(w.ctx, c.missing("k", taking(loadTime)))
		between(w, len(reads.succeeded().endedBetween(3*time.Second, 4*time.Second)), capacity*80/100, capacity)
		reads.failed().wereRefusedWithin(w, loadTimeout)
	})
}

func TestQueuedLoadIsKeptForTheCallerWithMostTime(t *testing.T) {
	const loadTime = 200 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
		c.fetch(w.ctx, "typical", taking(loadTime)).gives(w, "typical")
		g, blocking := c.lead("blocking")
		short, cancel := context.WithTimeout(w.ctx, 500*time.Millisecond)
		defer cancel()
		hurried := c.begin(short, "k", taking(loadTime))
		time.Sleep(10 * time.Millisecond)
		unhurried := c.begin(w.ctx, "k", taking(loadTime))
		time.Sleep(time.Second)
		g.open()
		receive(w, blocking)
		check(w, receive(w, hurried).err != nil, "a caller outlasted its deadline")
		receive(w, unhurried).gives(w, "k")
	})
}

func TestHungOriginLeavesSlotsToOtherCaches(t *testing.T) {
	expect.Long(t)
	honouring := func(*world) loader { return taking(time.Hour) }
	ignoring := func(w *world) loader {
		return func(_ context.Context, key string) (string, error) { return taking(time.Hour)(w.ctx, key) }
	}
	for name, row := range map[string]struct {
		hanging   func(*world) loader
		headStart time.Duration
	}{
		"honours its context":               {honouring, 0},
		"ignores its context":               {ignoring, 0},
		"honours its context, and is first": {honouring, time.Second},
		"ignores its context, and is first": {ignoring, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				const loadTime = 20 * time.Millisecond
				n := w.store(storeOptions{})
				n.unwell = true
				hung := n.cache(options{Name: "hung"})
				healthy := n.cache(options{Name: "healthy"})
				var loads gauge
				hanging := async(func() endings {
					offered := traffic{perSecond: 100, lasts: row.headStart + time.Second, deadline: 2 * time.Second, group: 20}
					return offered.run(w.ctx, hung.missing("k", loads.around(row.hanging(w))))
				})
				time.Sleep(row.headStart)
				offered := traffic{perSecond: 100, lasts: time.Second, deadline: time.Second, group: 5}
				reads := offered.run(w.ctx, healthy.missing("k", loads.around(taking(loadTime))))
				equal(w, len(receive(w, hanging).succeeded()), 0)
				reads.noneFailed(w)
				between(w, reads.p99(), loadTime, 3*loadTime)
				between(w, loads.most(), 32, 64)
			})
		})
	}
}

func TestBusyCachesShareTheSlotsEvenly(t *testing.T) {
	const maxLoads, quick, slow = 16, 100 * time.Millisecond, 400 * time.Millisecond
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{MaxLoads: maxLoads})
		greedy := n.cache(options{Name: "greedy"})
		modest := n.cache(options{Name: "modest"})
		flood := async(func() endings {
			return traffic{perSecond: 200, lasts: 3 * time.Second, deadline: time.Second, group: 20}.run(w.ctx, greedy.missing("k", taking(slow)))
		})
		time.Sleep(time.Second)
		// These need 6 slots, which is less than half.
		reads := traffic{perSecond: 60, lasts: 2 * time.Second, deadline: time.Second, group: 3}.run(w.ctx, modest.missing("k", taking(quick)))
		receive(w, flood)
		reads.noneFailed(w)
	})
}

func TestKeyThatIsAlwaysUpdatedHoldsFewSlots(t *testing.T) {
	expect.Long(t)
	const loadTime, lasts = 500 * time.Millisecond, time.Second
	for name, row := range map[string]struct {
		deadline  time.Duration // of the key's readers
		mostLoads int
	}{
		"its readers wait":    {0, 4},
		"its readers give up": {loadTime / 50, 8}, // and their loads run on
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.cache(options{})
				var committed atomic.Int64
				var loads gauge
				loadVersion := loads.around(func(context.Context, string) (string, error) {
					defer time.Sleep(loadTime)
					return strconv.FormatInt(committed.Load(), 10), nil
				})
				updates := async(func() endings {
					return traffic{perSecond: 200, lasts: lasts}.run(w.ctx, func(ctx context.Context, _ int) error {
						return c.Update(ctx, "hot", func(context.Context) error {
							committed.Add(1)
							return nil
						})
					})
				})
				others := async(func() endings {
					return traffic{perSecond: 100, lasts: lasts, deadline: time.Second, group: 10}.run(w.ctx, c.missing("k", taking(loadTime)))
				})
				time.Sleep(time.Millisecond) // each read falls between two writes
				reads := traffic{perSecond: 200, lasts: lasts, deadline: row.deadline}.run(w.ctx, func(ctx context.Context, _ int) error {
					before := committed.Load()
					value, err := c.Get(ctx, "hot", loadVersion)
					if version, _ := strconv.ParseInt(value, 10, 64); err == nil && version < before {
						w.Errorf("read version %d after %d was committed", version, before)
					}
					return err
				})
				updated, otherReads := receive(w, updates), receive(w, others)

				between(w, loads.most(), 1, row.mostLoads)
				updated.noneFailed(w)
				otherReads.noneFailed(w)
				between(w, otherReads.p99(), loadTime, loadTime+10*time.Millisecond)
				if row.deadline == 0 {
					reads.noneFailed(w)
					between(w, reads.p99(), 0, 3*loadTime)
				}
			})
		})
	}
}

func TestLoadersThatNoticeLateThatTheyAreCancelledCostNoRefusal(t *testing.T) {
	const unwinding = 50 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		var loads gauge
		slowToEnd := loads.around(func(ctx context.Context, key string) (string, error) {
			defer time.Sleep(unwinding)
			return taking(time.Hour)(ctx, key)
		})
		for range 20 {
			ctx, cancel := context.WithCancel(w.ctx)
			time.AfterFunc(time.Millisecond, cancel)
			is(w, c.fetch(ctx, "k", slowToEnd).err, context.Canceled)
			ok(w, c.Invalidate(w.ctx, "k"))
		}
		between(w, expect.Timed(func() { c.fetch(w.ctx, "k", taking(0)).gives(w, "k") }), 0, unwinding)
		equal(w, loads.most(), 4)
	})
}
