package flight

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const id = "k"

var stateNames = [...]string{"Acquire", "Waiting", "Queued", "Load", "Fill", "Fenced", "Release", "Landed", "Rejoin"}

// eventsIn lists what a driver can report in each state, short of a crash.
var eventsIn = map[State][]Kind{
	Acquire: {Granted, Busy, BusyInVain, Marked, Value, NotSent, Failed},
	Waiting: {Wake, GiveUp},
	Queued:  {Wake},
	Load:    {LoaderReturns, NothingToStore},
	Fill:    {Done, FillFenced, Failed},
	Fenced:  {Done},
	Release: {Done},
}

func grant(n int) wire.Grant { return wire.Grant(fmt.Sprintf("%035d", n)) }

// process is a table with a clock.
type process struct {
	Table[struct{}]
	clock Tick
}

func (p *process) start(c Caller) *Flight[struct{}] {
	p.clock++
	return p.Start(id, "token", c, p.clock)
}

func (p *process) step(f *Flight[struct{}], kind Kind, g wire.Grant) Action {
	p.clock++
	return p.Step(f, Event{Kind: kind, Grant: g, Now: p.clock})
}

func (p *process) leader(g wire.Grant) *Flight[struct{}] {
	f := p.start(Caller{})
	p.step(f, Granted, g)
	return f
}

func TestJoinRule(t *testing.T) {
	var p process
	before := p.clock
	f := p.leader(grant(1))
	for name, c := range map[string]struct {
		caller Caller
		joins  bool
	}{
		"began before the flight":        {Caller{Began: before}, true},
		"began later, and saw its grant": {Caller{p.clock, Sighting{Seen: grant(1)}}, true},
		"began later, and saw another":   {Caller{p.clock, Sighting{Seen: grant(2)}}, false},
		"began later, and saw none":      {Caller{Began: p.clock}, false},
		"began with the flight's tick":   {Caller{Began: f.began}, false},
		"can have no lease":              {Caller{before, Sighting{Unleased: true}}, false},
	} {
		if joined := p.Join(id, c.caller) == f; joined != c.joins {
			t.Errorf("a caller that %s: joined is %v", name, joined)
		}
	}
}

func TestQueuedFlightIsOpenUntilItsTurn(t *testing.T) {
	var p process
	late := func() Caller { return Caller{p.clock, Sighting{Unleased: true}} }
	running := p.start(late())
	queued := p.start(late())
	if p.Join(id, late()) != queued {
		t.Fatal("a late caller did not join the queued flight")
	}
	p.step(running, NothingToStore, "")
	p.step(queued, Wake, "")
	if queued.State() != Load || p.Join(id, late()) != nil {
		t.Fatal("a late caller can join a flight that has begun to load")
	}
}

func TestFlightWaitsForOneLoadInVain(t *testing.T) {
	var p process
	f := p.start(Caller{})
	for range 2 { // a poll meets the same lease
		p.step(f, BusyInVain, grant(1))
		if f.State() != Waiting {
			t.Fatalf("at its first lease it is in %s", stateNames[f.State()])
		}
		p.step(f, Wake, "")
	}
	p.step(f, BusyInVain, grant(2))
	if f.State() != Rejoin || !f.Learned().Unleased {
		t.Fatalf("at the next lease it is in %s", stateNames[f.State()])
	}
}

func TestFlightGivesItsGrantBackBesideTooManyLeaders(t *testing.T) {
	var p process
	for n := range MostLeaders {
		if f := p.leader(grant(n)); f.State() != Load {
			t.Fatalf("leader %d is in %s", n, stateNames[f.State()])
		}
	}
	f := p.start(Caller{})
	if action := p.step(f, Granted, grant(MostLeaders)); action != GiveBack || !f.Learned().Unleased {
		t.Fatalf("one more is in %s, with the action %d", stateNames[f.State()], action)
	}
}

func TestPrivateFlightStoresNothingOnceItsCallerHasLeft(t *testing.T) {
	var p process
	f := Private[struct{}](id, true)
	p.step(f, Granted, grant(1))
	f.Leave()
	p.step(f, LoaderReturns, "")
	if f.State() != Release || f.InVain() {
		t.Fatalf("it is in %s, and InVain is %v", stateNames[f.State()], f.InVain())
	}
}

// walk runs random callers and events on one key, and tells of each move.
func walk(t *testing.T, random *rand.Rand, moved func(from, to string)) {
	var p process
	var live []*Flight[struct{}]
	for range 200 {
		if len(live) == 0 || random.IntN(4) == 0 {
			c := Caller{p.clock, Sighting{Unleased: random.IntN(4) == 0}}
			if p.Join(id, c) == nil {
				f := p.start(c)
				live = append(live, f)
				moved("[*]", stateNames[f.State()])
			}
			continue
		}
		f := live[random.IntN(len(live))]
		if f.wanted() && random.IntN(6) == 0 {
			f.Leave()
		}
		from := f.State()
		kind := eventsIn[from][random.IntN(len(eventsIn[from]))]
		action := p.step(f, kind, grant(random.IntN(3)))
		if f.State() != from {
			moved(stateNames[from], stateNames[f.State()])
		}
		if f.State().Over() {
			moved(stateNames[f.State()], "[*]")
			mayHold := f.holds || kind == Granted || kind == Failed
			if mayHold && kind != Done && action != GiveBack {
				t.Fatalf("a flight ended from %s, and may have left its lease behind", stateNames[from])
			}
			live = slices.DeleteFunc(live, func(other *Flight[struct{}]) bool { return other == f })
		}
		checkTable(t, &p, live)
	}
}

func checkTable(t *testing.T, p *process, live []*Flight[struct{}]) {
	listed, loading := 0, map[bool]int{}
	for f := p.newest[id]; f != nil; f = f.older {
		listed++
		if f.State() == Load {
			loading[f.Leased()]++
		}
	}
	if listed != len(live) || listed == 0 && len(p.newest) > 0 {
		t.Fatalf("the table has %d flights and %d keys, for %d that are not over", listed, len(p.newest), len(live))
	}
	if loading[true] > MostLeaders || loading[false] > 1 {
		t.Fatalf("%d loads run under leases, and %d without", loading[true], loading[false])
	}
}

func TestRandomFlightsKeepTheirBoundsAndFollowTheDiagram(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	drawn := map[string]bool{}
	for _, arrow := range regexp.MustCompile(`(?m)^ +(\S+ --> \S+):`).FindAllSubmatch(manual, -1) {
		drawn[string(arrow[1])] = true
	}
	taken := map[string]bool{}
	for seed := range uint64(1000) {
		walk(t, rand.New(rand.NewPCG(seed, 0)), func(from, to string) { taken[from+" --> "+to] = true })
	}
	if !maps.Equal(drawn, taken) {
		list := func(arrows map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(arrows)), "\n") }
		t.Fatalf("the diagram has\n%s\nand the code\n%s", list(drawn), list(taken))
	}
}
