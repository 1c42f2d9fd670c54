package work

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
)

func TestEachRefusalIsAnOverload(t *testing.T) {
	for _, err := range []error{errTooLate, errStuckKey, NewLimit(1, 1).errFull} {
		want(t, fmt.Sprint(err, " is an overload"), errors.Is(err, errs.ErrOverloaded), true)
	}
}

func TestDeadlineDoesNotDependOnTheOrderOfItsCallers(t *testing.T) {
	const none = time.Duration(math.MaxInt64)
	patiences := []time.Duration{-time.Second, time.Second, time.Hour, none}
	synctest.Test(t, func(t *testing.T) {
		for _, first := range patiences {
			for _, second := range patiences {
				var d Deadline
				include := func(patience time.Duration) {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					if patience == none {
						ctx = t.Context()
					}
					d.Include(ctx)
					time.Sleep(ms)
				}
				include(first)
				include(second)
				left := max(first-2*ms, second-ms)
				if first == none || second == none {
					left = none
				}
				want(t, fmt.Sprint("time left of ", first, " and ", second), d.TimeLeft(), left)
			}
		}
	})
}

// A load takes 800 ms, and needs 900 to start. Its first caller waits for 2 s, and its timeout is a minute.
func TestQueuedLoadIsJudgedByWhatIsKnownWhenItsTimeIsUp(t *testing.T) {
	joins := func(patience time.Duration) func(*Scope) {
		return func(s *Scope) {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			s.callers.Include(ctx)
		}
	}
	for name, row := range map[string]struct {
		afterASecond func(*Scope)
		waits        time.Duration
	}{
		"nothing changes":                {func(*Scope) {}, 1100 * ms},
		"a hasty caller joins":           {joins(ms), 1100 * ms},
		"a patient caller joins":         {joins(4 * time.Second), 4100 * ms},
		"a caller outlasts the timeout":  {joins(time.Hour), time.Minute - 900*ms},
		"a caller has no deadline":       {func(s *Scope) { s.callers.Include(context.Background()) }, time.Minute - 900*ms},
		"another load turns out quicker": {func(s *Scope) { s.share.learn(160 * ms) }, 1190 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _ := busy(t, 1, 800*ms)
				l := newLoad(t.Context(), s, time.Minute)
				l.callers = newLoad(t.Context(), s, 2*time.Second).callers
				time.AfterFunc(time.Second, func() { row.afterASecond(l.Scope) })
				want(t, "wait", expect.Timed(func() { want(t, "Start", l.Start(), errTooLate) }), row.waits)
			})
		})
	}
}

func TestLoadWithLittleTimeTakesAFreeSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		s.learn(time.Minute)
		want(t, "Start", newLoad(t.Context(), s, ms).Start(), nil)
	})
}

func TestQueueIsWorkedOffByItsOwnSlotsOrItsFairShareOfAll(t *testing.T) {
	for _, row := range []struct {
		slots, held, caches int
		needs               time.Duration // behind twelve loads of 800 ms
	}{
		{slots: 12, caches: 1, needs: 1700 * ms},
		{slots: 12, held: 2, caches: 3, needs: 3300 * ms},
		{slots: 12, held: 6, caches: 3, needs: 2500 * ms},
		{slots: 2, caches: 3, needs: 10_500 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := NewLimit(row.slots, 64)
			limit.NewShare() // one that does not wait
			for range row.caches {
				limit.waiting = append(limit.waiting, limit.NewShare())
			}
			s := limit.waiting[0]
			s.held, s.typical = row.held, 800*ms
			for range 13 {
				s.queue.PushBack(nil)
			}
			for _, left := range []time.Duration{row.needs - 1, row.needs} {
				r := &request{scope: newLoad(t.Context(), s, left).Scope}
				want(t, fmt.Sprintf("out of time with %v left and %+v", left, row), s.outlasts(r), left < row.needs)
			}
		})
	}
}

func TestFreedSlotGoesToTheCacheThatHoldsFewestWhereverItIsInLine(t *testing.T) {
	for neediest := range 3 {
		synctest.Test(t, func(t *testing.T) {
			limit := NewLimit(20, 8)
			shares := []*Share{limit.NewShare(), limit.NewShare(), limit.NewShare()}
			for i, s := range shares {
				start(t, s)
				if i != neediest {
					start(t, s)
				}
			}
			limit.held = limit.slots // others hold the rest
			var queued []*load
			for _, s := range shares {
				queued = append(queued, begin(t, s, time.Hour))
			}
			// Two at once, since the last free slot is only for a cache that has none.
			limit.held -= 2
			limit.dispatch()
			for i, l := range queued {
				want(t, fmt.Sprint("the load of cache ", i, " waits"), l.waits(), i != neediest)
			}
		})
	}
}

func TestEachOverbookedQueueIsCutWhenAnyCacheGetsASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(1, 64)
		running := start(t, limit.NewShare())
		next := begin(t, limit.NewShare(), time.Hour)
		var oldest []*load
		for range 3 {
			s := limit.NewShare()
			s.learn(800 * ms)
			oldest = append(oldest, begin(t, s, 2*time.Second))
			for range 2 {
				begin(t, s, 2*time.Second)
			}
		}
		time.Sleep(standing)
		running.Finish()
		want(t, "Start", <-next.started, nil)
		for _, l := range oldest {
			want(t, "it waits", l.waits(), false)
			want(t, "Start", <-l.started, errTooLate)
		}
		want(t, "loads that wait", limit.queued, 6)
	})
}

// Its caller goes on to run the loader and to finish it, so the slot must be neither lost nor given back.
func TestLoadThatIsCancelledJustAsItGetsItsSlotKeepsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, running := busy(t, 1, 0)
		l := newLoad(t.Context(), s, time.Hour)
		r, _ := s.limit.takeOrQueue(l.Scope)
		running.Finish()
		l.cancel()
		want(t, "its answer", s.limit.withdraw(r), nil)
		want(t, "slots held and loads queued", [2]int{s.limit.held, s.limit.queued}, [2]int{1, 0})
	})
}

func TestLoaderThatMovesOnWhileAReadWaitsForItsSlotGetsNoSlotTooMany(t *testing.T) {
	for name, row := range map[string]struct {
		meanwhile func(*load)
		held      int
	}{
		"it returns":          {(*load).Finish, 0},
		"another read begins": {(*load).Pause, 0},
		"another read ends": {func(l *load) {
			l.Pause()
			go l.Resume()
		}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := NewLimit(2, 1).NewShare()
			l := start(t, s)
			l.Pause()
			others := []*load{start(t, s), start(t, s)}
			go l.Resume()
			synctest.Wait()
			row.meanwhile(l)
			synctest.Wait()
			for _, other := range others {
				other.Finish()
			}
			synctest.Wait()
			want(t, "slots held if "+name, s.limit.held, row.held)
			l.Finish()
			want(t, "slots held at the end", s.limit.held, 0)
		})
	}
}

func TestOnlyTimeWithASlotIsLearnedAndOnlyFromLoadsThatWereNotCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		timedOut := begin(t, s, time.Second)
		l := begin(t, s, time.Hour)
		time.Sleep(time.Minute)
		timedOut.Finish()
		want(t, "Start", <-l.started, nil)
		want(t, "the cache has made progress", !s.finished.IsZero(), false)
		for range 3 {
			time.Sleep(time.Second)
			l.Pause()
			time.Sleep(time.Minute)
			l.Resume()
		}
		l.Pause()
		time.Sleep(time.Minute)
		l.Finish()
		want(t, "typical load", s.typical, 3*time.Second)
		want(t, "time since its progress", time.Since(s.finished), 0)
	})
}

func TestStuckKeyHoldsUpOnlyItsOwnLoadsInItsOwnCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(64, 1)
		s, other := limit.NewShare(), limit.NewShare()
		loads := abandonMost(t, s)
		parent := start(t, other, "k")
		nested, ofBatch := newLoad(parent, s, time.Hour, "k"), newLoad(t.Context(), s, time.Hour, "k")
		ofBatch.behind = []string{"k", "other"}
		for _, l := range []*load{nested, ofBatch} {
			go func() { l.started <- l.Start() }()
			want(t, "it waits", l.waits(), true)
		}
		want(t, "slots held and loads queued", [2]int{s.held, limit.queued}, [2]int{maxAbandoned, 0})
		want(t, "Start of a nested load", <-nested.started, errStuckKey)
		want(t, "Start of one that a batch waits for", <-ofBatch.started, errStuckKey)

		// One that returns makes room for one more, and no others are forgotten.
		loads[0].Finish()
		start(t, s, "k").Finish()
		start(t, s, "k").abandon()
		want(t, "Start", newLoad(t.Context(), s, time.Hour, "k").Start(), errStuckKey)
	})
}

func TestLoadOfAStuckKeyWaitsOnUntilFewEnoughLoadersAreLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(64, 1).NewShare()
		var loads []*load
		for range maxAbandoned + 2 {
			loads = append(loads, start(t, s, "k"))
		}
		for _, l := range loads { // all at one instant
			l.abandon()
		}
		next := begin(t, s, time.Hour, "k")
		for _, l := range loads[:3] {
			want(t, "it waits", next.waits(), true)
			l.Finish()
		}
		want(t, "it waits at last", next.waits(), false)
		want(t, "Start", <-next.started, nil)
	})
}

func TestLoadersNestToTheLimitAcrossCachesAndBackgroundWorkStartsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(1, 1)
		ctx := t.Context()
		for depth := range maxDepth + 1 {
			ctx = newLoad(ctx, limit.NewShare(), time.Hour, fmt.Sprint(depth))
		}
		s := limit.NewShare()
		want(t, "Start", newLoad(ctx, s, time.Hour, "a", "b").Start(), errTooDeep)
		want(t, "Start outside", newLoad(OutsideScope(ctx), s, time.Hour).Start(), nil)
		want(t, "the innermost holds up the outermost's key", ScopeOf(ctx).HoldsUp("0"), true)
	})
}
