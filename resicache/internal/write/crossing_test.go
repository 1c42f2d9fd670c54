package write

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests hold the stores to the reference where two hard things meet: nesting, size, slowness, lost marks, a second store.

func TestNestedUpdatesKeepTheirMarksHoweverManyKeysTheyHave(t *testing.T) {
	few, many := []wire.Key{key}, numberedKeys(1030)
	withStandIn(t, 0, func(s *standIn) {
		for _, c := range []struct {
			outer, inner []wire.Key
			ending       error
		}{{few, many, nil}, {many[:maxNested+2], few, errRolledBack}, {few, many[:maxNested+2], refused}} {
			inner := write{method: updating, keys: c.inner}
			w := updateOf(c.outer...).around(inner, write{method: updating, keys: []wire.Key{tag}}).endingWith(c.ending)
			s.check(scenario{tiers: true, writes: []write{w}})
		}
	})
}

// stepsNamed returns the planned steps of one name, in order, each with an answer.
func (c scenario) stepsNamed(what string, latency time.Duration, answer error) (steps []event) {
	for _, e := range c.planned(latency, 0, 1) {
		if e.what == what {
			e.answer = answer
			steps = append(steps, e)
		}
	}
	return steps
}

func TestAnUpdatePastItsLimitHandsEveryKeyToTheOneAroundIt(t *testing.T) {
	middle := write{method: updating, keys: []wire.Key{other}}
	for _, key := range append(numberedKeys(maxNested), third) {
		middle.nested = append(middle.nested, write{method: updating, keys: []wire.Key{key}})
	}
	withStandIn(t, 0, func(s *standIn) {
		c := scenario{tiers: true, writes: []write{updateOf(key).around(middle)}}
		s.check(c)
		// Its own unmark fails, and it is still changed again when the Update around it ends.
		c.writes = []write{middle}
		c.troubles = c.stepsNamed("unmark "+third.ID, 0, refused)[:1]
		s.check(c)
	})
}

func TestMarksAreRenewedHoweverManyRenewalsHaveGoneWrong(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, answer := range []error{refused, context.DeadlineExceeded, errKeyIsFull, errMarkWasLost} {
			for _, ending := range endings {
				w := write{method: updating, keys: both, takes: 4*markTTL + markTTL/6, ending: ending}
				c := scenario{tiers: true, writes: []write{w}}
				c.troubles = c.stepsNamed("mark "+key.ID, roundTrip, answer)[1:11] // the last two renewals succeed
				s.check(c)
			}
		}
	})
}

func TestALargeWriteThatIsLeftHalfMarkedTakesBackEveryMark(t *testing.T) {
	keys := numberedKeys(1030)
	withStandIn(t, 0, func(s *standIn) {
		s.restart(options{}, func(step event) error {
			if step.what == "mark "+keys[len(keys)-1].ID {
				time.Sleep(2 * roundTrip)
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(s.Context(), roundTrip)
		defer cancel()
		expect.Is(t, "the write", s.perform(ctx, updateOf(keys...), false), context.DeadlineExceeded)
		time.Sleep(markTTL)
		expect.Same(t, "the marks that are left", s.marksLeft(), 0)
	})
}

func TestAWriteThatLostAMarkFailsWhicheverLaterStepOfAnyStoreDoes(t *testing.T) {
	page, rows := updateOf(tag), updateOf(key, other)
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, w := range []write{rows, rows.around(page.inSecondStore()), page.inSecondStore().around(rows)} {
			c := scenario{tiers: true, writes: []write{w}}
			undisturbed := s.check(c)
			lost := undisturbed[slices.IndexFunc(undisturbed, func(e event) bool { return e.what == "unmark "+other.ID })]
			lost.answer = errMarkWasLost
			c.troubles = []event{lost}
			// Either store may be the first to repeat its write.
			for _, failed := range slices.Concat(c.planned(roundTrip, 0, 1), c.planned(roundTrip, 1, 0)) {
				if failed.isStep && failed.at > lost.at {
					failed.answer = refused
					c.troubles = []event{lost, failed}
					s.check(c)
				}
			}
		}
	})
}

// Only the link and the caller may give up on a round trip.
func TestNoWriteGivesUpOnARedisThatIsSlow(t *testing.T) {
	// The first is longer than the time between that store's renewals, and the second nearly the link's timeout.
	for store, latency := range []time.Duration{markTTL/3 + 70*time.Millisecond, 50 * time.Second} {
		withStandIn(t, latency, func(s *standIn) {
			for _, w := range slices.Concat(eachWriteOf(key), eachWriteOf(key, other)) {
				w.store = store
				w.takes = markTTLs[store] / 2
				s.check(scenario{tiers: true, writes: []write{w}})
			}
		})
	}
}

func TestNoClearOrRetryGivesUpOnARedisThatIsSlow(t *testing.T) {
	withStandIn(t, 50*time.Second, func(s *standIn) {
		s.pages = [][]string{{"a"}, {}, {}, {theCanary}, {}, {"b"}}
		s.restart(allOptions, allIsWell)
		expect.Same(t, "the Clear", s.stores[1].Clear(s.Context(), cache), nil)
		expect.Same(t, "what it has left", s.leftToClear(1, cache, 0), nil)
		for name, owe := range kindsOfDebt {
			s.restart(options{tiers: true}, allIsWell)
			w := s.stores[1]
			owe(w)
			w.RetryAll(s.Context())
			expect.Same(t, name+" is owed after a retry", w.AnythingIsOwed(key), false)
		}
	})
}

func TestARenewalReachesItsLastKeyHoweverLongTheFirstTakes(t *testing.T) {
	keys := numberedKeys(1030)
	first, last := "mark "+keys[0].ID, "mark "+keys[len(keys)-1].ID
	withStandIn(t, 0, func(s *standIn) {
		s.restart(options{}, func(step event) error {
			if step.what == first && step.at > 0 {
				time.Sleep(markTTL / 2)
			}
			return nil
		})
		expect.Same(t, "the write", s.perform(s.Context(), updateOf(keys...), false), nil)
		var times []time.Duration
		for _, e := range s.inOrder() {
			if e.what == last {
				times = append(times, e.at)
			}
		}
		expect.Same(t, "when the last key is marked", times, []time.Duration{0, markTTL/3 + markTTL/2})
	})
}
