package tier

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/overlap"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests check that each step is made under its lock, and in one piece.

// Growth takes the lock, and would lose a count that is made without it.
func TestCountersChangeOnlyUnderTheirLock(t *testing.T) {
	for _, keys := range [][]wire.Key{keysOf("c", "k", "k"), append(keysOf("c"), keysOf("c", "k")...)} {
		all := &allCounters{byCache: map[wire.Hash]*counters{}}
		c := all.acquire(wire.HashOf("c"))
		counted := func() uint32 { return c.of(wire.HashOf("k")).Load() + c.clears.Load() }
		overlap.InTurn(&all.mu, func() { all.count(wire.NewChanged(keys)) }, func() {
			all.mu.Lock()
			defer all.mu.Unlock()
			before := counted()
			overlap.Yield(100)
			expect.Same(t, "changes counted while another holds the lock", counted(), before)
		}).Wait()
	}
}

func TestACacheHearsOfChangesWhateverAnotherOfItsNameDoesAsItIsMade(t *testing.T) {
	cache, key := wire.HashOf("c"), wire.HashOf("k")
	for _, other := range []string{"is made", "is dropped", "grows"} {
		all := &allCounters{byCache: map[wire.Hash]*counters{}}
		made := make(chan *counters, 2)
		create := func() { made <- all.acquire(cache) }
		first := create
		switch other {
		case "is dropped":
			all.acquire(cache)
			first = func() { all.release(cache) }
		case "grows":
			c := all.acquire(cache)
			first = func() { all.grow(c, minCounters) }
		}
		change := func() { all.count(wire.NewChanged(keysOf("c", "k"))) }
		overlap.InTurn(&all.mu, first, func() {
			create()
			change()
		}).Wait()
		change()
		close(made)
		for c := range made {
			expect.Same(t, "changes counted if the other "+other, c.of(key).Load(), 2)
		}
	}
}

func TestNoLeaseSlipsPastABreakOrAResignation(t *testing.T) {
	const reply = first + " 7 1000 5000"
	for name, event := range map[string]func(*Roster){"a break": (*Roster).Void, "a resignation": (*Roster).Resign} {
		for step, meet := range map[string]func(*Roster, *scripted){
			"a heartbeat begins": func(r *Roster, redis *scripted) {
				overlap.InTurn(&r.mu, func() { go r.heartbeat() }, func() { event(r) }).Wait()
				redis.answer(reply)
			},
			"a heartbeat is answered": func(r *Roster, redis *scripted) {
				go r.heartbeat()
				synctest.Wait()
				overlap.InTurn(&r.mu, func() { redis.replies <- reply }, func() { event(r) }).Wait()
			},
			"an offer is taken": func(r *Roster, _ *scripted) {
				r.onListed(at(first, 8), lasting(time.Hour), 0)
				overlap.InTurn(&r.mu, func() { r.onAnnounce(message(first, 8, writerA, "")) }, func() { event(r) }).Wait()
			},
		} {
			onScriptedNetwork(t, func(n network, redis *scripted) {
				r := n.writer(self)
				newCopies(n, r, "c")
				synctest.Wait()
				r.onListed(at(first, 7), lasting(time.Hour), 0)
				meet(r, redis)
				synctest.Wait()
				expect.Same(n, "after "+name+" as "+step, r.Serving(), errNoLease)
			})
		}
	}
}

// Keys that have counters of their own by then would share one again, and get its count.
func TestAGrowthThatWasOvertakenByALargerOneChangesNothing(t *testing.T) {
	all := &allCounters{byCache: map[wire.Hash]*counters{}}
	c := all.acquire(1)
	larger := make([]atomic.Uint32, 8*minCounters)
	overlap.WhileStuck(&all.mu, func() { all.grow(c, 2*minCounters/countersPerCopy) }, func() { c.byKey.Store(&larger) })
	expect.Same(t, "counters", len(*c.byKey.Load()), len(larger))
}

func TestAGrowthOfAnySizeKeepsTheCountsFromBeforeItAndThoseThatMeetIt(t *testing.T) {
	var ids []string
	for i := range 100 {
		ids = append(ids, fmt.Sprint(i))
	}
	changed := wire.NewChanged(keysOf("c", ids...))
	for _, size := range []int{minCounters, 1 << 17} {
		all := &allCounters{byCache: map[wire.Hash]*counters{}}
		c := all.acquire(wire.HashOf("c"))
		c.byKey.Store(new(make([]atomic.Uint32, size)))
		all.count(changed)
		before := map[string]uint32{}
		for _, id := range ids {
			before[id] = c.of(wire.HashOf(id)).Load()
		}
		overlap.InTurn(&all.mu, func() { all.grow(c, size/countersPerCopy+1) }, func() { all.count(changed) }).Wait()
		for id, count := range before {
			expect.Same(t, fmt.Sprint("key ", id, " of ", size, " counters has moved on"), c.of(wire.HashOf(id)).Load() > count, true)
		}
	}
}

// Without the lock, one of two that overlap could store a lease that the other has just ended.
func TestALeaseIsReplacedOnlyUnderTheRostersLock(t *testing.T) {
	for name, event := range map[string]func(*Roster){
		"a break":       (*Roster).Void,
		"a resignation": (*Roster).Resign,
		"a leave":       (*Roster).leave,
		"a gap":         func(r *Roster) { r.onAnnounce(message(first, 9, writerA, "")) },
	} {
		r, _ := listed(t)
		before := r.lease.Load()
		overlap.WhileStuck(&r.mu, func() { event(r) }, func() {
			expect.Same(t, "the lease while "+name+" waits", r.lease.Load(), before)
		})
		expect.Same(t, "the lease after "+name, r.lease.Load(), &lease{generation: before.generation + 1})
	}
}

// Its caller goes on to tell others that the write is done.
func TestVoidingWaitsForABusyLock(t *testing.T) {
	r, copies := listed(t)
	keep(copies, "k")
	var servedAfter bool
	overlap.WhileStuck(&r.counters.mu, func() {
		r.Forget(keysOf("c", "k"))
		servedAfter = served(copies, "k")
	}, func() {})
	expect.Same(t, "served once Forget has returned", servedAfter, false)
}
