package tier

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

var errNoLease = errors.New("resicache: the local tier has no lease yet")

// lease is the right to serve copies. It is replaced whole, so that a hit needs no lock.
type lease struct {
	generation uint64        // rises whenever all copies are voided
	from       time.Duration // no copy is kept from a lookup begun before this
	until      Moment
}

func (l *lease) keepsCopies(now Moment) bool { return l.from <= now.Monotonic && now.before(l.until) }

// offer is a lease that a heartbeat gave, and that counts only once the announcements before it are applied.
type offer struct {
	sequence uint64 // of the last of those
	from     time.Duration
	until    Moment
}

// member is guarded by Roster.mu. A method that uses it and does not lock is called with the lock held.
type member struct {
	joined   bool // the store has had copies
	listed   bool // a heartbeat may have put it on the roster
	resigned bool

	applied      wire.Position
	offer        *offer
	heartbeatErr error
	breaks       uint64        // calls of Void
	stayOffUntil time.Duration // it does not ask to be listed until then
}

// join makes the store a member from its next heartbeat on.
func (r *Roster) join() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.joined {
		return
	}
	r.joined = true
	r.link.Listen(wire.ChangesChannel, link.Listener{Message: r.onAnnounce, Broken: r.Void})
}

// Void voids every copy and the lookups in flight, and gives up the lease.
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

// skipTo gets past announcements that never came: with no copy left, they have nothing to void.
func (r *Roster) skipTo(at wire.Position) {
	r.void()
	r.applied = at
}

// skipOverdueAnnouncements gives up on those that the last heartbeat's offer has waited a whole beat for.
func (r *Roster) skipOverdueAnnouncements() {
	if r.offer == nil {
		return
	}
	r.skipTo(wire.Position{Incarnation: r.applied.Incarnation, Sequence: r.offer.sequence})
	r.stayOffUntil = r.link.Now() + Lease
	r.link.Resubscribe()
}

// mayBeListed is false for a member that gets no announcements, which would only make writers wait.
func (r *Roster) mayBeListed() bool {
	return r.joined && !r.resigned &&
		r.link.Now() >= r.stayOffUntil &&
		r.link.Listening(wire.ChangesChannel) == nil
}

// onListed takes a heartbeat's reply. warmUp is what is left of the member's first lease on the
// roster. It keeps nothing in that time, since writers may still be going by an idle roster.
func (r *Roster) onListed(at wire.Position, until Moment, warmUp time.Duration) {
	if at.Incarnation != r.applied.Incarnation {
		r.skipTo(at)
	}
	r.offer = &offer{sequence: at.Sequence, until: until}
	if warmUp > 0 {
		r.offer.from = r.link.Now() + warmUp
	}
	r.acceptOffer()
}

func (r *Roster) acceptOffer() {
	if r.offer == nil || r.offer.sequence > r.applied.Sequence {
		return
	}
	current := r.lease.Load()
	next := &lease{generation: current.generation, from: r.offer.from, until: r.offer.until}
	if !r.Now().before(current.until) {
		next.generation++ // while we were off the roster, no writer waited for us
	}
	r.offer = nil
	r.lease.Store(next)
}

func (r *Roster) onAnnounce(message string) {
	announcement, ok := wire.ParseAnnouncement(message)
	if !ok {
		return
	}
	r.apply(announcement)
	if announcement.Writer != r.id && announcement.Changed != "" {
		r.link.Post(r.calls.Acknowledge(announcement))
	}
}

func (r *Roster) apply(announcement wire.Announcement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if announcement.At != r.applied.Next() {
		r.skipTo(announcement.At)
	} else if announcement.Writer != r.id { // our own changes were counted when they were made
		r.counters.count(announcement.Changed)
	}
	r.applied = announcement.At
	r.acceptOffer()
}

// Serving returns nil if the store has no tier or its tiers can keep copies, and else the reason.
func (r *Roster) Serving() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.joined || r.lease.Load().keepsCopies(r.Now()) {
		return nil
	}
	cause := cmp.Or(r.link.Listening(wire.ChangesChannel), r.heartbeatErr)
	if cause != nil {
		return fmt.Errorf("resicache: the local tier is off: %w", cause)
	}
	return errNoLease
}
