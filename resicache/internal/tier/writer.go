package tier

import (
	"context"
	"maps"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// writer is guarded by Roster.mu.
type writer struct {
	acks  map[string]ack // by member; they may come before the announcement's own reply
	acked chan struct{}  // closed and replaced at each
}

// ack is a member's newest acknowledgement.
type ack struct {
	at       wire.Position
	received time.Duration
}

// Forget voids this store's own copies of keys.
func (r *Roster) Forget(keys []wire.Key) { r.counters.count(wire.NewChanged(keys)) }

// Announce follows a change that Redis has acknowledged. When it returns nil,
// no store serves a copy of these keys from before the change.
func (r *Roster) Announce(ctx context.Context, keys []wire.Key) error {
	if r.Now().before(*r.idleUntil.Load()) {
		return nil
	}
	changed := wire.NewChanged(keys)
	r.counters.count(changed)

	r.mu.Lock()
	call := r.calls.Announce(r.known, changed)
	r.mu.Unlock()
	reply := r.link.Do(ctx, call)
	announced, err := parseReply(reply, wire.ParseAnnounce)
	if err != nil {
		return err
	}

	// The deadlines are fixed here: a lease renewed later includes this announcement.
	now := r.link.Now()
	// Members of a lost roster, or of an earlier primary's, may serve copies for one more lease.
	unsettled := max(announced.Unsettled, Lease-reply.View.PrimaryFor(now))
	for _, listing := range announced.Members {
		if listing.Member == r.id {
			continue
		}
		err := r.awaitAck(ctx, listing.Member, announced.At, now+listing.Left)
		if err != nil {
			return err
		}
	}
	if unsettled > 0 && !link.Sleep(ctx, now+unsettled-r.link.Now()) {
		return ctx.Err()
	}
	return nil
}

// awaitAck returns nil once the member has acknowledged a position, or its lease has ended.
func (r *Roster) awaitAck(ctx context.Context, member string, at wire.Position, leaseEnd time.Duration) error {
	for {
		r.mu.Lock()
		last := r.acks[member]
		acked := r.acked
		r.mu.Unlock()
		if last.at.Reached(at) {
			return nil
		}
		select {
		case <-acked:
		case <-time.After(leaseEnd - r.link.Now()):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Roster) onAcknowledge(message string) {
	acknowledgement, ok := wire.ParseAcknowledgement(message)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.acks[acknowledgement.Member].at.Reached(acknowledgement.At.Next()) {
		return // a newer one overtook it
	}
	r.acks[acknowledgement.Member] = ack{at: acknowledgement.At, received: r.link.Now()}
	close(r.acked)
	r.acked = make(chan struct{})
}

// forgetOldAcks needs r.mu.
func (r *Roster) forgetOldAcks() {
	now := r.link.Now()
	maps.DeleteFunc(r.acks, func(_ string, a ack) bool { return now-a.received > Lease })
}
