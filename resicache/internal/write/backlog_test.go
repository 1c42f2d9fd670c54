package write

import (
	"fmt"
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func owing(one debt) *backlog {
	b := &backlog{limit: 10}
	b.edit(cache, func(d *debts) { d.keys[key.ID] = one })
	return b
}

func (b *backlog) debtOf(key wire.Key) (one debt) {
	b.edit(key.Space, func(d *debts) { one = d.keys[key.ID] })
	return one
}

// Each way to pay was sent when the backlog's clock was 5, and the link's 100.
func TestWhatPaysADebt(t *testing.T) {
	for _, failed := range []uint64{4, 5, 6} {
		for _, one := range []debt{{}, {doubt: 100}, {doubt: 101}, {together: true}} {
			one.left, one.failed = changeEntry|announce, failed
			sentLater := failed <= 5
			after := func(pay func(*backlog), paid bool, rest debt) {
				t.Helper()
				b := owing(one)
				pay(b)
				if !paid {
					rest = one
				}
				expect.Same(t, fmt.Sprintf("what is left of %+v", one), b.debtOf(key), rest)
				expect.Same(t, "the key is owed", b.owes(key, allSteps), rest.left != 0)
				expect.Same(t, "reads take the lock", b.hasDebt.Load(), rest.left != 0)
			}
			write := func(b *backlog) { b.remove([]task{{key: other}, {key: key}}, 5) }
			after(write, sentLater && one.doubt == 0 && !one.together, debt{})

			retry := func(b *backlog) { b.reduce(task{key: key}, 5) }
			after(retry, sentLater && !one.together, debt{})

			halfRetry := func(b *backlog) { b.reduce(task{key: key, left: announce}, 5) }
			after(halfRetry, sentLater && !one.together, debt{left: announce, failed: failed, doubt: one.doubt})

			marks := func(b *backlog) { b.separate([]wire.Key{other, key}, 5) }
			after(marks, sentLater, debt{left: one.left, failed: failed, doubt: one.doubt})

			cleared := func(b *backlog) { b.edit(cache, func(d *debts) { d.removeCleared(&clearing{sent: 5, began: 100}) }) }
			after(cleared, sentLater && one.doubt <= 100 && !one.together, debt{})
		}
	}
}

func TestPayingMakesNoDebt(t *testing.T) {
	var b backlog
	b.reduce(task{key: key, left: announce}, 5)
	b.separate([]wire.Key{key}, 5)
	expect.Same(t, "there is a debt", b.hasDebt.Load(), false)
}

func TestTwoDebtsOfAKeyMakeOneThatStandsForBoth(t *testing.T) {
	a, b := debt{left: changeEntry, failed: 2, together: true}, debt{left: announce, failed: 1, doubt: 7}
	both := debt{left: changeEntry | announce, failed: 2, doubt: 7, together: true}
	expect.Same(t, "the sums", []debt{a.plus(b), b.plus(a)}, []debt{both, both})
	for _, step := range []steps{changeEntry, addToFilter, announce, changeSlot} {
		expect.Same(t, "a step is owed, and no other", []bool{owing(debt{left: step}).owes(key, allSteps), owing(debt{left: step}).owes(key, ^step)}, []bool{true, false})
	}
}

func TestPastItsLimitTheBacklogOwesEveryStepForTheWholeCache(t *testing.T) {
	b := &backlog{limit: 2}
	owed := func(name string, left steps) task { return task{key: cache.Key(name), left: left} }
	whole := b.add(cache, []task{owed("a", changeEntry), owed("paid", 0), owed("b", changeEntry)}, debt{})
	expect.Same(t, "at the limit", []any{whole, b.owes(other, allSteps)}, []any{false, false})
	whole = b.add(cache, []task{owed("c", changeEntry), owed("d", addToFilter), owed("e", announce)}, debt{})
	expect.Same(t, "past it", []any{whole, b.caches[cache.Name].whole}, []any{true, debt{left: changeEntry | addToFilter | announce, failed: 2}})
	b.add(cache, []task{owed("a", changeEntry), owed("b", changeEntry)}, debt{})
	b.add(tags, []task{{key: tags.Key("t"), left: announce}}, debt{})
	expect.Same(t, "its keys and whole caches", fmt.Sprint(b.size()), "3 1")
}

func TestAFailedClearGoesOnOnlyIfNoWriteHasFailedSinceItBegan(t *testing.T) {
	for sent, resumes := range map[uint64]bool{4: false, 5: true} {
		b, c := owing(debt{left: changeEntry, failed: 5}), &clearing{space: cache, sent: sent}
		b.clock.Store(5)
		b.addClear(c)
		expect.Same(t, "it goes on", b.caches[cache.Name].clearing == c, resumes)
	}
}

func TestAClearThatIsHalfDoneIsKeptWhileItCanPay(t *testing.T) {
	halfDone := &clearing{sent: 5}
	for name, c := range map[string]struct {
		done *clearing
		kept bool
	}{"an older one": {&clearing{sent: 4}, true}, "a newer one": {&clearing{sent: 6}, false}, "that one": {halfDone, false}} {
		d := &debts{whole: debt{left: allSteps, failed: 6}, clearing: halfDone}
		d.removeCleared(c.done)
		expect.Same(t, "after "+name+" is done", d.clearing == halfDone, c.kept)
	}
}

func TestANewDebtOfAWholeCacheStartsAfresh(t *testing.T) {
	halfDone := &clearing{sent: 5}
	d := &debts{whole: debt{left: allSteps, failed: 5}, clearing: halfDone, retry: backoff{pause: 1, due: 1}}
	d.oweWhole(debt{left: changeEntry, failed: 6})
	expect.Same(t, "the Clear that began before it", d.clearing, nil)
	d.removeCleared(&clearing{sent: 6})
	expect.Same(t, "the pause, once it is paid", d.retry, backoff{})
}
