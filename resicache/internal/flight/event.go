package flight

import "github.com/resicache/resicache-go/resicache/internal/wire"

// Event is what a driver reports to [Table.Step].
type Event struct {
	Kind  Kind
	Grant wire.Grant // with Granted, Busy and BusyInVain
	Now   Tick       // with Wake: a new tick
}

// Kind is a kind of event.
type Kind uint8

// How an acquire went.
const (
	Granted    Kind = iota
	Busy            // another holds the lease; with no Grant, the driver only wants to ask again
	BusyInVain      // Busy, and the load before that one stored nothing
	Marked          // a write is under way
	Value           // the entry was filled meanwhile, and the driver has the answer
	NotSent         // Redis is known to be down
)

// How a fill or a release went. An acquire can fail too.
const (
	Done       Kind = iota + NotSent + 1
	FillFenced      // the grant was no longer in the entry
	Failed          // there was no answer, so the script may have run or may still
)

// What happens in the process.
const (
	Wake           Kind = iota + Failed + 1 // a wake-up came, or it is time to poll
	GiveUp                                  // in Waiting: it has waited too long
	LoaderReturns                           // with an answer to store
	NothingToStore                          // the loader failed or was abandoned, or its answer is not to be cached
	Abort                                   // a user's handler or codec has crashed the driver
)

// Action is what the driver must do at once, besides going on to the new state.
type Action uint8

// The actions.
const (
	None     Action = iota
	GiveBack        // send a release, and do not wait for its answer
)
