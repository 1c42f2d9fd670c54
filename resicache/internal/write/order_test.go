package write

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests act in the middle of a write, or make one step slow. That shows the order of its steps, and when it reads a clock.

var both = []wire.Key{key, other}

// writes are the calls that change the entry of key.
var writes = map[string]func(*fixture) error{
	"Invalidate":         func(f *fixture) error { return f.Invalidate(f.Context(), both) },
	"InvalidateTogether": func(f *fixture) error { return f.InvalidateTogether(f.Context(), both) },
	"Update":             func(f *fixture) error { return f.Update(f.Context(), both, succeed) },
	"Clear":              func(f *fixture) error { return f.Clear(f.Context(), cache) },
}

// owe is a write of key that has just failed.
func (f *fixture) owe(terms debt) {
	_ = f.postpone(f.tasksOf(wire.Invalidate, []wire.Key{key}), terms, refused) // it always returns an error
}

func TestAWriteThatFailsAtAnyStepOfAnotherIsNotPaidByTheStepsBefore(t *testing.T) {
	expect.Long(t)
	retry := func(f *fixture) error {
		f.RetryAll(f.Context())
		return nil
	}
	for name, write := range writes {
		failAtEachStep(t, name, debt{}, func(*fixture) {}, write)
		if name == "Update" { // it leaves no debt if its marks fail
			continue
		}
		failAtEachStep(t, "the retry of "+name, debt{together: name == "InvalidateTogether"}, func(f *fixture) {
			f.refuse("announce")
			_ = write(f)
			f.refuse("")
		}, retry)
	}
}

func failAtEachStep(t *testing.T, name string, terms debt, prepare func(*fixture), call func(*fixture) error) {
	for at, struck := int64(1), true; struck; at++ {
		withWriter(t, Config{}, func(f *fixture) {
			prepare(f)
			f.taken("")
			var steps atomic.Int64
			f.onStep(func(string) {
				if steps.Add(1) == at {
					f.owe(terms)
				}
			})
			expect.Same(t, name, call(f), nil)
			taken := f.taken("")
			struck = steps.Load() >= at
			if !struck || f.EntryIsOwed(key) {
				return
			}
			later := taken[at:]
			paid := slices.Contains(later, "unmark rc:c:key") || slices.Contains(later, entryStep)
			if terms.together {
				paid = slices.Contains(later, "mark rc:c:key")
			}
			expect.Same(t, fmt.Sprintf("%+v at step %d of %s is paid by %q", terms, at, name, later), paid, true)
		})
	}
}

func TestAKeyIsOwedFromBeforeItsCopyIsForgottenUntilTheLastStepOfItsRetry(t *testing.T) {
	for name, write := range writes {
		for _, limit := range []int{1, 1000} {
			withWriter(t, Config{}, func(f *fixture) {
				f.backlog.limit = limit
				var events []string
				f.forget = func([]wire.Key) { events = append(events, fmt.Sprint("forgotten, owed: ", f.AnythingIsOwed(key))) }
				f.Postponed = func(string, bool, error) { events = append(events, "told") }
				f.onStep(func(step string) {
					if name != "Update" || strings.HasPrefix(step, "unmark") { // before its commit, a failure leaves no debt
						f.refuse("announce")
					}
				})
				expect.Is(t, name, write(f), errs.ErrNotInvalidated)
				expect.Same(t, name, events[:2], []string{"forgotten, owed: true", "told"})

				f.taken("")
				f.refuse("")
				f.onStep(func(step string) { expect.Same(t, name+" is owed at "+step, f.AnythingIsOwed(key), true) })
				f.RetryAll(f.Context())
				expect.Same(t, name+" is owed after its retry", f.AnythingIsOwed(key), false)
			})
		}
	}
}

func TestAWriteFailsAndIsOwedWhicheverOfItsKeysFails(t *testing.T) {
	keys := []wire.Key{cache.Key("a"), cache.Key("b"), cache.Key("c")}
	for name, c := range map[string]struct {
		step  string
		write func(*fixture) error
	}{
		"Invalidate":         {"invalidate ", func(f *fixture) error { return f.Invalidate(f.Context(), keys) }},
		"Clear":              {"invalidate ", func(f *fixture) error { return f.Clear(f.Context(), cache) }},
		"InvalidateTogether": {"mark ", func(f *fixture) error { return f.InvalidateTogether(f.Context(), keys) }},
		"Update":             {"unmark ", func(f *fixture) error { return f.Update(f.Context(), keys, succeed) }},
		"nested Updates": {"unmark ", func(f *fixture) error {
			return f.Update(f.Context(), keys[:1], func(ctx context.Context) error {
				return f.Update(ctx, keys[1:2], func(ctx context.Context) error { return f.Update(ctx, keys[2:], succeed) })
			})
		}},
	} {
		for _, failing := range keys {
			withWriter(t, Config{}, func(f *fixture) {
				for _, key := range keys {
					expect.Same(t, "storing a value", f.server.Set(key.ID, "old"), nil)
				}
				f.oneKeyPerCommand()
				f.refuse(c.step + failing.ID)
				what := name + " without " + failing.ID
				expect.Is(t, what, c.write(f), errs.ErrNotInvalidated)
				expect.Same(t, what+" owes it", f.EntryIsOwed(failing), true)
				f.server.SetFault(nil)
				f.RetryAll(f.Context())
				entry, _ := f.server.Get(failing.ID) // it is gone, or has a mark
				expect.Same(t, what+" leaves its value, or its debt, after a retry", []bool{entry == "old", f.EntryIsOwed(failing)}, []bool{false, false})
			})
		}
	}
}

func TestAMarkLastsThroughASlowAnnouncementThatTheCommitWaitsFor(t *testing.T) {
	for _, slow := range []string{announceStep, "announce rc:c:other"} {
		withWriter(t, Config{}, func(f *fixture) {
			var over atomic.Bool
			f.onStep(func(step string) {
				if step == slow && !over.Load() {
					time.Sleep(2 * f.MarkLifetime())
					over.Store(true)
				}
			})
			expect.Same(t, "the write", f.Update(f.Context(), both, func(context.Context) error {
				expect.Same(t, slow+" is over, and both are marked", []bool{over.Load(), f.server.Exists(key.ID), f.server.Exists(other.ID)}, []bool{true, true, true})
				return nil
			}), nil)
		})
	}
}

func TestNoRenewalLandsAfterItsUpdateHasEnded(t *testing.T) {
	for _, ending := range []error{nil, errs.ErrRolledBack} {
		withWriter(t, Config{}, func(f *fixture) {
			_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error {
				f.delay(lua.Mark, f.markRenewal()/2)
				time.Sleep(f.markRenewal() + time.Millisecond)
				return ending
			})
			time.Sleep(markTTL)
			expect.Same(t, fmt.Sprint("a mark after ", ending), f.server.Exists(key.ID), false)
		})
	}
}

func TestDoubtIsCountedFromTheEndOfASlowCommit(t *testing.T) {
	for _, failing := range []string{"", "mark"} {
		withWriter(t, Config{}, func(f *fixture) {
			_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error {
				time.Sleep(markTTL / 2)
				f.refuse(failing)
				return refused
			})
			f.refuse("")
			time.Sleep(markTTL / 2)
			f.RetryKeys(f.Context())
			expect.Same(t, "what is left of the mark", f.server.TTL(key.ID) >= markTTL/2, true)
			time.Sleep(markTTL/2 - 1)
			expect.Same(t, "steps just before the end", f.taken("invalidate"), nil)
			time.Sleep(time.Nanosecond)
			expect.Same(t, "steps at the end", f.taken("invalidate"), []string{entryStep})
		})
	}
}

func TestAClearThatBeganWhileACommitWasInDoubtDoesNotPayForIt(t *testing.T) {
	for _, slow := range []string{"mark", "scan", "announce"} {
		withWriter(t, Config{}, func(f *fixture) {
			f.owe(debt{doubt: f.Link.Now() + time.Second})
			f.onStep(func(step string) {
				if strings.HasPrefix(step, slow) {
					time.Sleep(2 * time.Second)
				}
			})
			for _, owed := range []bool{true, false} {
				expect.Same(t, "the Clear", f.Clear(f.Context(), cache), nil)
				expect.Same(t, "it is owed after a slow "+slow, f.EntryIsOwed(key), owed)
			}
		})
	}
}

func TestAClearThatWasCutShortTakesNoStepUntilTheLagOfTheLastFailedWriteIsOver(t *testing.T) {
	for _, laterWrite := range []bool{false, true} {
		withWriter(t, everything, func(f *fixture) {
			due := time.Now().Add(f.ReplicaLag)
			ctx, cancel := context.WithTimeout(f.Context(), f.ReplicaLag/2)
			defer cancel()
			expect.Is(t, "the Clear", f.Clear(ctx, cache), errs.ErrNotInvalidated)
			expect.Same(t, "its steps", f.taken(""), nil)
			if laterWrite {
				due = time.Now().Add(f.ReplicaLag)
				f.backlog.limit = 0
				f.owe(debt{})
			}
			f.onStep(func(step string) { expect.Same(t, "the time left at "+step, time.Until(due), 0) })
			f.RetryDueClears(f.Context())
			expect.Same(t, "it is owed after its retry", f.AnythingIsOwed(key), false)
		})
	}
}
