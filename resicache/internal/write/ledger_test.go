package write

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// sumOf returns the least debt that asks as much as each of these.
func sumOf(all ...debt) (sum debt) {
	for _, d := range all {
		sum.left |= d.left
		sum.failed = max(sum.failed, d.failed)
		sum.doubt = max(sum.doubt, d.doubt)
		sum.together = sum.together || d.together
	}
	return sum
}

func TestTheBacklogKeepsWhatALedgerWouldThroughAnyFailuresAndPayments(t *testing.T) {
	for seed := range uint64(150) {
		l := newLedger(t, seed)
		moves := []func(){l.failWrite, l.failWrite, l.failWrite, l.failClear, l.write, l.retry, l.markTogether, l.clear}
		for range 25 {
			l.space = l.spaces[l.dice.IntN(len(l.spaces))]
			moves[l.dice.IntN(len(moves))]()
			l.compare()
			if t.Failed() {
				t.Fatalf("with seed %d", seed)
			}
		}
	}
}

// ledger makes random changes to a backlog, and keeps its own account of them.
type ledger struct {
	*testing.T
	dice    *rand.Rand
	backlog *backlog
	spaces  []*wire.Space
	space   *wire.Space // of the next change

	failures uint64
	owed     map[string]map[string]debt // by cache and id, which is "" for the whole cache
	halfDone map[string]*clearing
}

func newLedger(t *testing.T, seed uint64) *ledger {
	return &ledger{
		T: t, dice: rand.New(rand.NewPCG(seed, 0)), backlog: &backlog{limit: 1 + int(seed%4)},
		spaces:   []*wire.Space{cache, wire.NewSpace("rc", cache.Name), tags},
		owed:     map[string]map[string]debt{cache.Name: {}, tags.Name: {}},
		halfDone: map[string]*clearing{},
	}
}

var ledgerTexts = []string{"a", "b", "c", "d"}

func (l *ledger) someTasks() (tasks []task) {
	for range 1 + l.dice.IntN(4) {
		key := l.space.Key(ledgerTexts[l.dice.IntN(len(ledgerTexts))])
		left := []steps{0, changeEntry | announce, addToFilter, announce, changeSlot, allSteps}[l.dice.IntN(6)]
		tasks = append(tasks, task{key: key, left: left})
	}
	return tasks
}

// lately is a reading of the backlog's clock from up to two failures ago.
func (l *ledger) lately() uint64 { return l.failures - min(l.failures, l.dice.Uint64N(3)) }

func (l *ledger) someTime() time.Duration { return time.Duration(l.dice.IntN(4)) }

func (l *ledger) total() debt {
	return sumOf(slices.Collect(maps.Values(l.owed[l.space.Name]))...)
}

func (l *ledger) oweWhole(latest debt) {
	whole := sumOf(l.total(), latest)
	whole.together = false
	l.owed[l.space.Name] = map[string]debt{"": whole}
	delete(l.halfDone, l.space.Name)
}

func keysIn(owed map[string]debt) int {
	if _, whole := owed[""]; whole {
		return len(owed) - 1
	}
	return len(owed)
}

func (l *ledger) failWrite() {
	tasks, terms := l.someTasks(), debt{together: l.dice.IntN(3) == 0}
	if l.dice.IntN(2) == 0 {
		terms.doubt = l.someTime()
	}
	whole := l.backlog.add(l.space, tasks, terms)

	l.failures++
	owed := l.owed[l.space.Name]
	for _, t := range tasks {
		if t.left != 0 {
			owed[t.key.ID] = sumOf(owed[t.key.ID], terms, debt{left: t.left, failed: l.failures})
		}
	}
	overflows := keysIn(owed) > l.backlog.limit
	expect.Same(l, "the backlog overflows", whole, overflows)
	if overflows {
		l.oweWhole(debt{})
	}
}

func (l *ledger) failClear() {
	c := &clearing{space: l.space, sent: l.lately(), began: l.someTime()}
	want := *c
	l.backlog.addClear(c)

	l.failures++
	goesOn := l.total().failed <= want.sent
	l.oweWhole(debt{left: allSteps, failed: l.failures})
	if goesOn {
		l.halfDone[l.space.Name] = c
		want.sent = l.failures
	}
	expect.Same(l, "the Clear that failed", *c, want)
}

// pay edits the debt of a key, if it has one from before the payment was sent.
func (l *ledger) pay(id string, sent uint64, edit func(*debt)) {
	owed := l.owed[l.space.Name]
	d, found := owed[id]
	if !found || d.failed > sent {
		return
	}
	edit(&d)
	owed[id] = d
	if d.left == 0 {
		delete(owed, id)
	}
}

func (l *ledger) write() {
	tasks, sent := l.someTasks(), l.lately()
	l.backlog.remove(tasks, sent)
	for _, t := range tasks {
		l.pay(t.key.ID, sent, func(d *debt) {
			if d.doubt == 0 && !d.together {
				d.left = 0
			}
		})
	}
}

func (l *ledger) retry() {
	t, sent := l.someTasks()[0], l.lately()
	l.backlog.reduce(t, sent)
	l.pay(t.key.ID, sent, func(d *debt) {
		if !d.together {
			d.left = t.left
		}
	})
}

func (l *ledger) markTogether() {
	keys, sent := keysOf(l.someTasks()), l.lately()
	l.backlog.separate(keys, sent)
	for _, key := range keys {
		l.pay(key.ID, sent, func(d *debt) { d.together = false })
	}
}

func (l *ledger) clear() {
	name := l.space.Name
	c := l.halfDone[name]
	if c == nil || l.dice.IntN(2) == 0 {
		c = &clearing{space: l.space, sent: l.lately(), began: l.someTime()}
	}
	l.backlog.edit(l.space, func(d *debts) { d.removeCleared(c) })
	for id := range l.owed[name] {
		l.pay(id, c.sent, func(d *debt) {
			if d.doubt <= c.began && !d.together {
				d.left = 0
			}
		})
	}
	if _, whole := l.owed[name][""]; !whole || c == l.halfDone[name] {
		delete(l.halfDone, name)
	}
}

func (l *ledger) compare() {
	expect.Same(l, "the clock", l.backlog.now(), l.failures)
	var keys, wholeCaches int
	for name, want := range l.owed {
		got := map[string]debt{}
		var halfDone *clearing
		if d := l.backlog.caches[name]; d != nil {
			maps.Copy(got, d.keys)
			if d.whole != (debt{}) {
				got[""] = d.whole
			}
			halfDone = d.clearing
		}
		if !maps.Equal(got, want) || halfDone != l.halfDone[name] {
			l.Errorf("%s owes %+v, with the Clear %p; want %+v, with %p", name, got, halfDone, want, l.halfDone[name])
		}
		keys += keysIn(want)
		wholeCaches += len(want) - keysIn(want)
	}
	expect.Same(l, "the size", fmt.Sprint(l.backlog.size()), fmt.Sprint(keys, wholeCaches))
	for _, space := range l.spaces {
		for _, text := range ledgerTexts {
			key, step := space.Key(text), steps(1)<<l.dice.IntN(4)
			owed := l.owed[space.Name]
			if want := (owed[""].left|owed[key.ID].left)&step != 0; l.backlog.owes(key, step) != want {
				l.Errorf("%s owes the step %04b: %t, want %t", key.ID, step, !want, want)
			}
		}
	}
}
