// Package flight is the miss path as a state machine, under the names of
// SingleFlight.tla. A flight is one attempt to answer a miss of one key, for all
// the callers that have joined it. The package has no goroutine, lock, clock or I/O:
// a driver does what a flight's [State] asks for, and reports how it went as an [Event].
//
// The join rule relies on the driver for three things:
//   - Each use of a [Table] is under one lock, and each new [Tick] is taken under it.
//   - A call notes the latest tick before it sends its lookup.
//   - A flight reads the origin only in the state Load, and stores only in Fill.
package flight

import "github.com/resicache/resicache-go/resicache/internal/wire"

// State is where a flight stands, and so what its driver does next.
type State uint8

// The states. docs/protocol.md has the diagram.
const (
	Acquire State = iota // ask Redis for the lease
	Waiting              // another flight holds the lease: sleep until woken
	Queued               // it has no lease, and another such flight is loading: sleep until woken
	Load                 // read the origin
	Fill                 // offer the answer to Redis, with the grant
	Fenced               // Redis refused the fill: release
	Release              // there is nothing to store: release
	Landed               // over: its callers take the answer or the error
	Rejoin               // over with no answer: its callers join another flight, as [Flight.Learned] says
)

// Over reports whether the flight has ended.
func (s State) Over() bool { return s == Landed || s == Rejoin }

// PastLoad reports whether the load has ended, and only Redis is left to tell.
func (s State) PastLoad() bool { return s == Fill || s == Fenced || s == Release }

// Tick orders the beginnings of calls and flights in one process. A flight
// takes a new tick when it begins. A call notes the latest before its lookup.
type Tick uint64

// Flight is the state of one flight. Data is the driver's.
type Flight[T any] struct {
	Data T

	id      string
	token   string // under which it asks for the lease
	leased  bool   // it began by asking for a lease; holds says whether it got one
	private bool   // it belongs to one call; see [Private]

	state   State
	members int        // the callers that wait for it
	began   Tick       // it reads neither Redis nor the origin before this
	grant   wire.Grant // that it holds or waits for
	holds   bool       // the grant is its own
	inVain  bool       // its load ended with nothing to store
	learned Sighting

	older *Flight[T] // the next flight of the same key in its table
}

// Private returns a flight that nobody else can join, and that never waits: that of a
// Set, a Refresh, an early reload, or a load that is not to be stored. If it wants
// a lease and gets none, it lands without loading.
func Private[T any](id string, leased bool) *Flight[T] {
	f := &Flight[T]{id: id, leased: leased, private: true, members: 1, state: Load}
	if leased {
		f.state = Acquire
	}
	return f
}

// State returns where the flight stands.
func (f *Flight[T]) State() State { return f.state }

// Leased reports whether the flight began by asking for a lease.
func (f *Flight[T]) Leased() bool { return f.leased }

// BeganAfter reports whether all that the flight reads is newer than a tick.
func (f *Flight[T]) BeganAfter(t Tick) bool { return f.began > t }

// Held returns the flight's own grant, if it was given one.
func (f *Flight[T]) Held() (grant wire.Grant, ok bool) { return f.grant, f.holds }

// InVain reports whether a load that callers waited for has left nothing to store.
func (f *Flight[T]) InVain() bool { return f.inVain }

// Learned says, in the state Rejoin, what the flight's callers have learned of the entry.
func (f *Flight[T]) Learned() Sighting { return f.learned }

// Leave takes a caller off the flight. A flight belongs to nobody: it goes on while anyone waits.
func (f *Flight[T]) Leave() { f.members-- }

func (f *Flight[T]) wanted() bool { return f.members > 0 }
