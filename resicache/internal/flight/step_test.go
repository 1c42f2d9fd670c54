package flight

import (
	"slices"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestEachEventHasAKindOfItsOwn(t *testing.T) {
	kinds := []Kind{Granted, Busy, BusyInVain, Marked, Value, NotSent, Done, FillFenced, Failed, Wake, GiveUp, LoaderReturns, NothingToStore, Abort}
	if len(slices.Compact(slices.Sorted(slices.Values(kinds)))) != len(kinds) {
		t.Errorf("got %v", kinds)
	}
}

func TestOnlyTheStatesAfterALoadArePastIt(t *testing.T) {
	for s := Acquire; s <= Rejoin; s++ {
		if want := slices.Contains([]State{Fill, Fenced, Release}, s); s.PastLoad() != want {
			t.Errorf("%s: got %t", stateNames[s], !want)
		}
	}
}

func TestACrashedDriverGivesBackAnyGrantThatItMayHold(t *testing.T) {
	for _, s := range []State{Acquire, Waiting, Queued, Fill, Fenced, Release} {
		var p process
		f := p.start(Caller{})
		f.state = s
		mayHold := s != Waiting && s != Queued
		if action := p.step(f, Abort, ""); f.State() != Landed || (action == GiveBack) != mayHold {
			t.Errorf("from %s it is in %s, with the action %d", stateNames[s], stateNames[f.State()], action)
		}
	}
}

// Either another process has the lease, or the entry is marked.
func TestWhoWaitsForALeaseAndWhoDoesWithout(t *testing.T) {
	for name, c := range map[string]struct {
		private, left, noSharing, processOnly bool
		busy, marked                          State
	}{
		"a shared flight":                {busy: Waiting, marked: Rejoin},
		"a private one":                  {private: true, busy: Landed, marked: Landed},
		"one whose callers have left":    {left: true, busy: Landed, marked: Landed},
		"one with no sharing":            {noSharing: true, busy: Load, marked: Load},
		"one shared only in its process": {processOnly: true, busy: Load, marked: Rejoin},
	} {
		for kind, want := range map[Kind]State{Busy: c.busy, Marked: c.marked} {
			p := process{Table: Table[struct{}]{NoSharing: c.noSharing, ProcessOnly: c.processOnly}}
			f := Private[struct{}](id, true)
			if !c.private {
				f = p.start(Caller{})
			}
			if c.left {
				f.Leave()
			}
			if p.step(f, kind, grant(1)); f.State() != want {
				t.Errorf("%s is in %s after the event %d, want %s", name, stateNames[f.State()], kind, stateNames[want])
			}
		}
	}
}

func TestAFlightSharedOnlyInItsProcessWaitsOnlyForThatProcess(t *testing.T) {
	const ours, theirs = "ourTokenOOO", "theirTokenT"
	for holder, want := range map[string]State{ours: Waiting, theirs: Load, "": Waiting} {
		p := process{Table: Table[struct{}]{ProcessOnly: true}}
		p.Start(id, ours, Caller{}, 1)
		f := p.start(Caller{})
		var held wire.Grant
		if holder != "" {
			held = wire.Grant("identity" + holder + "1700000000000000")
		}
		if p.step(f, Busy, held); f.State() != want {
			t.Errorf("beside the holder %q it is in %s", holder, stateNames[f.State()])
		}
	}
}

func TestAFlightJoinsAnotherThatHasTheLeaseThatItMeets(t *testing.T) {
	var p process
	p.leader(grant(1))
	for met, want := range map[wire.Grant]State{grant(1): Rejoin, grant(2): Waiting} {
		f := p.start(Caller{})
		if p.step(f, Busy, met); f.State() != want || (f.Learned().Seen == met) != (want == Rejoin) {
			t.Errorf("it is in %s, and has learned %+v", stateNames[f.State()], f.Learned())
		}
	}
}

func TestASharedFlightStoresItsAnswerEvenIfItsCallersHaveLeft(t *testing.T) {
	for _, left := range []bool{false, true} {
		for kind, want := range map[Kind]State{LoaderReturns: Fill, NothingToStore: Release} {
			var p process
			f := p.leader(grant(1))
			if left {
				f.Leave()
			}
			if p.step(f, kind, ""); f.State() != want {
				t.Errorf("after the event %d it is in %s; its callers have left: %t", kind, stateNames[f.State()], left)
			}
		}
	}
}

func TestOnlyFlightsThatLoadInTheSameWayHoldUpAnother(t *testing.T) {
	var p process
	for range MostLeaders {
		p.start(Caller{})
	}
	leader := p.leader(grant(1))
	unleased := p.start(Caller{Sighting: Sighting{Unleased: true}})
	if leader.State() != Load || unleased.State() != Load {
		t.Errorf("a leader is in %s, and a flight with no lease in %s", stateNames[leader.State()], stateNames[unleased.State()])
	}
}
