package tier

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

type writer struct {
	acks  map[string]ack // by member; they may come before the announcement's own reply
	acked chan struct{}  // closed and replaced at each
}

type ack struct {
	position
	heard time.Duration
}

// Forget removes this store's own copies of keys.
func (r *Roster) Forget(keys []wire.Key) { r.counters.count(wire.NewChanged(keys)) }

// Announce follows a change that Redis has acknowledged. When it returns nil,
// no store serves a copy of these keys from before the change.
func (r *Roster) Announce(ctx context.Context, keys []wire.Key) error {
	if r.Now().before(*r.idleUntil.Load()) {
		return nil
	}
	changes := wire.NewChanged(keys)
	r.counters.count(changes)
	r.mu.Lock()
	known := r.known
	r.mu.Unlock()
	reply := r.link.Do(ctx, wire.Call{Script: lua.Announce, Key: r.key, Args: []string{known, r.id, string(changes)}, Weight: len(changes)})
	if reply.Err != nil {
		return reply.Err
	}

	// The deadlines are fixed here: a lease renewed later includes this announcement.
	now := r.link.Now()
	in := func(ms int64) time.Duration { return now + time.Duration(ms)*time.Millisecond }
	var at position
	var member string
	var ms int64
	fields := strings.NewReader(reply.Text)
	_, err := fmt.Fscan(fields, &at.incarnation, &at.sequence, &ms)
	// Members of an earlier primary's roster may serve copies for one more lease.
	settled := max(in(ms), now+Lease-reply.View.PrimaryFor(now))
	for err == nil && fields.Len() > 1 {
		if _, err = fmt.Fscan(fields, &member, &ms); err == nil && member != r.id {
			err = r.await(ctx, member, at, in(ms))
		}
	}
	if err == nil && settled > now && !link.Sleep(ctx, settled-r.link.Now()) {
		err = ctx.Err()
	}
	return err
}

func (r *Roster) await(ctx context.Context, member string, at position, until time.Duration) error {
	for {
		r.mu.Lock()
		last, acked := r.acks[member], r.acked
		r.mu.Unlock()
		if last.incarnation == at.incarnation && last.sequence >= at.sequence {
			return nil
		}
		select {
		case <-acked:
		case <-time.After(until - r.link.Now()):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Roster) onAcknowledge(message string) {
	at, member, _, ok := parse(message)
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.acks[member]; !ok || last.incarnation == at.incarnation && last.sequence > at.sequence {
		return
	}
	r.acks[member] = ack{at, r.link.Now()}
	close(r.acked)
	r.acked = make(chan struct{})
}

// forgetOldAcks needs r.mu.
func (r *Roster) forgetOldAcks() {
	maps.DeleteFunc(r.acks, func(_ string, a ack) bool { return r.link.Now()-a.heard > Lease })
}
