package work

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
)

// load is a loader's scope, whose one caller waits as long as the load may take.
type load struct {
	*Scope
	cancel  context.CancelFunc
	started chan error
}

func newLoad(ctx context.Context, s *Share, limit time.Duration, ids ...string) *load {
	ctx, cancel := context.WithTimeout(ctx, limit)
	callers := &Deadline{}
	callers.Include(ctx)
	return &load{Scope: s.NewScope(ctx, callers, ids, nil), cancel: cancel, started: make(chan error, 1)}
}

// begin returns once the load has its slot, is refused, or waits.
func begin(t *testing.T, s *Share, limit time.Duration, ids ...string) *load {
	l := newLoad(t.Context(), s, limit, ids...)
	go func() { l.started <- l.Start() }()
	synctest.Wait()
	return l
}

func start(t *testing.T, s *Share, ids ...string) *load {
	t.Helper()
	l := newLoad(t.Context(), s, time.Hour, ids...)
	want(t, "wait for a slot", expect.Timed(func() { want(t, "Start", l.Start(), nil) }), 0)
	return l
}

func (l *load) abandon() *load {
	l.cancel()
	l.Abandon()
	return l
}

func (l *load) waits() bool {
	synctest.Wait()
	return len(l.started) == 0
}

func TestDeadlineIsThatOfTheMostPatientCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Deadline
		for _, row := range []struct{ caller, left time.Duration }{{2, 2}, {1, 2}, {3, 3}, {0, math.MaxInt64}, {4, math.MaxInt64}} {
			ctx, cancel := context.WithTimeout(t.Context(), row.caller)
			if row.caller == 0 {
				ctx = t.Context()
			}
			d.Include(ctx)
			cancel()
			want(t, "time left", d.TimeLeft(), row.left)
		}
	})
}

func TestLoadHasTheTimeThatBothItsTimeoutAndItsCallersLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		short, long := newLoad(t.Context(), s, time.Second), newLoad(t.Context(), s, time.Hour)
		want(t, "with a short timeout", s.NewScope(short.Context, long.callers, nil, nil).timeLeft(), time.Second)
		want(t, "with a hasty caller", s.NewScope(long.Context, short.callers, nil, nil).timeLeft(), time.Second)
	})
}

func TestScopeKnowsWhichKeysWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		s := NewLimit(8, 8).NewShare()
		outer := newLoad(context.WithValue(t.Context(), key{}, "value"), s, time.Hour, "a", "b")
		outer.behind = []string{"c"}
		want(t, "Start", outer.Start(), nil)
		inner := newLoad(newLoad(outer, s, time.Hour, "d"), s, time.Hour, "e")
		want(t, "scope", ScopeOf(context.WithoutCancel(inner)), inner.Scope)
		want(t, "scope outside", ScopeOf(OutsideScope(inner)), nil)
		want(t, "value", inner.Value(key{}), "value")
		for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
			want(t, "the inner holds up "+id, inner.HoldsUp(id), id != "f")
			want(t, "the outer holds up "+id, outer.HoldsUp(id), id < "d")
			want(t, "the inner loads only "+id, inner.LoadsOnly(id), id == "e")
			want(t, "the outer loads only "+id, outer.LoadsOnly(id), false)
		}
		outer.Finish()
		want(t, "a loader that has returned holds up its key", inner.HoldsUp("a"), false)

		var none *Scope
		none.Pause()
		none.Resume()
		want(t, "no scope holds up a key", none.HoldsUp("a") || none.LoadsOnly("a"), false)
	})
}

func TestLoadersNestToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		ctx := t.Context()
		for range maxDepth + 1 {
			l := newLoad(ctx, s, time.Hour)
			want(t, "Start", l.Start(), nil)
			l.Pause()
			ctx = l
		}
		want(t, "Start", newLoad(ctx, s, time.Hour).Start(), errTooDeep)
	})
}

func TestCancelledLoadTakesNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		want(t, "Start", newLoad(t.Context(), s, time.Hour).abandon().Start(), context.Canceled)
		start(t, s)
		queued := begin(t, s, time.Hour).abandon()
		want(t, "wait", expect.Timed(func() { want(t, "Start", <-queued.started, context.Canceled) }), 0)
	})
}

func TestLoaderIsBackBeforeNewLoadsAndOnlyItsOwnTimeCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		loader := start(t, s)
		time.Sleep(time.Second)
		loader.Pause()
		loader.Pause()
		other := start(t, s)
		queued := begin(t, s, time.Hour)
		want(t, "wait while a read is under way", expect.Timed(loader.Resume), 0)

		time.AfterFunc(time.Minute, other.abandon().Finish)
		want(t, "wait after the last read", expect.Timed(loader.Resume), time.Minute)
		want(t, "the new load waits", queued.waits(), true)
		time.Sleep(2 * time.Second)
		loader.Finish()
		want(t, "Start", <-queued.started, nil)
		want(t, "typical load", s.typical, 3*time.Second)
	})
}

func TestCancelledLoaderDoesNotWaitForItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(1, 1).NewShare()
		loader := start(t, s)
		loader.Pause()
		start(t, s)
		time.AfterFunc(time.Second, loader.cancel)
		want(t, "wait", expect.Timed(loader.Resume), time.Second)
		loader.Finish()
		want(t, "slots held", s.held, 1)
	})
}

func abandonMost(t *testing.T, s *Share) (loads []*load) {
	for range maxAbandoned {
		time.Sleep(time.Millisecond)
		loads = append(loads, start(t, s, "k").abandon())
	}
	return loads
}

func TestStuckKeyIsRefusedAndTriedAgainEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(64, 1).NewShare()
		abandonMost(t, s)
		abandoned := time.Now()
		refused := func() { want(t, "Start", newLoad(t.Context(), s, time.Hour, "k").Start(), errStuckKey) }
		want(t, "wait for the oldest", expect.Timed(refused), timeToNotice-(maxAbandoned-1)*time.Millisecond)
		start(t, s, "other").Finish()
		start(t, s, "k", "in a batch").Finish()
		for i := range 13 {
			time.Sleep(firstRetry<<min(i, 10) - time.Since(abandoned) - 1)
			want(t, "wait", expect.Timed(refused), 0)
			time.Sleep(time.Nanosecond)
			start(t, s, "k").abandon()
			abandoned = time.Now()
		}
	})
}

func TestLoadsOfAStuckKeyGoOnAsSoonAsALoaderReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(64, 1).NewShare()
		loads := abandonMost(t, s)
		ofOtherKey := start(t, s, "other").abandon()
		first, second, leaving := begin(t, s, time.Hour, "k"), begin(t, s, time.Hour, "k"), begin(t, s, time.Hour, "k")
		leaving.cancel()
		want(t, "Start", <-leaving.started, context.Canceled)
		ofOtherKey.Finish()
		want(t, "they wait", first.waits() && second.waits(), true)
		loads[1].Finish()
		want(t, "wait", expect.Timed(func() { want(t, "Start", errors.Join(<-first.started, <-second.started), nil) }), 0)
		loads[0].Finish()
		want(t, "the oldest left is the third", s.abandoned.since["k"][0], loads[2].abandoned)
	})
}

func TestOnlyARunningLoaderOfOneKeyCountsAsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(64, 1).NewShare()
		newLoad(t.Context(), s, time.Hour, "k").abandon()
		start(t, s, "k", "in a batch").abandon()
		finished := start(t, s, "k")
		finished.Finish()
		finished.abandon()
		want(t, "keys with abandoned loaders", len(s.abandoned.since), 0)
	})
}
