// Package tier keeps local tiers from ever being stale, with read leases: a
// member serves copies only while it holds a lease, and a writer waits until
// each member has acknowledged its change or lost that lease. The Lua scripts
// heartbeat, announce, acknowledge and leave are its other half.
package tier

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	// Lease is a constant of the protocol, also in lib/roster.lua.
	Lease = time.Second
	// margin allows for clock rates and for Redis's rounding to milliseconds.
	margin = Lease / 20
)

// position is a place in the series of announcements.
type position struct {
	incarnation string
	sequence    uint64
}

// Roster is one store's part in the protocol: always a writer, and a member
// once it has copies.
type Roster struct {
	link *link.Link
	id   string
	key  string

	counters  *allCounters
	lease     atomic.Pointer[lease]
	idleUntil atomic.Pointer[Moment] // until then, no store can have kept a copy

	mu    sync.Mutex
	known string // the incarnation in which members were last seen
	member
	writer
}

// New makes the roster of the store with this id.
func New(l *link.Link, id string) *Roster {
	r := &Roster{link: l, id: id, key: l.Home + "roster"}
	r.counters = &allCounters{byCache: map[wire.Hash]*counters{}}
	r.lease.Store(&lease{})
	r.idleUntil.Store(&Moment{})
	r.acks, r.acked = map[string]ack{}, make(chan struct{})
	l.Listen("acks:"+id, link.Listener{Message: r.onAcknowledge})
	return r
}

// Run sends heartbeats until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	for ctx.Err() == nil {
		next := r.link.Now() + link.Beat
		r.heartbeat()
		link.Sleep(ctx, next-r.link.Now())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.joined {
		r.link.Post(wire.Call{Script: lua.Leave, Key: r.key, Args: []string{r.id}})
	}
}

// Resign stops serving copies for good. Run leaves the roster when it ends.
func (r *Roster) Resign() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resigned = true
	r.void()
}

func (r *Roster) heartbeat() {
	r.mu.Lock()
	known, breaks, member := r.known, r.breaks, ""
	if r.joined && r.hearing() {
		member = r.id
	}
	r.mu.Unlock()

	sent := r.Now()
	until := sent.add(Lease - margin)
	// It waits out its reply even when closing, or it could land after the leave.
	reply := r.link.Do(link.Background(), wire.Call{Script: lua.Heartbeat, Key: r.key, Args: []string{known, member}})
	var at position
	var busy, listed int64
	if reply.Err == nil {
		_, reply.Err = fmt.Sscan(reply.Text, &at.incarnation, &at.sequence, &busy, &listed)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetOldAcks()
	if r.heartbeatErr = reply.Err; reply.Err != nil {
		return
	}
	r.known = at.incarnation
	// A new primary knows nothing of the leases that the one before it gave.
	if busy == 0 && reply.View.PrimaryFor(sent.Monotonic) >= Lease {
		r.known = ""
		r.idleUntil.Store(&until)
	}
	// A lease needs an unbroken subscription: that is how a lost roster learns of its members.
	if member != "" && !r.resigned && breaks == r.breaks {
		r.onListed(at, until, Lease-time.Duration(listed)*time.Millisecond)
	}
}
