package tier

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The widths of the fields of a message: a position, its sender, and the rest.
const incarnationEnd, sequenceEnd, senderEnd = 24, 40, 51

var errNoLease = errors.New("resicache: the local tier has no lease yet")

// lease is replaced whole, so that a hit needs no lock.
type lease struct {
	generation uint64 // copies of an earlier one are void
	from       time.Duration
	until      Moment
}

func (l *lease) keepsCopies(now Moment) bool { return l.from <= now.Monotonic && now.before(l.until) }

// offer is a heartbeat's lease, which counts once its position is applied.
type offer struct {
	sequence uint64
	from     time.Duration
	until    Moment
}

type member struct {
	joined       bool
	applied      position
	offer        *offer
	heartbeatErr error
	resigned     bool
	breaks       uint64        // calls of Void
	deafUntil    time.Duration // it stays off the roster until then
}

// join makes the store a member from its next heartbeat on.
func (r *Roster) join() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.joined {
		r.joined = true
		r.link.Listen("changes", link.Listener{Message: r.onAnnounce, Broken: r.Void})
	}
}

// Void empties every tier, voids the lookups in flight, and gives up the lease.
func (r *Roster) Void() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.breaks++
	r.void()
}

func (r *Roster) void() {
	r.offer = nil
	r.lease.Store(&lease{generation: r.lease.Load().generation + 1})
}

// skipTo gets past announcements that never came: with no copy left, they have nothing to remove.
func (r *Roster) skipTo(at position) {
	r.void()
	r.applied = at
}

// hearing is asked before each heartbeat: a member that cannot hear would only make writers wait.
func (r *Roster) hearing() bool {
	if r.offer != nil { // a whole beat has passed without its announcements
		r.skipTo(position{r.applied.incarnation, r.offer.sequence})
		r.deafUntil = r.link.Now() + Lease
		r.link.Resubscribe()
	}
	return r.link.Now() >= r.deafUntil && r.link.Listening("changes") == nil
}

// onListed takes a heartbeat's reply. For its first lease on the roster a member
// keeps nothing, since writers may still be going by an idle roster.
func (r *Roster) onListed(at position, until Moment, warming time.Duration) {
	if at.incarnation != r.applied.incarnation {
		r.skipTo(at)
	}
	r.offer = &offer{sequence: at.sequence, until: until}
	if warming > 0 {
		r.offer.from = r.link.Now() + warming
	}
	r.acceptOffer()
}

func (r *Roster) acceptOffer() {
	if r.offer == nil || r.offer.sequence > r.applied.sequence {
		return
	}
	next := *r.lease.Load()
	if !r.Now().before(next.until) {
		next.generation++ // while we were off the roster, nothing was announced to us
	}
	next.from, next.until = r.offer.from, r.offer.until
	r.offer = nil
	r.lease.Store(&next)
}

func (r *Roster) onAnnounce(message string) {
	at, writer, changes, ok := parse(message)
	if !ok {
		return
	}
	r.mu.Lock()
	if at != (position{r.applied.incarnation, r.applied.sequence + 1}) {
		r.skipTo(at)
	} else if writer != r.id { // our own changes were applied when they were made
		r.counters.count(wire.Changed(changes))
	}
	r.applied = at
	r.acceptOffer()
	r.mu.Unlock()

	if writer != r.id && changes != "" {
		r.link.Post(wire.Call{Script: lua.Acknowledge, Key: r.key, Args: []string{writer, message[:sequenceEnd] + r.id}})
	}
}

func parse(message string) (at position, sender, rest string, ok bool) {
	if len(message) < senderEnd {
		return at, "", "", false
	}
	sequence, err := strconv.ParseUint(message[incarnationEnd:sequenceEnd], 10, 64)
	return position{message[:incarnationEnd], sequence}, message[sequenceEnd:senderEnd], message[senderEnd:], err == nil
}

// Serving returns nil if the store has no tier or its tiers can keep copies, and else the reason.
func (r *Roster) Serving() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.joined || r.lease.Load().keepsCopies(r.Now()) {
		return nil
	}
	for _, err := range []error{r.link.Listening("changes"), r.heartbeatErr} {
		if err != nil {
			return fmt.Errorf("resicache: the local tier is off: %w", err)
		}
	}
	return errNoLease
}
