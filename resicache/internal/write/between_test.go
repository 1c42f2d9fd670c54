package write

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests act between two steps, where no time passes, so that no timer could.

// fickleContext ends at one of the times that it is asked whether it has.
type fickleContext struct {
	context.Context
	cancel context.CancelFunc
	asked  *counter
}

func (c fickleContext) ask() {
	if c.asked.strikes() {
		c.cancel()
	}
}

func (c fickleContext) Err() error {
	c.ask()
	return c.Context.Err()
}

func (c fickleContext) Done() <-chan struct{} {
	c.ask()
	return c.Context.Done()
}

// leaveAtEachLook runs a call with a context that ends at its first look, then at its second, and so on.
func (s *standIn) leaveAtEachLook(call func(ctx context.Context, when string)) {
	for _, o := range []options{{tiers: true}, allOptions} {
		for at, struck := int64(1), true; struck; at++ {
			s.restart(o, allIsWell)
			ctx, cancel := context.WithCancel(s.Context())
			asked := &counter{at: at}
			call(fickleContext{ctx, cancel, asked}, fmt.Sprintf("with %+v and a context that ends at look %d", o, at))
			cancel()
			struck = asked.hasStruck()
		}
	}
}

// untaken returns the steps that the first store has not taken for key. An announcement must follow the last change.
func (s *standIn) untaken() steps {
	left := changeEntry | announce
	if s.options == allOptions {
		left = allSteps
	}
	for _, e := range s.inOrder() {
		switch e.what {
		case "invalidate " + key.ID, "unmark " + key.ID:
			left = left&^changeEntry | announce
		case "announce " + key.ID:
			left &^= announce
		case "bloom_add " + cache.Filter:
			left &^= addToFilter
		case "tag_renew " + slotByLength(key.ID).ID:
			left &^= changeSlot
		}
	}
	return left
}

func TestAWriteTakesOrOwesEachStepWheneverItsCallerLeaves(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, method := range []string{invalidating, invalidatingTogether, publishing, updating} {
			s.leaveAtEachLook(func(ctx context.Context, when string) {
				w, what := s.stores[0], method+" "+when
				var err error
				changed := true
				if method == updating {
					changed = false
					err = w.Update(ctx, both, func(context.Context) error {
						changed = true
						expect.Same(t, what+" has yet to do before its commit", s.untaken()&^(changeEntry|changeSlot), 0)
						return nil
					})
					expect.Same(t, what+" succeeds", err == nil, changed)
				} else {
					err = s.perform(ctx, write{method: method, keys: both}, false)
				}
				left := s.untaken()
				if method == publishing {
					left &^= changeEntry | changeSlot
				}
				if changed {
					expect.Same(t, what+" neither takes nor owes", left&^w.backlog.debtOf(key).left, 0)
					expect.Same(t, what+" reports a debt", err != nil, w.AnythingIsOwed(key))
				}
				s.settle()
				expect.Same(t, what+" leaves marks", s.marksLeft(), 0)
			})
		}
	})
}

func TestAClearOrARetryPaysOnlyWhatItHasDoneWheneverItsCallerLeaves(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{"a", theCanary}, {"b"}}
		s.leaveAtEachLook(func(ctx context.Context, when string) {
			w := s.stores[0]
			if err := w.Clear(ctx, cache); err != nil {
				s.expectWholeIsOwed("a Clear "+when, err)
				s.settle()
				w.RetryAll(s.Context())
			}
			expect.Same(t, "left by a Clear "+when, s.leftToClear(0, cache, 0), nil)
		})
		for name, owe := range kindsOfDebt {
			s.leaveAtEachLook(func(ctx context.Context, when string) {
				w := s.stores[0]
				owe(w)
				_, wholeCaches := w.Backlog()
				w.RetryAll(ctx)
				what := fmt.Sprintf("neither done nor owed after a retry of %s %s", name, when)
				if wholeCaches == 0 {
					expect.Same(t, what, s.untaken()&^w.backlog.debtOf(key).left, 0)
				} else if !w.EntryIsOwed(key) {
					expect.Same(t, what, s.leftToClear(0, cache, 0), nil)
				}
			})
		}
	})
}

// during runs a function on another goroutine, and gives it time to meet a lock that is held.
func during(lock sync.Locker, run func()) {
	var running sync.WaitGroup
	started := make(chan struct{})
	lock.Lock()
	running.Go(func() {
		close(started)
		run()
	})
	<-started
	runtime.Gosched()
	lock.Unlock()
	running.Wait()
}

func TestNoDebtIsMissedBecauseTheBacklogIsBusy(t *testing.T) {
	withStandIn(t, 0, func(s *standIn) {
		for name, owe := range kindsOfDebt {
			for range 10 {
				s.restart(options{}, allIsWell)
				w := s.stores[0]
				during(&w.backlog.mu, func() { owe(w) })
				during(&w.backlog.mu, func() { expect.Same(t, "the entry is owed for "+name, w.EntryIsOwed(key), true) })
				during(&w.backlog.mu, func() { expect.Same(t, "anything is owed for "+name, w.AnythingIsOwed(key), true) })
				during(&w.backlog.mu, func() {
					keys, wholeCaches := w.Backlog()
					expect.Same(t, "the backlog counts "+name, keys+wholeCaches > 0, true)
				})
			}
		}
	})
}

func TestAKeyIsOwedAtEveryMomentWhileOtherDebtsComeAndGo(t *testing.T) {
	for range 100 {
		b := &backlog{limit: 2}
		b.add(cache, []task{{key: key, left: allSteps}}, debt{})
		var editor sync.WaitGroup
		editor.Go(func() {
			for _, passing := range []wire.Key{other, secondCache.Key("key"), tag} {
				tasks := []task{{key: passing, left: allSteps}}
				b.add(passing.Space, tasks, debt{})
				b.remove(tasks, b.now())
			}
			b.add(cache, []task{{key: other, left: announce}, {key: third, left: announce}}, debt{}) // past the limit
			b.addClear(&clearing{space: cache})
		})
		answers := make([]bool, 200)
		for i := range answers {
			answers[i] = b.owes(key, changeEntry)
		}
		editor.Wait()
		expect.Same(t, "it was once not owed", slices.Contains(answers, false), false)
	}
}

func TestAnUpdateJoinsAnOuterOneThatIsBusyWithAnother(t *testing.T) {
	withStandIn(t, 0, func(s *standIn) {
		s.restart(options{}, allIsWell)
		for range 10 {
			outer := update{held: []*marks{{}}}
			inner := &marks{writer: s.stores[0]}
			during(&outer.mu, func() { expect.Same(t, "it is adopted", outer.adopt([]*marks{inner}), true) })
			inner.uncount()
		}
	})
}
