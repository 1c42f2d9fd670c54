package work

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// What is held and who waits is told from what the calls return, and compared with the limit's own books.
func TestEachLoaderAtWorkHasASlotAndNoneWaitsForOneThatIsFree(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dice := rand.New(rand.NewPCG(seed, 0))
				f := &traffic{T: t, dice: dice, limit: NewLimit(pick(dice, 1, 2, 3, 5), pick(dice, 1, 3, 20))}
				f.shares = []*Share{f.limit.NewShare()}
				for range 120 {
					f.step()
					f.collectAnswers()
					f.checkBooks()
				}
			})
		})
	}
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

type phase int

const (
	starting phase = iota
	working
	reading // from the cache, without its slot
	resuming
	slotless // it was cancelled before it got its slot back
	ended
)

type loader struct {
	*load
	phase   phase
	reads   int
	givenUp bool
	asked   int // the step at which it last asked for a slot
}

// traffic makes one random call at a time, and waits for all that follows from it.
type traffic struct {
	*testing.T
	dice    *rand.Rand
	limit   *Limit
	shares  []*Share
	loaders []*loader
	steps   int
	waiting int // after the last step
}

func (f *traffic) step() {
	f.steps++
	switch roll := f.dice.IntN(40); {
	case roll == 0 && len(f.shares) < 3:
		f.shares = append(f.shares, f.limit.NewShare())
	case roll < 10:
		f.newLoader()
	case roll < 13:
		time.Sleep(pick(f.dice, 10*ms, standing, time.Second, 2*forgetAfter))
	case roll < 16:
		if l := f.choose(starting, working, reading, resuming); l != nil && !l.givenUp {
			l.givenUp = true
			l.abandon()
		}
	case roll < 24:
		if l := f.choose(working, reading); l != nil && l.reads < 2 {
			l.reads++
			l.phase = reading
			l.Pause()
		}
	case roll < 34:
		if l := f.choose(reading); l != nil {
			f.endRead(l)
		}
	default:
		if l := f.choose(working, slotless, pick(f.dice, working, reading)); l != nil {
			f.finish(l)
		}
	}
}

// choose returns a loader in one of these phases, or nil.
func (f *traffic) choose(phases ...phase) *loader {
	found := slices.DeleteFunc(slices.Clone(f.loaders), func(l *loader) bool { return !slices.Contains(phases, l.phase) })
	if len(found) == 0 {
		return nil
	}
	return pick(f.dice, found...)
}

func (f *traffic) count(s *Share, phases ...phase) (n int) {
	for _, l := range f.loaders {
		if l.share == s && slices.Contains(phases, l.phase) {
			n++
		}
	}
	return n
}

// abandonedOf counts the loaders of just this key that still run for nobody.
func (f *traffic) abandonedOf(s *Share, id string) (n int) {
	for _, l := range f.loaders {
		if l.share == s && l.givenUp && slices.Equal(l.ids, []string{id}) {
			n++
		}
	}
	return n
}

func (f *traffic) newLoader() {
	s := pick(f.dice, f.shares...)
	ids := pick(f.dice, []string{"a"}, []string{"b"}, []string{"a", "b"}, []string{"b", "a", "c"})
	if f.abandonedOf(s, ids[0]) >= maxAbandoned { // it would wait for those, and not for a slot
		ids = []string{fmt.Sprint(f.steps)}
	}
	ctx := f.Context()
	if parent := f.choose(reading); parent != nil && f.dice.IntN(2) == 0 {
		ctx = parent
	}
	l := &loader{load: newLoad(ctx, s, pick(f.dice, 500*ms, 3*time.Second, time.Hour, time.Hour), ids...), asked: f.steps}
	l.behind = pick(f.dice, nil, []string{"c"})
	f.loaders = append(f.loaders, l)
	go func() { l.started <- l.Start() }()
}

func (f *traffic) endRead(l *loader) {
	l.reads--
	if l.reads > 0 {
		l.Resume()
		return
	}
	l.phase, l.asked = resuming, f.steps
	go func() {
		l.Resume()
		l.started <- nil
	}()
}

func (f *traffic) finish(l *loader) {
	l.Finish()
	l.phase = ended
	for range l.reads { // those that outlast their loader
		l.Resume()
	}
}

func (f *traffic) collectAnswers() {
	synctest.Wait()
	var served []*loader
	for _, l := range f.loaders {
		if l.phase != starting && l.phase != resuming {
			continue
		}
		if len(l.started) == 0 {
			want(f.T, "the context of a loader that waits", l.Err(), nil)
			continue
		}
		switch err := <-l.started; {
		case err != nil:
			want(f.T, fmt.Sprint(err, " is overload or its context's"), errors.Is(err, errs.ErrOverloaded) || errors.Is(err, l.Err()), true)
			want(f.T, "refused while the queue has room", errors.Is(err, f.limit.errFull) && f.waiting < f.limit.maxQueued, false)
			l.phase = ended
		case l.phase == resuming && l.Err() != nil && !l.hasSlot:
			l.phase = slotless
		default:
			served = append(served, l)
		}
	}
	for _, l := range served {
		for _, other := range f.loaders {
			passedOver := other.share == l.share && other.phase == resuming && !slices.Contains(served, other)
			want(f.T, "a loader that is back was overtaken", passedOver && (l.phase == starting || other.asked < l.asked), false)
		}
	}
	for _, l := range served {
		l.phase = working
	}
	if len(served) == 1 {
		f.checkEntitled(served[0].share)
	}
	f.loaders = slices.DeleteFunc(f.loaders, func(l *loader) bool { return l.phase == ended })
}

// checkEntitled looks at a cache as it was before it got the slot that was handed out last.
func (f *traffic) checkEntitled(s *Share) {
	f.limit.mu.Lock()
	defer f.limit.mu.Unlock()
	s.held--
	f.limit.held--
	defer f.limit.hold(s)
	want(f.T, "a cache could take the slot that it got", s.mayTake(), true)
}

func (f *traffic) checkBooks() {
	f.limit.mu.Lock()
	defer f.limit.mu.Unlock()
	var held, waiting, queued, waitingShares int
	for _, s := range f.shares {
		held += f.count(s, working)
		queued += f.count(s, starting)
		want(f.T, "the slots of a cache", s.held, f.count(s, working))
		for _, id := range []string{"a", "b"} {
			want(f.T, "the abandoned loaders of a key", len(s.abandoned.since[id]), f.abandonedOf(s, id))
		}
		waits := f.count(s, starting, resuming)
		waiting += waits
		want(f.T, "a cache is in line", slices.Contains(f.limit.waiting, s), waits > 0)
		if waits > 0 {
			waitingShares++
			// Beyond half of the slots, its right to one also changes with time alone.
			modest := len(f.shares) == 1 || s.held < max(f.limit.slots/2, 1)
			want(f.T, "a cache waits for a slot that it may take", modest && s.mayTake(), false)
		}
	}
	want(f.T, "slots held", f.limit.held, held)
	want(f.T, "loads that wait", f.limit.queued, waiting)
	want(f.T, "caches that wait", len(f.limit.waiting), waitingShares)
	want(f.T, "more loaders work than there are slots", held > f.limit.slots, false)
	want(f.T, "more loads are queued than there is room for", queued > f.limit.maxQueued, false)
	f.waiting = waiting
}

// Scopes are made, asked and finished in any order, so that no answer may depend on an earlier question.
func TestAScopeHoldsUpJustItsOwnKeysAndThoseOfItsRunningAncestors(t *testing.T) {
	type node struct {
		scope    *Scope
		parent   *node
		keys     []string
		finished bool
	}
	for seed := range uint64(60) {
		dice := rand.New(rand.NewPCG(seed, 0))
		limit := NewLimit(1, 1)
		shares := []*Share{limit.NewShare(), limit.NewShare()}
		var nodes []*node
		var allKeys []string
		for step := range 40 {
			n := &node{}
			ctx := t.Context()
			if len(nodes) > 0 {
				n.parent = pick(dice, nodes[len(nodes)-1], nodes[len(nodes)-1], pick(dice, nodes...))
				ctx = pick[context.Context](dice, n.parent.scope, context.WithoutCancel(n.parent.scope))
				if dice.IntN(20) == 0 {
					ctx, n.parent = OutsideScope(ctx), nil
				}
			}
			for i := range pick(dice, 1, 1, 2, 3, 20) {
				n.keys = append(n.keys, fmt.Sprint(step+dice.IntN(2), " ", i))
			}
			allKeys = append(allKeys, n.keys...)
			// Callers pass slices with room to spare, which is theirs.
			own := 1 + dice.IntN(len(n.keys))
			lent := append(slices.Clone(n.keys[:own]), slices.Repeat([]string{"spare"}, 20)...)
			ctx, cancel := context.WithCancel(ctx)
			n.scope = pick(dice, shares...).NewScope(ctx, &Deadline{}, lent[:own], slices.Clone(n.keys[own:]))
			nodes = append(nodes, n)
			want(t, "it loads only its first key", n.scope.LoadsOnly(n.keys[0]), own == 1)
			if dice.IntN(2) == 0 { // a loader that is cancelled runs on
				cancel()
			}
			t.Cleanup(cancel)
			if old := pick(dice, nodes...); dice.IntN(4) == 0 {
				old.finished = true
				old.scope.Finish()
			}

			for range 10 {
				asked := pick(dice, n, pick(dice, nodes...))
				key := pick(dice, pick(dice, allKeys...), pick(dice, n.keys...))
				holdsUp := false
				for a := asked; a != nil; a = a.parent {
					holdsUp = holdsUp || !a.finished && slices.Contains(a.keys, key)
				}
				if asked.scope.HoldsUp(key) != holdsUp {
					t.Fatalf("seed %d, step %d: holds up %q is %v", seed, step, key, !holdsUp)
				}
			}
			want(t, "the room behind its ids", lent[own], "spare")
		}
	}
}
