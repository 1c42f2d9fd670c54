package write

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests compare all that a store sends, returns and owes, and when, with what the reference plans.

var (
	tag      = tags.Key("t")
	third    = cache.Key("third")
	digested = secondCache.Key(strings.Repeat("x", wire.MaxLiteralBytes+1))

	errRolledBack = fmt.Errorf("sold out: %w", errs.ErrRolledBack)
	endings       = []error{nil, errRolledBack, refused}
)

// commitTime has room for one renewal in the first store. Neither it nor a small multiple ends during one.
const commitTime = markTTL/3 + 100*time.Millisecond

func updateOf(keys ...wire.Key) write { return write{method: updating, keys: keys, takes: commitTime} }

func (w write) around(nested ...write) write {
	w.nested = nested
	return w
}

func (w write) endingWith(ending error) write {
	w.ending = ending
	return w
}

func (w write) inSecondStore() write {
	w.store = 1
	return w
}

// eachWriteOf returns every kind of write that these keys can have.
func eachWriteOf(keys ...wire.Key) []write {
	all := []write{{method: invalidating, keys: keys}, {method: invalidatingTogether, keys: keys}}
	for _, ending := range endings {
		all = append(all, updateOf(keys...).endingWith(ending))
	}
	if len(keys) == 1 {
		all = append(all, write{method: publishing, keys: keys}, write{method: publishingNothing, keys: keys})
	}
	return all
}

func newDice() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestEachWriteTakesItsStepsInOrderUnderEverySetOfOptions(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, o := range eachSetOfOptions() {
			for _, keys := range [][]wire.Key{nil, {cache.Key("")}, {digested}, {tag}, both, {tag, key, digested}} {
				for _, w := range eachWriteOf(keys...) {
					w.store = dice.IntN(2)
					s.checkWithTroubles(scenario{options: o, writes: []write{w}}, 60, dice)
				}
			}
		}
	})
}

func TestEachWriteOwesAndRetriesWhatIsLeftWhicheverStepGoesWrong(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, keys := range [][]wire.Key{{key}, {tag}, {key, secondCache.Key("key"), tag}} {
			for _, w := range eachWriteOf(keys...) {
				s.checkWithTroubles(scenario{options: allOptions, writes: []write{w}}, 1, dice)
			}
		}
	})
}

func TestALaterWritePaysOnlyTheDebtsThatItCovers(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, first := range eachWriteOf(key, other) {
			for _, second := range eachWriteOf(key) {
				s.checkWithTroubles(scenario{options: allOptions, writes: []write{first, second}}, 12, dice)
			}
		}
	})
}

func TestARetryTakesJustWhatEachDebtCallsFor(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		doubts := []time.Duration{0, 0, roundTrip / 2, markTTL} // the short one ends during a round of marks
		for range 60 {
			c := scenario{options: allOptions, wholeOwes: someArrears(dice).wholeOwes}
			for _, key := range []wire.Key{key, other, digested} {
				terms := debt{left: 1 + steps(dice.IntN(int(allSteps))), doubt: doubts[dice.IntN(len(doubts))], together: dice.IntN(3) == 0}
				c.writes = append(c.writes, write{method: postponing, keys: []wire.Key{key}, terms: terms})
			}
			s.checkWithTroubles(c, 10, dice)
		}
	})
}

func TestEveryEndingButARollbackLeavesACommitInDoubt(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for _, ending := range []error{
			context.Canceled, context.DeadlineExceeded, link.ErrUnavailable, errs.ErrClosed, errs.ErrInvalid, errs.ErrOverloaded,
			errs.ErrNotRun, errs.ErrWriteFailed, errs.ErrNotInvalidated, errs.ErrFenced, errPanics, errExits,
		} {
			for _, w := range []write{
				updateOf(key).endingWith(ending),
				updateOf(key).around(updateOf(other), updateOf(third).inSecondStore()).endingWith(ending),
				updateOf(key).around(updateOf(other).endingWith(ending)),
			} {
				s.check(scenario{options: options{tiers: true}, writes: []write{w}, callersLeave: errors.Is(ending, context.Canceled)})
			}
		}
	})
}

func TestMarksAreRenewedForAsLongAsTheCommitRuns(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		for store, ttl := range markTTLs {
			for _, ending := range endings {
				w := write{method: updating, store: store, keys: []wire.Key{key, tag}, takes: 12*ttl + ttl/6, ending: ending}
				s.check(scenario{options: allOptions, writes: []write{w}, callersLeave: true})
			}
		}
	})
}

func TestTheEndOfAnUpdateWaitsForARenewalThatIsOnItsWay(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, ending := range endings {
			w := write{method: updating, keys: both, takes: markTTL/3 - roundTrip/2, ending: ending}
			s.checkWithTroubles(scenario{writes: []write{w}}, 1, dice)
		}
	})
}

func nestings() []write {
	row, page := updateOf(key), updateOf(other)
	return []write{
		page.around(row),
		row.around(row),
		updateOf().around(row),
		updateOf().around(row, page),
		row.around(updateOf()),
		page.around(updateOf().around(row)),
		page.around(row.around(updateOf(tag))),
		page.around(write{method: invalidating, keys: []wire.Key{key}}, write{method: invalidatingTogether, keys: []wire.Key{third, tag}}),
		page.around(row.inSecondStore()),
		row.around(updateOf(key, other).inSecondStore()),
		updateOf(key, other).around(row.inSecondStore()),
		updateOf(tag).inSecondStore().around(row, page),
	}
}

func TestNestedUpdatesEndWithTheOuterOneWhicheverStepGoesWrong(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, w := range nestings() {
			s.checkWithTroubles(scenario{options: options{tiers: true}, writes: []write{w}}, 1, dice)
		}
	})
}

func TestNestedUpdatesMayEachEndInAnyWay(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		dice := newDice()
		for _, w := range nestings() {
			for _, outer := range endings {
				for _, inner := range endings {
					w.ending = outer
					w.nested[0].ending = inner
					s.checkWithTroubles(scenario{options: allOptions, writes: []write{w}}, 90, dice)
				}
			}
		}
	})
}

func numberedKeys(n int) []wire.Key {
	keys := make([]wire.Key, n)
	for i := range keys {
		keys[i] = cache.Key(fmt.Sprint(i))
	}
	return keys
}

func TestTheKeysOfUpdatesPastTheLimitAreChangedAgainWithTheOuterOne(t *testing.T) {
	quick := func(keys ...wire.Key) write { return write{method: updating, keys: keys} }
	var nested []write
	for _, key := range numberedKeys(maxNested - 1) {
		nested = append(nested, quick(key))
	}
	nested = append(nested,
		quick(key, other).around(quick(third), quick(key).inSecondStore()), // three, with room for one
		quick(cache.Key("the last that fits")),
		quick(tag, digested),
		quick(tag, cache.Key("after a known key")),
		quick(cache.Key("before a known key"), digested),
		quick(tag, cache.Key("between known keys"), digested),
		quick(cache.Key("outer"), secondCache.Key("outer"), secondCache.Key("key")),
		quick(cache.Key("rolled back")).around(quick(cache.Key("inside it"))).endingWith(errRolledBack),
		quick(tag, digested).inSecondStore(),
		quick(numberedKeys(maxNested+1)...).inSecondStore())
	withStandIn(t, 0, func(s *standIn) {
		for _, ending := range endings {
			w := updateOf(cache.Key("outer")).around(nested...).endingWith(ending)
			s.check(scenario{options: options{tiers: true}, writes: []write{w}, callersLeave: true})
		}
	})
}

// Round trips take no time here, since the link splits them.
func TestAWriteOfMoreKeysThanTheLinkSendsAtOnceLeavesNoneOut(t *testing.T) {
	expect.Long(t)
	keys := numberedKeys(1030)
	last := keys[len(keys)-1].ID
	withTiers := options{tiers: true}
	withStandIn(t, 0, func(s *standIn) {
		for _, c := range []struct {
			write
			options
			trouble event
		}{
			{write{method: invalidating}, allOptions, event{what: "tag_renew " + slotByLength(last).ID, answer: refused}},
			{write{method: invalidatingTogether}, withTiers, event{what: "mark " + last, answer: refused}},
			{write{method: updating}, withTiers, event{at: announcement, what: "unmark " + last, answer: errMarkWasLost}},
			{write{method: updating, ending: refused}, withTiers, event{at: announcement, what: "announce " + last, answer: refused}},
		} {
			c.keys = keys
			s.check(scenario{options: c.options, writes: []write{c.write}, troubles: []event{c.trouble}})
		}
	})
}
