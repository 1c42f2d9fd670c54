// Package tier holds copies of entries in the process, and keeps them from ever
// being stale with read leases. A store with copies is a member of the roster,
// and serves them only while it holds a lease. A writer announces its change, and
// waits until each member has acknowledged it or has lost that lease.
//
// The Lua scripts heartbeat, announce, acknowledge and leave are the other half,
// and LocalTier.tla is the spec.
package tier

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	// Lease is a constant of the protocol.
	Lease = wire.ReadLease
	// margin allows for clock rates and for Redis's rounding to milliseconds.
	margin = Lease / 20
)

// Roster is one store's part in the protocol: always a writer, and a member
// once it has copies.
type Roster struct {
	link     *link.Link
	id       string
	calls    wire.Roster
	counters *allCounters

	lease     atomic.Pointer[lease]
	idleUntil atomic.Pointer[Moment] // until then, no store can have kept a copy

	resigning chan struct{} // wakes Run
	left      chan struct{} // takes the message of this store's leave

	mu    sync.Mutex
	known string // the incarnation in which members were last seen
	member
	writer
}

// New makes the roster of the store with this id.
func New(l *link.Link, id string) *Roster {
	r := &Roster{
		link:      l,
		id:        id,
		calls:     wire.NewRoster(l.Home, id),
		counters:  &allCounters{byCache: map[wire.Hash]*counters{}},
		resigning: make(chan struct{}, 1),
		left:      make(chan struct{}, 1),
		writer:    writer{acks: map[string]ack{}, acked: make(chan struct{})},
	}
	r.lease.Store(&lease{})
	r.idleUntil.Store(&Moment{})
	l.Listen(wire.AcksChannel(id), link.Listener{Message: r.onOwnChannel})
	return r
}

// Run sends heartbeats until ctx ends. When it returns, the store has left the
// roster, and no writer needs more from it than what is queued on the link.
func (r *Roster) Run(ctx context.Context) {
	defer r.leave()
	for ctx.Err() == nil {
		nextBeat := time.After(link.Beat)
		r.heartbeat()
		select {
		case <-nextBeat:
		case <-r.resigning:
			r.leave() // heartbeats go on, for the writes that are still running
		case <-ctx.Done():
		}
	}
}

func (r *Roster) heartbeat() {
	r.mu.Lock()
	r.skipOverdueAnnouncements()
	asMember := r.mayBeListed()
	if asMember {
		r.listed = true
	}
	call := r.calls.Heartbeat(r.known, asMember)
	breaksBefore := r.breaks
	r.mu.Unlock()

	sent := r.Now()
	// It waits out its reply even when closing, or it could land after the leave.
	reply := r.link.Do(link.Background(), call)
	state, err := parseReply(reply, wire.ParseHeartbeat)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetOldAcks()
	r.heartbeatErr = err
	if err != nil {
		return
	}
	until := sent.add(Lease - margin)
	r.known = state.At.Incarnation
	// A new primary knows nothing of the leases that the one before it gave.
	if !state.Busy && reply.View.PrimaryFor(sent.Monotonic) >= Lease {
		r.known = ""
		r.idleUntil.Store(&until)
	}
	// Without this: a writer announces on the roster's old primary, we listen on the new one, and the key's
	// entry is on a third, which gave our copy its whole TTL. The last void comes after the youth has ended.
	if r.link.IsCluster() && reply.View.YoungFor(sent.Monotonic-Lease) > 0 {
		r.void()
	}
	// A lease needs an unbroken subscription: that is how a lost roster learns of its members.
	if asMember && !r.resigned && r.breaks == breaksBefore {
		r.onListed(state.At, until, Lease-state.ListedFor)
	}
}

func parseReply[T any](reply link.Reply, parse func(string) (T, error)) (T, error) {
	if reply.Err != nil {
		var none T
		return none, reply.Err
	}
	return parse(reply.Text)
}

func (r *Roster) onOwnChannel(message string) {
	if message == wire.Left {
		signal(r.left)
	} else {
		r.onAcknowledge(message)
	}
}

// signal does nothing if the last signal has not been taken.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
