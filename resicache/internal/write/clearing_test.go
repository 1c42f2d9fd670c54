package write

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests hold a Clear to one rule: a cache that is not owed has had every step, in order, and late enough.

// leftToClear returns the steps that a space has not had since the replicas caught up with a time.
func (s *standIn) leftToClear(store int, space *wire.Space, since time.Duration) []string {
	due := map[string]bool{}
	for _, text := range slices.Concat(s.pages...) {
		if text != theCanary {
			due["invalidate "+space.Prefix+text] = true
		}
	}
	if s.filters && space != tags {
		due["bloom_discard "+space.Filter] = true
	}
	announcing := "announce " + nameOf(wire.Key{Space: space})
	if s.tiers {
		due[announcing] = true
	}
	for _, e := range s.inOrder() {
		inTime := e.at >= since+s.lag(store) && (e.what != announcing || len(due) == 1)
		if inTime && e.answer == nil && e.store == store {
			delete(due, e.what)
		}
	}
	return slices.Sorted(maps.Keys(due))
}

// counter reports true at one of its calls.
type counter struct {
	at    int64
	calls atomic.Int64
}

func (c *counter) strikes() bool   { return c.calls.Add(1) == c.at }
func (c *counter) hasStruck() bool { return c.calls.Load() >= c.at }

func TestAClearTakesEveryStepOnePageAtATimeWhateverWasOwedBefore(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{"", "canary:of a user"}, {}, {"a", theCanary, "b"}, {"c"}}
		for i, o := range eachSetOfOptions() {
			for _, space := range []*wire.Space{cache, tags} {
				for limit := range 3 { // of which two make the whole cache owed
					store := (i + limit) % 2
					s.restart(o, allIsWell)
					w := s.stores[store]
					w.backlog.limit = limit
					w.backlog.add(space, w.tasksOf(wire.Invalidate, []wire.Key{space.Key("a"), space.Key("b")}), debt{})
					expect.Same(t, "the Clear", w.Clear(s.Context(), space), nil)
					expect.Same(t, "the backlog", fmt.Sprint(w.Backlog()), "0 0")
					if got, want := s.sorted(), s.plannedClear(store, space); !slices.Equal(got, want) {
						t.Fatalf("with %+v, %s", o, difference(got, want))
					}
				}
			}
		}
	})
}

func (s *standIn) plannedClear(store int, space *wire.Space) []event {
	planned, now := newTranscript(allIsWell), s.lag(store)
	send := func(calls ...wire.Call) {
		for _, call := range calls {
			_ = planned.noteCall(now, store, call)
		}
		now += time.Duration(min(len(calls), 1)) * roundTrip
	}
	canary := space.Prefix + "canary:"
	send(wire.Mark("token", 55*time.Minute).OfEntry(canary))
	if s.filters && space != tags {
		send(space.DiscardFilter(""))
	}
	for _, page := range s.pages {
		_ = planned.note(event{at: now, store: store, what: "scan " + space.Prefix + "*", isStep: true})
		now += roundTrip
		var calls []wire.Call
		for _, text := range page {
			if text != theCanary {
				calls = append(calls, wire.Invalidate.OfEntry(space.Prefix+text))
			}
		}
		send(calls...)
	}
	send(wire.Unmark("token").OfEntry(canary))
	if s.tiers {
		_ = planned.note(event{at: now, store: store, what: "announce all of " + space.Name, isStep: true})
	}
	return planned.sorted()
}

// COUNT is only a hint, and the link sends 1,024 calls at once.
func TestAClearInvalidatesAllOfAPageThatIsLongerThanItAskedFor(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{nil}
		for i := range 1030 {
			s.pages[0] = append(s.pages[0], fmt.Sprint(i))
		}
		s.pages[0] = append(s.pages[0], theCanary)
		s.restart(options{}, allIsWell)
		expect.Same(t, "the Clear", s.stores[0].Clear(s.Context(), cache), nil)
		expect.Same(t, "what it has left", s.leftToClear(0, cache, 0), nil)
	})
}

// mishap is what goes wrong at one step of a Clear.
type mishap struct {
	answer       error
	callerLeaves bool
}

var mishaps = []mishap{{answer: refused}, {answer: context.DeadlineExceeded}, {answer: refused, callerLeaves: true}}

// clearWithMishap has it happen at each step in turn, and hands over what Clear returned.
func (s *standIn) clearWithMishap(o options, m mishap, then func(what string, err error)) {
	for at, struck := int64(1), true; struck; at++ {
		ctx, leave := context.WithCancel(s.Context())
		step := counter{at: at}
		s.restart(o, func(event) error {
			if !step.strikes() {
				return nil
			}
			if m.callerLeaves {
				leave()
			}
			return m.answer
		})
		err := s.stores[0].Clear(ctx, cache)
		leave()
		if struck = step.hasStruck(); struck {
			then(fmt.Sprintf("a Clear of %q with %+v, and %+v at step %d,", s.pages, o, m, at), err)
		}
	}
}

func TestAClearThatGoesWrongAtAnyStepIsOwedUntilItHasTakenThemAll(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, s.pages = range [][][]string{{{theCanary, "a"}, {"b", "c"}}, {{"a"}, {"b", theCanary}}} {
			for _, o := range []options{{}, allOptions} {
				for _, m := range mishaps {
					s.clearWithMishap(o, m, func(what string, err error) {
						since := time.Duration(0)
						if err != nil {
							s.expectWholeIsOwed(what, err)
							s.settle()
							if dice.IntN(3) == 0 { // another Clear may follow another commit, so it begins anew
								since = s.now()
								expect.Same(t, what+" and another", s.stores[0].Clear(s.Context(), cache), nil)
							}
							s.stores[0].RetryDueClears(s.Context())
						}
						expect.Same(t, what+" leaves", s.leftToClear(0, cache, since), nil)
						expect.Same(t, what+" is still owed", s.stores[0].AnythingIsOwed(key), false)
					})
				}
			}
		}
	})
}

func (s *standIn) expectWholeIsOwed(what string, err error) {
	s.Helper()
	expect.Is(s, what, err, errs.ErrNotInvalidated)
	for _, step := range []steps{changeEntry, addToFilter, announce, changeSlot} {
		expect.Same(s, fmt.Sprintf("%s owes the step %04b", what, step), s.stores[0].backlog.owes(key, step), true)
	}
	forgotten := slices.ContainsFunc(s.inOrder(), func(e event) bool { return e.what == "forget all of "+cache.Name })
	expect.Same(s, what+" has the store's own copies forgotten", forgotten, s.tiers)
}

func TestAClearWhoseScanLacksItsCanaryNeverSucceeds(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, s.pages = range [][][]string{{{}}, {{"a", "canary:of another Clear"}}} {
			s.clearWithMishap(options{}, mishap{answer: refused}, func(what string, err error) {
				s.expectWholeIsOwed(what, err)
				s.stores[0].RetryAll(s.Context())
				s.stores[0].RetryAll(s.Context())
				s.expectWholeIsOwed(what+" and its retries", err)
			})
		}
	})
}

func TestAClearThatBeginsDuringAnotherTakesEveryStepItself(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{"a"}, {"b", theCanary}}
		for _, o := range []options{{}, allOptions} {
			for later := roundTrip / 2; later < 9*roundTrip; later += roundTrip {
				s.restart(o, allIsWell)
				var first sync.WaitGroup
				first.Go(func() { expect.Same(t, "the first", s.stores[1].Clear(s.Context(), cache), nil) })
				time.Sleep(later)
				expect.Same(t, "the second", s.stores[1].Clear(s.Context(), cache), nil)
				expect.Same(t, fmt.Sprint("left by one that began at ", later), s.leftToClear(1, cache, later), nil)
				first.Wait()
			}
		}
	})
}

func TestAWriteThatFailsAtAnyMomentOfAClearAndItsRetriesIsPaidOnlyByALaterOne(t *testing.T) {
	const pause = 10 * time.Second // between tries
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{"key", theCanary}}
		for _, limit := range []int{0, 1} {
			for _, doubt := range []time.Duration{0, pause * 3 / 2} {
				for at, struck := int64(1), true; struck; at++ {
					moment := counter{at: at}
					var landed atomic.Int64 // the write's commit, at the latest
					mayFail := func() {
						if moment.strikes() {
							landed.Store(int64(s.now() + doubt))
							s.failWrite(1, doubt)
						}
					}
					s.restart(allOptions, func(step event) error {
						mayFail()
						if step.is("announce") && step.at < 2*pause { // so the first two tries fail, with all else done
							return refused
						}
						return nil
					})
					w := s.stores[1]
					w.backlog.limit = limit
					mayFail()
					expect.Is(t, "the Clear", w.Clear(s.Context(), cache), errs.ErrNotInvalidated)
					for range 2 {
						mayFail()
						time.Sleep(pause)
						w.RetryDueClears(s.Context())
					}
					struck = moment.hasStruck()
					if !w.EntryIsOwed(key) {
						what := fmt.Sprintf("left for a write at moment %d, with a doubt of %v and a limit of %d", at, doubt, limit)
						expect.Same(t, what, s.leftToClear(1, cache, time.Duration(landed.Load())), nil)
					}
				}
			}
		}
	})
}

// failWrite is a write of key that has just failed, and whose commit may land for so much longer.
func (s *standIn) failWrite(store int, doubt time.Duration) {
	w := s.stores[store]
	var terms debt
	if doubt > 0 {
		terms.doubt = w.Link.Now() + doubt
	}
	_ = w.postpone(w.tasksOf(wire.Invalidate, []wire.Key{key}), terms, refused) // it always returns an error
}

func TestRetriesClearEachCacheThatIsOwedWhicheverOtherKeepsFailing(t *testing.T) {
	spaces := []*wire.Space{cache, secondCache, tags}
	retries := map[string]func(*Writer, context.Context){"RetryAll": (*Writer).RetryAll, "RetryDueClears": (*Writer).RetryDueClears}
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{"a", theCanary}}
		for name, retry := range retries {
			for _, failing := range spaces {
				s.restart(allOptions, func(step event) error {
					if step.what == "scan "+failing.Prefix+"*" {
						return refused
					}
					return nil
				})
				w := s.stores[0]
				w.backlog.limit = 0
				for i, space := range spaces {
					w.backlog.add(space, []task{{key: space.Key("a"), left: 1 << i}}, debt{}) // any step calls for a whole Clear
				}
				retry(w, s.Context())
				for _, space := range spaces {
					got := []bool{w.AnythingIsOwed(space.Key("b")), s.leftToClear(0, space, 0) != nil}
					expect.Same(t, space.Name+" is owed, and not cleared, after "+name, got, []bool{space == failing, space == failing})
				}
			}
		}
	})
}
