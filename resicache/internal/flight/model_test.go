package flight

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A model is the rules of docs/protocol.md over a plain list of flights.
type model struct {
	noSharing, processOnly bool
	live                   []*modelFlight // oldest first
}

type modelFlight struct {
	actual          *Flight[struct{}]
	id, token       string
	leased, private bool
	outcome
	members int
}

// outcome is what a driver can see of a flight.
type outcome struct {
	state         State
	began         Tick
	grant         wire.Grant
	holds, inVain bool
	learned       Sighting
}

// count is how many of the flights that f can meet pass a test.
func (m *model) count(f *modelFlight, pass func(*modelFlight) bool) (n int) {
	for _, other := range m.live {
		if other != f && other.id == f.id && !other.private && !m.noSharing && pass(other) {
			n++
		}
	}
	return n
}

func (m *model) loads(f *modelFlight, leased bool) int {
	return m.count(f, func(other *modelFlight) bool { return other.state == Load && other.leased == leased })
}

func (m *model) joinable(id string, c Caller) *modelFlight {
	for _, f := range slices.Backward(m.live) {
		open := f.id == id && f.members > 0 && !f.private && !m.noSharing && f.leased != c.Unleased
		if open && (f.began > c.Began || c.Seen != "" && c.Seen == f.grant) {
			return f
		}
	}
	return nil
}

func (m *model) takeTurn(f *modelFlight, now Tick) {
	f.state, f.began = Load, now
	if m.loads(f, false) > 0 {
		f.state, f.began = Queued, notYet
	}
}

func (m *model) doWithoutLease(f *modelFlight) {
	switch {
	case f.private || f.members == 0:
		f.state = Landed
	case m.noSharing:
		f.state = Load
	default:
		f.state, f.learned = Rejoin, Sighting{Unleased: true}
	}
}

func (m *model) meetLease(f *modelFlight, e Event) {
	another := e.Grant != "" && e.Grant != f.grant
	twins := m.count(f, func(other *modelFlight) bool { return other.members > 0 && other.grant == e.Grant })
	holders := m.count(f, func(other *modelFlight) bool { return e.Grant != "" && other.token == e.Grant.Token() })
	foreign := m.processOnly && e.Grant != "" && holders == 0
	switch {
	case f.private, f.members == 0, m.noSharing, e.Kind == BusyInVain && another && f.grant != "":
		m.doWithoutLease(f)
	case another && twins > 0:
		f.state, f.learned = Rejoin, Sighting{Seen: e.Grant}
	case foreign && m.loads(f, true) >= MostLeaders:
		m.doWithoutLease(f)
	case foreign:
		f.state, f.grant = Load, e.Grant
	default:
		f.state, f.grant = Waiting, e.Grant
	}
}

// step reports whether a grant that the flight may have must be given back.
func (m *model) step(f *modelFlight, e Event) (givesBack bool) {
	wanted, asleep := f.members > 0, f.state == Waiting || f.state == Queued
	switch {
	case e.Kind == Granted && !wanted:
		f.state, f.grant, f.holds = Release, e.Grant, true
	case e.Kind == Granted && (f.private || m.loads(f, true) < MostLeaders):
		f.state, f.grant, f.holds = Load, e.Grant, true
	case e.Kind == Busy, e.Kind == BusyInVain:
		m.meetLease(f, e)
	case f.state == Acquire && e.Kind != Value && e.Kind != Abort:
		m.doWithoutLease(f)
		return e.Kind == Granted || e.Kind == Failed
	case asleep && (!wanted || e.Kind == Abort), f.state == Load && !f.holds:
		f.state = Landed
	case f.state == Queued:
		m.takeTurn(f, e.Now)
	case e.Kind == GiveUp:
		m.doWithoutLease(f)
	case e.Kind == Wake:
		f.state = Acquire
	case e.Kind == LoaderReturns && (wanted || !f.private):
		f.state = Fill
	case f.state == Load:
		f.state, f.inVain = Release, wanted
	case e.Kind == FillFenced:
		f.state = Fenced
	default:
		f.state = Landed
		return e.Kind == Failed || e.Kind == Abort
	}
	return false
}

// trial drives a table and its model alike.
type trial struct {
	*testing.T
	process
	model
	random *rand.Rand
}

// anyGrant returns that of a live flight's token, that of another process, or none.
func (r *trial) anyGrant() wire.Grant {
	token := fmt.Sprintf("other%06d", r.random.IntN(2))
	switch n := r.random.IntN(8); {
	case n == 0:
		return ""
	case n < 5 && len(r.live) > 0:
		token = r.live[r.random.IntN(len(r.live))].token
	}
	return grantTo(token)
}

func grantTo(token string) wire.Grant { return wire.Grant("identity" + token + "1700000000000000") }

func (r *trial) call() {
	c := Caller{r.clock - min(r.clock, Tick(r.random.IntN(3))), Sighting{r.anyGrant(), r.random.IntN(4) == 0}}
	r.clock++
	f := &modelFlight{id: []string{"a", "a", "a", "b"}[r.random.IntN(4)], token: fmt.Sprintf("ours%07d", r.clock), leased: !c.Unleased, members: 1}
	if r.random.IntN(8) == 0 {
		f.private, f.actual = true, Private[struct{}](f.id, f.leased)
		if !f.leased {
			f.state = Load
		}
		r.live = append(r.live, f)
		return
	}
	joined := r.Join(f.id, c)
	if want := r.joinable(f.id, c); want != nil {
		want.members++
		if joined != want.actual {
			r.Fatalf("the caller %+v joined %+v, want %+v", c, joined, want)
		}
		return
	}
	if joined != nil {
		r.Fatalf("the caller %+v joined %+v", c, joined)
	}
	f.actual, f.began = r.Start(f.id, f.token, c, r.clock), r.clock
	if c.Unleased {
		r.takeTurn(f, r.clock)
	}
	r.live = append(r.live, f)
}

func (r *trial) report(f *modelFlight) {
	r.clock++
	e := Event{Kind: eventsIn[f.state][r.random.IntN(len(eventsIn[f.state]))], Now: r.clock}
	switch n := r.random.IntN(12); {
	case n == 0:
		e.Kind = Abort
	case n < 9 && f.state == Load: // so that loads pile up
		return
	case n < 9 && f.state == Acquire:
		e.Kind = []Kind{Granted, Busy, BusyInVain}[n%3]
	}
	switch e.Kind {
	case Granted:
		e.Grant = grantTo(f.token)
	case Busy, BusyInVain:
		e.Grant = r.anyGrant()
	}
	before := *f
	if got, want := r.Step(f.actual, e) == GiveBack, r.model.step(f, e); got != want {
		r.Fatalf("%+v gives its grant back after %+v: %t", before, e, got)
	}
}

func (r *trial) compare() {
	for _, f := range r.live {
		got := outcome{state: f.actual.State(), began: f.actual.began, inVain: f.actual.InVain(), learned: f.actual.Learned()}
		got.grant, got.holds = f.actual.Held()
		if got != f.outcome || f.actual.Leased() != f.leased {
			r.Fatalf("at the tick %d a flight is %+v, want %+v", r.clock, got, *f)
		}
	}
	r.live = slices.DeleteFunc(r.live, func(f *modelFlight) bool { return f.state == Landed || f.state == Rejoin })
	if len(r.live) == 0 && len(r.newest) > 0 {
		r.Fatalf("the table still has %v", r.newest)
	}
}

func TestRandomFlightsOfEachModeDoAsTheModelDoes(t *testing.T) {
	for name, mode := range map[string]model{"shared": {}, "with no sharing": {noSharing: true}, "shared in the process": {processOnly: true}} {
		t.Run(name, func(t *testing.T) {
			r := &trial{T: t, model: mode, random: rand.New(rand.NewPCG(1, 0))}
			r.NoSharing, r.ProcessOnly = mode.noSharing, mode.processOnly
			for step := range 50_000 {
				quiet := step%500 >= 300 // so that the table empties
				if len(r.live) == 0 || !quiet && len(r.live) < 16 && r.random.IntN(3) == 0 {
					r.call()
				} else if f := r.live[r.random.IntN(len(r.live))]; f.members > 0 && r.random.IntN(12) == 0 {
					f.members--
					f.actual.Leave()
				} else {
					r.report(f)
				}
				r.compare()
			}
		})
	}
}
