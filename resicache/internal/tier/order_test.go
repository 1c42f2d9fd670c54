package tier

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/overlap"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests stop a goroutine at one step, and look at what it has done by then.

func (n network) count(script *lua.Script) *atomic.Int64 {
	var runs atomic.Int64
	n.loaded(script)
	n.onScript(script, func() error {
		runs.Add(1)
		return nil
	})
	return &runs
}

func TestAnAnnouncementIsAcknowledgedOnlyOnceItsCopiesAreVoid(t *testing.T) {
	rosterLock := func(r *Roster) *sync.Mutex { return &r.mu }
	for name, c := range map[string]struct {
		ahead int
		lock  func(*Roster) *sync.Mutex
	}{
		"the next one":                  {1, rosterLock},
		"one that is yet to be counted": {1, func(r *Roster) *sync.Mutex { return &r.counters.mu }},
		"one after a gap":               {2, rosterLock},
		"one that steps back":           {0, rosterLock},
	} {
		onNetwork(t, func(n network) {
			r, copies := n.member()
			acks := n.count(lua.Acknowledge)
			keep(copies, "k")
			text := message(r.applied.Incarnation, int(r.applied.Sequence)+c.ahead, writerA, string(wire.NewChanged(keysOf("c", "k"))))
			overlap.WhileStuck(c.lock(r), func() { r.onAnnounce(text) }, func() {
				expect.Same(n, "early acknowledgements of "+name, acks.Load(), 0)
			})
			synctest.Wait()
			expect.Same(n, "acknowledgements of "+name+", and its copy", []any{acks.Load(), served(copies, "k")}, []any{int64(1), false})
		})
	}
}

func TestAnOfferIsTakenOnlyOnceItsLastAnnouncementIsCounted(t *testing.T) {
	r, copies := listed(t)
	snapshot := copies.Snapshot("k")
	r.onListed(at(first, 8), lasting(2*time.Hour), 0)
	text := message(first, 8, writerA, string(wire.NewChanged(keysOf("c", "k"))))
	overlap.WhileStuck(&r.counters.mu, func() { r.onAnnounce(text) }, func() {
		expect.Same(t, "the old copy is served under the new lease", copies.valid(snapshot, nil, lasting(time.Hour)), false)
	})
}

func TestAChangeThatIsCountedWhileTheCountersWaitToGrowIsKept(t *testing.T) {
	r, copies := listed(t)
	keep(copies, "k")
	overlap.WhileStuck(&r.counters.mu, func() { r.counters.grow(copies.counters, minCounters) }, func() {
		expect.Same(t, "counters while the lock is held", len(*copies.counters.byKey.Load()), minCounters)
		copies.counters.of(copies.Snapshot("k").key).Add(1)
	})
	expect.Same(t, "served", served(copies, "k"), false)
}

func TestACopyThatIsVoidedWhileItIsMadeIsNotServed(t *testing.T) {
	for name, event := range map[string]func(*Roster){
		"its key":   func(r *Roster) { r.Forget(keysOf("d", "k")) },
		"its cache": func(r *Roster) { r.Forget(keysOf("d")) },
		"its tag":   func(r *Roster) { r.Forget(keysOf("#tag", "t")) },
		"its lease": func(r *Roster) { r.onListed(at(second, 0), lasting(time.Hour), 0) },
	} {
		r, _ := listed(t)
		copies, _ := NewCopies[string](r, Config[string]{Cache: "d", Tags: "#tag", MaxEntries: 1, Clone: func(v string) string {
			event(r)
			return v
		}})
		copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: []Snapshot{copies.TagSnapshot("t")}, Expires: time.Hour})
		expect.Same(t, "served after a change of "+name, served(copies, "k"), false)
	}
}

// From then on no writer waits for it, and others may serve the new value.
func TestAStoreStopsServingBeforeItLeavesOrAnnounces(t *testing.T) {
	for script, call := range map[*lua.Script]func(network, *Roster){
		lua.Leave:    func(_ network, r *Roster) { r.leave() },
		lua.Announce: func(n network, r *Roster) { n.announce(r) },
	} {
		onNetwork(t, func(n network) {
			r, copies := n.member()
			keep(copies, "k")
			n.loaded(script)
			var states []bool
			n.onScript(script, func() error {
				states = append(states, served(copies, "k"))
				return nil
			})
			call(n, r)
			expect.Same(n, "served when it sends "+script.Name, states, []bool{false})
		})
	}
}

func TestAStoreLeavesEvenIfItsOnlyHeartbeatFailed(t *testing.T) {
	onNetwork(t, func(n network) {
		r := n.writer(self)
		newCopies(n, r, "c")
		synctest.Wait()
		n.onScript(lua.Heartbeat, refuse)
		r.heartbeat()
		leaves := n.count(lua.Leave)
		r.leave()
		expect.Same(n, "leaves", leaves.Load(), 1)
	})
}

func TestAKeyIsAnnouncedAgainWhileItsLastAnnouncementStillWaits(t *testing.T) {
	onNetwork(t, func(n network) {
		writer := n.writer(writerA)
		_, copies := n.member()
		n.deaf("memberXXXXX")
		var writes sync.WaitGroup
		for range 3 {
			keep(copies, "k")
			writes.Go(func() { n.announce(writer) })
			time.Sleep(100 * ms)
			expect.Same(n, "served", served(copies, "k"), false)
		}
		writes.Wait()
	})
}
