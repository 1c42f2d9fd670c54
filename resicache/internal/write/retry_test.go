package write

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Many debts take a while to list and sort, so some writes fail just then. No order of the goroutines may lose one.
func TestAWriteThatFailsWhileARetryGetsReadyIsNotPaidByAnOlderTask(t *testing.T) {
	keys := numberedKeys(2000)
	announcements := make([]task, len(keys))
	for i, key := range keys {
		announcements[i] = task{key: key, left: announce}
	}
	failing := keys[:100]
	withStandIn(t, 0, func(s *standIn) {
		for range 12 {
			s.restart(options{}, func(event) error { return refused }) // no entry changes, so each write must stay owed
			w := s.stores[0]
			w.backlog.add(cache, announcements, debt{})
			var running sync.WaitGroup
			running.Go(func() { w.RetryKeys(s.Context()) })
			running.Go(func() {
				for _, key := range failing {
					w.backlog.add(cache, w.tasksOf(wire.Invalidate, []wire.Key{key}), debt{})
					runtime.Gosched()
				}
			})
			running.Wait()
			expect.Same(t, "the writes that are lost", len(slices.DeleteFunc(slices.Clone(failing), w.EntryIsOwed)), 0)
		}
	})
}

// Whatever a payment looks at, it must act on in the same hold of the lock.
func TestNoPaymentDropsADebtThatIsMadeWhileItRuns(t *testing.T) {
	const times = 2000
	tasks := []task{{key: key, left: allSteps}}
	for name, pay := range map[string]func(b *backlog, sent uint64){
		"a write": func(b *backlog, sent uint64) { b.remove(tasks, sent) },
		"a retry": func(b *backlog, sent uint64) { b.reduce(task{key: key}, sent) },
		"a Clear": func(b *backlog, sent uint64) {
			b.edit(cache, func(d *debts) { d.removeCleared(&clearing{sent: sent}) })
		},
	} {
		b := &backlog{limit: 1}
		var sent atomic.Uint64
		var payer sync.WaitGroup
		payer.Go(func() {
			for range 2 * times {
				pay(b, sent.Load())
			}
		})
		lost := 0
		for range times {
			sent.Store(b.now())
			b.add(cache, tasks, debt{})
			if !b.owes(key, changeEntry) {
				lost++
			}
		}
		payer.Wait()
		expect.Same(t, "the debts that are lost to "+name, lost, 0)
	}
}

// kindsOfDebt each make key owed.
var kindsOfDebt = map[string]func(*Writer){
	"a key":                 func(w *Writer) { w.backlog.add(cache, w.tasksOf(wire.Invalidate, []wire.Key{key}), debt{}) },
	"keys that go together": func(w *Writer) { w.backlog.add(cache, w.tasksOf(wire.Invalidate, both), debt{together: true}) },
	"a whole cache":         func(w *Writer) { w.backlog.addClear(w.newClearing(cache)) },
}

func TestADebtOutlastsALongOutage(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{theCanary}}
		const outage = 130 * time.Hour
		for name, owe := range kindsOfDebt {
			s.restart(options{}, func(step event) error {
				if step.at < outage {
					return refused
				}
				return nil
			})
			w := s.stores[0]
			owe(w)
			for owed := true; owed; time.Sleep(time.Hour) {
				owed = s.now() < outage
				w.RetryKeys(s.Context())
				w.RetryDueClears(s.Context())
				if w.EntryIsOwed(key) != owed {
					t.Fatalf("%s is owed after %v: %t, want %t", name, s.now(), !owed, owed)
				}
			}
		}
	})
}

func TestARetryThatIsCutShortReturnsAtOnceAndPaysNothing(t *testing.T) {
	withStandIn(t, roundTrip, func(s *standIn) {
		s.pages = [][]string{{theCanary}}
		for name, owe := range kindsOfDebt {
			for _, o := range []options{{}, allOptions} {
				for _, patience := range []time.Duration{0, roundTrip / 2} {
					s.restart(o, allIsWell)
					w := s.stores[0]
					owe(w)
					ctx, cancel := context.WithTimeout(s.Context(), patience)
					w.RetryAll(ctx)
					cancel()
					what := fmt.Sprintf("the time of a retry of %s with %+v, and whether it is owed", name, o)
					expect.Same(t, what, []any{s.now(), w.EntryIsOwed(key)}, []any{patience, true})
				}
			}
		}
	})
}
