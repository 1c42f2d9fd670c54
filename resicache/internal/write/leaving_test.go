package write

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests have someone leave in the middle of a write: its caller, the Update around it, or its store.

// waysToLeave return contexts that end after a time.
var waysToLeave = map[string]func(context.Context, time.Duration) (context.Context, context.CancelFunc){
	"a deadline": context.WithTimeout,
	"a cancellation": func(ctx context.Context, after time.Duration) (context.Context, context.CancelFunc) {
		ctx, cancel := context.WithCancel(ctx)
		if after <= 0 {
			cancel()
		}
		time.AfterFunc(after, cancel)
		return ctx, cancel
	},
}

// expectOutcome compares a write's error and debts with what they would be if its steps got these answers.
func (s *standIn) expectOutcome(what string, w write, err error, answer func(event) error) {
	s.Helper()
	p := newPlan(s.options, s.latency, answer, 0, 1)
	expect.Same(s, what+" returns", verdictsOf(err), verdictsOf(p.perform(w, nil)))
	for _, key := range w.keys {
		got, want := s.stores[0].backlog.debtOf(key), p.referenceOf(0).owed[key]
		got.failed, want.failed = 0, 0
		expect.Same(s, what+" owes for "+key.ID, got, want)
	}
	committed := func(e event) bool { return e.is("commit") }
	expect.Same(s, what+" runs its commit", slices.ContainsFunc(s.inOrder(), committed), slices.ContainsFunc(p.inOrder(), committed))
}

func TestStepsThatACallerLeavesCountAsFailedUnlessItsMarksAreInPlace(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, o := range []options{{}, allOptions} {
			for _, w := range slices.Concat(eachWriteOf(key), eachWriteOf(key, tag)[:3]) {
				w.takes = 0
				undisturbed := newPlan(o, roundTrip, allIsWell, 0, 1)
				_ = undisturbed.perform(w, nil) // only its times matter
				times := []time.Duration{-1}
				for _, e := range undisturbed.sorted() {
					times = append(times, e.at)
				}
				for _, at := range slices.Compact(times) {
					s.leaveJustAfter(at, o, w)
				}
			}
		}
	})
}

func (s *standIn) leaveJustAfter(at time.Duration, o options, w write) {
	marking := newPlan(o, roundTrip, allIsWell, 0)
	marking.referenceOf(0).mark(w.keys)
	goesOn := at >= marking.now && (w.method == updating || w.method == invalidatingTogether)
	for way, endAfter := range waysToLeave {
		s.restart(o, allIsWell)
		ctx, cancel := endAfter(s.Context(), at+1)
		err := s.perform(ctx, w, false)
		cancel()
		what := fmt.Sprintf("%v with %+v and %s at %v", w, o, way, at)
		expect.Same(s, what+" keeps its caller waiting", !goesOn && s.now() > at+1, false)
		s.expectOutcome(what, w, err, func(step event) error {
			if step.at < at || goesOn {
				return nil
			}
			return refused
		})
		s.settle()
		expect.Same(s, what+" leaves marks", s.marksLeft() > 0, goesOn && errors.Is(w.ending, refused))
	}
}

func TestStepsThatTheLinkDoesNotEvenSendCountAsFailed(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		expect.Same(t, "closing the link", s.links[0].Close(), nil)
		for _, w := range slices.Concat(eachWriteOf(key), eachWriteOf(key, tag)) {
			s.restart(options{filters: true, replicas: true}, allIsWell)
			s.expectOutcome(w.String(), w, s.perform(s.Context(), w, false), func(event) error { return refused })
		}
	})
}

func TestMarksAreTakenBackOnlyAfterEachCallOfTheirKeyAndBeforeCloseReturns(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for slowest := range 3 {
			s.restart(allOptions, allIsWell)
			w := s.stores[0]
			tasks := w.tasksOf(wire.Mark("token", time.Minute), []wire.Key{key, other})
			ctx, cancel := context.WithTimeout(s.Context(), roundTrip/2)
			expect.Is(t, "the marks", w.send(ctx, tasks), context.DeadlineExceeded)
			cancel()
			if len(tasks[1].pending) != 3 {
				t.Fatalf("%d calls are on their way, want those for the filter, the slot and the entry", len(tasks[1].pending))
			}
			answered := make(chan struct{})
			tasks[1].pending[slowest] = answered

			w.Pool.Enter() // as the store does for each call
			w.Pool.Close()
			w.undo(tasks, wire.Unmark("token"))
			w.Pool.Leave()
			expect.Same(t, "Close waits", w.Pool.Wait(time.Hour) > 0, true)
			expect.Same(t, "the marks that are held back", s.marksLeft(), 2)
			close(answered)
			s.settle()
			expect.Same(t, "the marks and the work in the end", []int{s.marksLeft(), w.Pool.Wait(0)}, []int{0, 0})
		}
	})
}

func TestNestedUpdatesOnOtherGoroutinesEndWheneverTheOuterOneDoesAndNotBefore(t *testing.T) {
	const round = roundTrip + announcement
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, ending := range endings {
			for takes := time.Duration(0); takes <= 3*round; takes += round / 2 {
				s.restart(options{tiers: true}, allIsWell)
				var inner sync.WaitGroup
				_ = s.stores[0].Update(s.Context(), []wire.Key{key}, func(ctx context.Context) error {
					for i, key := range numberedKeys(4) {
						inner.Go(func() { expect.Same(t, "an inner one", s.stores[i%2].Update(ctx, []wire.Key{key}, succeed), nil) })
					}
					time.Sleep(takes)
					return ending
				})
				inner.Wait()
				time.Sleep(2 * doubtIsOver)
				what := fmt.Sprintf("with a commit of %v that ends with %v", takes, ending)
				for _, e := range s.inOrder() {
					if e.is("unmark") && e.at < round+takes || e.at > doubtIsOver {
						t.Fatalf("%s, this is too early or too late: %v", what, e)
					}
				}
				expect.Same(t, "there are marks "+what, s.marksLeft() > 0, errors.Is(ending, refused))
			}
		}
	})
}

func TestAnUpdateThatEndsWhileMarksWaitToJoinItDoesNotTakeThem(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		for range 20 {
			var outer update
			outer.mu.Lock()
			joining, adopted := make(chan struct{}), make(chan bool)
			go func() {
				close(joining)
				adopted <- outer.adopt([]*marks{{writer: f.Writer}})
			}()
			<-joining
			runtime.Gosched()
			outer.ended = true
			outer.mu.Unlock()
			expect.Same(t, "they are adopted", <-adopted, false)
		}
	})
}

// closeNow begins to close a store. The channel tells when nothing is left to wait for.
func (s *standIn) closeNow(store int) <-chan time.Duration {
	pool, closed := s.stores[store].Pool, make(chan time.Duration, 1)
	pool.Close()
	go func() {
		pool.Wait(doubtIsOver)
		closed <- s.now()
	}()
	return closed
}

func TestCloseWaitsUntilTheLastStepOfMarksThatAnotherStoreEnds(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, ending := range endings {
			for _, duringTheCall := range []bool{true, false} {
				s.restart(allOptions, allIsWell)
				var closed <-chan time.Duration
				_ = s.stores[1].Update(s.Context(), []wire.Key{key}, func(ctx context.Context) error {
					inner := s.stores[0]
					inner.Pool.Enter() // as the store does for each call
					if duringTheCall {
						closed = s.closeNow(0)
					}
					expect.Same(t, "the inner one", inner.Update(ctx, []wire.Key{other}, succeed), nil)
					inner.Pool.Leave()
					if !duringTheCall {
						closed = s.closeNow(0)
					}
					time.Sleep(commitTime)
					return ending
				})
				returned := s.now()
				expect.Same(t, fmt.Sprint("the end of Close after ", ending), <-closed, returned)
			}
		}
	})
}

func TestTheEndOfADoubtIsEitherWaitedForByCloseOrLeftOut(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, keys := range [][]wire.Key{{key}, both} {
			for _, begun := range []bool{false, true} {
				s.restart(options{}, allIsWell)
				_ = s.perform(s.Context(), write{method: updating, keys: keys, ending: refused}, false)
				until := roundTrip + markTTL
				wantClosed, closing := until-1, until-1
				if begun {
					wantClosed, closing = until+time.Duration(len(keys))*roundTrip, until+1 // several keys take two rounds
				}
				time.Sleep(closing - s.now())
				expect.Same(t, "the end of Close", <-s.closeNow(0), wantClosed)
				time.Sleep(markTTL)
				late := slices.DeleteFunc(s.inOrder(), func(e event) bool { return e.at < wantClosed })
				expect.Same(t, "steps after it", len(late), 0)
			}
		}
	})
}
