package work

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/overlap"
)

// These tests check that each step is made in one piece. What they assert holds in either order.

// eitherWay runs a test twice. Its meet starts two calls, each of which has the lock first once.
func eitherWay(t *testing.T, test func(t *testing.T, meet func(lock *sync.Mutex, a, b func()))) {
	for first := range 2 {
		synctest.Test(t, func(t *testing.T) {
			test(t, func(lock *sync.Mutex, a, b func()) {
				calls := []func(){a, b}
				overlap.InTurn(lock, calls[first], calls[1-first])
				synctest.Wait()
			})
		})
	}
}

func TestTwoLoadsNeverTakeTheSameSlotOrPlace(t *testing.T) {
	for running := range 2 {
		eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
			s := NewLimit(1, 1).NewShare()
			for range running {
				start(t, s)
			}
			ask := func() { _ = newLoad(t.Context(), s, time.Hour).Start() }
			meet(&s.limit.mu, ask, ask)
			want(t, "slots held and loads queued", [2]int{s.limit.held, s.limit.queued}, [2]int{1, 1})
		})
	}
}

func TestASlotThatIsFreedJustAsALoadComesOrGoesIsNotLost(t *testing.T) {
	for _, goes := range []bool{false, true} {
		eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
			s, running := busy(t, 1, 0)
			l := newLoad(t.Context(), s, time.Hour)
			event := func() { l.started <- l.Start() }
			if goes {
				l = begin(t, s, time.Hour)
				event = l.cancel
			}
			meet(&s.limit.mu, event, running.Finish)
			want(t, "it waits", l.waits(), false)
			want(t, "it holds the slot", s.limit.held == 1, <-l.started == nil)
		})
	}
}

func TestALoaderThatReturnsLeavesNothingBehindWhateverOverlapsThat(t *testing.T) {
	for name, event := range map[string]func(*Scope){"Abandon": (*Scope).Abandon, "Pause": (*Scope).Pause, "Resume": (*Scope).Resume} {
		eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
			s := NewLimit(1, 1).NewShare()
			l := start(t, s, "k")
			if name == "Resume" {
				l.Pause()
			}
			meet(&l.mu, func() { event(l.Scope) }, l.Finish)
			want(t, "slots held after "+name, s.limit.held, 0)
			want(t, "keys with abandoned loaders after "+name, len(s.abandoned.since), 0)
		})
	}
}

func TestALoadNoticesAStuckLoaderThatReturnsJustAsItLooks(t *testing.T) {
	eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
		s := NewLimit(64, 1).NewShare()
		loads := abandonMost(t, s)
		l := newLoad(t.Context(), s, time.Hour, "k")
		meet(&s.abandoned.mu, func() { l.started <- l.Start() }, loads[0].Finish)
		want(t, "it waits", l.waits(), false)
	})
}

func TestTheLaterDeadlineOfTwoCallersWhoJoinAtOnceCounts(t *testing.T) {
	eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
		var d Deadline
		joins := func(patience time.Duration) func() {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			t.Cleanup(cancel)
			return func() { d.Include(ctx) }
		}
		meet(&d.mu, joins(time.Second), joins(time.Hour))
		want(t, "time left", d.TimeLeft(), time.Hour)
	})
}

func TestWorkThatComesJustAsAPoolDrainsIsRefusedOrWaitedFor(t *testing.T) {
	for name, admit := range map[string]func(*Pool) bool{"Enter": (*Pool).Enter, "Extend": (*Pool).Extend} {
		for _, closing := range []bool{false, true} {
			eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
				pool := NewPool(nil)
				drain := pool.Close
				if closing {
					pool.Enter()
					pool.Close()
					drain = pool.Leave
				}
				var admitted bool
				meet(&pool.mu, func() { admitted = admit(pool) }, drain)
				want(t, "Close waits after "+name, expect.Timed(func() { pool.Wait(time.Second) }) > 0, admitted)
			})
		}
	}
}

// The bubble fails if a worker is left.
func TestAWorkerThatIsDismissedJustAsItGetsOrEndsAJobGoes(t *testing.T) {
	for _, ends := range []bool{false, true} {
		eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
			pool := NewPool(nil)
			var done atomic.Bool
			job := func() { done.Store(true) }
			event := func() { pool.start(job) }
			pool.Go(func() {})
			synctest.Wait()
			pool.Enter()
			if ends {
				pool.finish(job)
				event = func() { pool.awaitJob() }
			}
			meet(&pool.mu, event, pool.Dismiss)
			want(t, "the job is done", done.Load(), true)
			want(t, "idle workers", pool.idle, 0)
		})
	}
}

func TestATaskThatComesJustAsAnotherComesOrEndsIsRunInItsTurn(t *testing.T) {
	for _, ends := range []bool{false, true} {
		eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
			pool := NewPool(nil)
			defer pool.Dismiss()
			queue := pool.NewQueue(1, 1)
			add := func() { queue.Add(func() { time.Sleep(time.Second) }) }
			other, takes := add, 2*time.Second
			if ends {
				end := make(chan struct{})
				queue.Add(func() { <-end })
				other, takes = func() { close(end) }, time.Second
			}
			meet(&queue.mu, add, other)
			pool.Close()
			want(t, "wait", expect.Timed(func() { pool.Wait(time.Minute) }), takes)
		})
	}
}

func TestARenewalThatBeginsJustAsItIsStoppedIsWaitedFor(t *testing.T) {
	eitherWay(t, func(t *testing.T, meet func(*sync.Mutex, func(), func())) {
		var stopped, late atomic.Bool
		renewal := RenewEvery(time.Hour, func() {
			time.Sleep(time.Second)
			late.Store(stopped.Load())
		})
		timer := renewal.timer
		meet(&renewal.mu, func() { timer.Reset(0) }, func() {
			renewal.Stop()
			stopped.Store(true)
		})
		time.Sleep(2 * time.Hour)
		want(t, "a call ended after Stop", late.Load(), false)
	})
}

// It has no bubble, in which a timer that is pending does not fire while anyone waits for a mutex.
func TestStopWaitsForACallFromTheMomentThatItsTimerHasHadTheLock(t *testing.T) {
	for first := range 2 {
		var stopped, late atomic.Bool
		renewal := RenewEvery(time.Hour, func() {
			overlap.Yield(100)
			late.Store(stopped.Load())
		})
		timer := renewal.timer
		calls := []func(){func() { timer.Reset(0) }, func() {
			renewal.Stop()
			stopped.Store(true)
		}}
		overlap.InTurn(&renewal.mu, calls[first], calls[1-first]).Wait()
		renewal.Stop()
		want(t, "a call ended after Stop", late.Load(), false)
	}
}
