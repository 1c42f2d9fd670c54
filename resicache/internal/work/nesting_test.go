package work

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
)

// These tests check that a load is treated alike whoever asks for it, and whatever its size.

// A load takes 800 ms, and needs 900 to start. Its timeout is a minute.
func TestANestedLoadIsJudgedByItsOwnCallersAndLeavesThoseOfItsParentAlone(t *testing.T) {
	patiences := []time.Duration{2 * time.Second, 5 * time.Second, time.Hour}
	for _, ofParent := range patiences {
		for _, own := range patiences {
			for _, sameCache := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					s, _ := busy(t, 1, 800*ms)
					parentCache := s
					if !sameCache {
						parentCache = s.limit.NewShare()
					}
					parent := newLoad(t.Context(), parentCache, ofParent, "parent")
					parent.Pause()
					ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), time.Minute)
					defer cancel()
					nested := s.NewScope(ctx, newLoad(t.Context(), s, own).callers, []string{"nested"}, nil)

					what := fmt.Sprint("with ", own, " under a parent with ", ofParent)
					waited := expect.Timed(func() { want(t, "Start "+what, nested.Start(), errTooLate) })
					want(t, "wait "+what, waited, min(own, time.Minute)-900*ms)
					want(t, "the parent's time left "+what, parent.callers.TimeLeft(), ofParent-waited)
				})
			}
		}
	}
}

func TestANestedLoadHasASlotAndATimeOfItsOwnInItsOwnCache(t *testing.T) {
	for _, parentState := range []func(*load){func(*load) {}, (*load).Pause, (*load).Finish, func(l *load) { l.abandon() }} {
		synctest.Test(t, func(t *testing.T) {
			limit := NewLimit(4, 1)
			outer, inner := limit.NewShare(), limit.NewShare()
			parent := start(t, outer, "k")
			parentState(parent)
			heldByParent := outer.held
			nested := newLoad(context.WithoutCancel(parent), inner, time.Hour, "k")
			want(t, "Start", nested.Start(), nil)
			want(t, "slots held", [2]int{outer.held, inner.held}, [2]int{heldByParent, 1})
			time.Sleep(time.Second)
			nested.Finish()
			want(t, "slots held at its end", [2]int{outer.held, inner.held}, [2]int{heldByParent, 0})
			want(t, "typical loads", [2]time.Duration{outer.typical, inner.typical}, [2]time.Duration{0, time.Second})
		})
	}
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// A read that is not told so would wait for the flight that waits for it.
func TestALoaderOfAnySizeHoldsUpEachOfItsKeysInEveryStateUntilItReturns(t *testing.T) {
	states := []func(*load){func(*load) {}, (*load).Pause, (*load).Resume, func(l *load) { l.abandon() }, (*load).Pause, (*load).Finish}
	for _, sizes := range [][2]int{{1, 0}, {1, 1}, {2, 1100}, {257, 257}, {1100, 0}} {
		ids, behind := numbered("own", sizes[0]), numbered("behind", sizes[1])
		for firstAsked := range states {
			synctest.Test(t, func(t *testing.T) {
				s := NewLimit(1, 1).NewShare()
				l := newLoad(t.Context(), s, time.Hour)
				l.Scope = s.NewScope(l.Context, l.callers, ids, behind)
				want(t, "Start", l.Start(), nil)
				nested := newLoad(context.WithoutCancel(l), s, time.Hour, "nested")
				for state, enter := range states {
					enter(l)
					if state < firstAsked {
						continue
					}
					what := fmt.Sprint(" with ", sizes, " keys in state ", state)
					running := state < len(states)-1
					wrong := func(id string) bool { return nested.HoldsUp(id) != running }
					want(t, "the first key with the wrong answer"+what, slices.IndexFunc(slices.Concat(ids, behind), wrong), -1)
					want(t, "it holds up another key"+what, nested.HoldsUp("other"), false)
					want(t, "it loads only its first key"+what, l.LoadsOnly(ids[0]), len(ids) == 1)
				}
			})
		}
	}
}

func TestLargeLimitsAreKeptExactlyByLoadsOfEachKind(t *testing.T) {
	const slots, room = 260, 270
	kinds := [][]string{{"k"}, {"a", "b"}, numbered("", 300)}
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(slots, room)
		s := limit.NewShare()
		parent := start(t, s, "parent")
		parent.Pause()
		contexts := []context.Context{t.Context(), parent, OutsideScope(parent), parent.Context}
		var loads []*load
		for i := range slots + room + len(kinds)*len(contexts) {
			l := newLoad(contexts[i%len(contexts)], s, time.Hour, kinds[i%len(kinds)]...)
			go func() { l.started <- l.Start() }()
			want(t, "it waits", l.waits(), i >= slots && i < slots+room)
			loads = append(loads, l)
		}
		for _, l := range loads[slots+room:] {
			want(t, "Start of one too many", <-l.started, limit.errFull)
		}
		for i, l := range loads[:slots+room] {
			want(t, "slots held", limit.held, min(slots, slots+room-i))
			want(t, "it waits in its turn", l.waits(), false)
			want(t, "Start", <-l.started, nil)
			l.Finish()
		}
	})
}

func TestEachOfManyStuckKeysIsRefusedUntilOneOfItsOwnLoadersReturns(t *testing.T) {
	ids := numbered("k", 300)
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(len(ids)*maxAbandoned+1, 1).NewShare()
		last := map[string]*load{}
		for range maxAbandoned {
			for _, id := range ids {
				last[id] = start(t, s, id).abandon()
			}
		}
		for _, id := range ids {
			want(t, "Start", newLoad(t.Context(), s, time.Hour, id).Start(), errStuckKey)
			last[id].Finish()
			start(t, s, id).Finish()
		}
	})
}
