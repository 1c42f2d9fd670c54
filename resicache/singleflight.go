package resicache

import (
	"cmp"
	"context"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// singleFlight is the caller's side of a miss: it joins a flight, waits, and takes the answer.
func (c *Cache[K, V]) singleFlight(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	misses := only(items, (*item[K, V]).missed)
	loader := work.ScopeOf(ctx)
	for _, it := range misses {
		if loader.HoldsUp(it.id) { // it would wait for itself
			it.outcome.Role = Reentrant
			it.verdict = Skip
		}
	}
	for {
		misses = only(misses, (*item[K, V]).continues)
		if len(misses) == 0 {
			return
		}
		c.share(ctx, call, misses)
	}
}

// share waits for one flight for each item. Items that need another flight continue.
func (c *Cache[K, V]) share(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	own := c.flights.join(call.began, items, func() *group[K, V] {
		return c.newGroup(ctx, call, wire.Load, OrderSingleFlight)
	})
	for _, it := range items {
		g := it.flight.Data.group
		g.deadline.Include(ctx)
		it.outcome.Role = Leader
		if g != own {
			it.outcome.Role = Follower
			call.followed = g.ctx
		}
	}
	if own != nil {
		own.start()
	}
	c.awaitShared(ctx, call, items)
	c.flights.leave(items)
	if c.tagged() {
		c.checkLateJoiners(ctx, items)
	}
	for _, it := range items {
		c.takeShared(ctx, call, it)
	}
}

func (c *Cache[K, V]) awaitShared(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	// Two loaders that each ask for the other's key would wait for one another for ever.
	var tooLong <-chan struct{}
	if work.ScopeOf(ctx) != nil {
		limit, cancel := context.WithTimeout(context.Background(), c.options.MaxWait)
		defer cancel()
		tooLong = limit.Done()
	}
	redisWait, cancel := c.limitRedisWait(ctx)
	defer cancel()
	shortDeadline := redisWait.Done() != ctx.Done()

	for _, it := range items {
		f := it.flight
		if shortDeadline && f.Leased() && !f.Data.group.asked.Load() {
			call.await(redisWait, f, tooLong)
			if redisWait.Err() != nil && !f.Data.group.asked.Load() && ctx.Err() == nil {
				it.bypass(link.ErrTimeout)
				continue
			}
		}
		if f.Leased() && it.outcome.Role == Leader {
			call.await(ctx, f, nil) // its own flight gives up in time
		} else {
			call.await(ctx, f, tooLong)
		}
	}
}

// await returns when the flight is over, or the caller has to leave.
func (call *call[K, V]) await(ctx context.Context, f *keyFlight[K, V], tooLong <-chan struct{}) {
	select {
	case <-f.Data.over:
	case <-ctx.Done():
	case <-call.closed:
	case <-tooLong:
	}
}

// whyLeft returns what ends the call's waits, or nil.
func (call *call[K, V]) whyLeft(ctx context.Context) error {
	select {
	case <-call.closed:
		return cmp.Or(ctx.Err(), ErrClosed)
	default:
		return ctx.Err()
	}
}

// flightHasAnswer reports whether the flight had a value or an absence when the caller left.
func (it *item[K, V]) flightHasAnswer() bool {
	return (it.leftAt == flight.Landed || it.leftAt.PastLoad()) && it.flight.Data.item.answered
}

// takeShared gives an item what its flight had when the caller left.
func (c *Cache[K, V]) takeShared(ctx context.Context, call *call[K, V], it *item[K, V]) {
	f, from := it.flight, &it.flight.Data.item
	switch {
	case it.distrusts && call.whyLeft(ctx) == nil:
		it.distrusts = false
		it.seen = ""
		it.unleased = true
	case it.distrusts:
		it.fail(LoadFailed, call.whyLeft(ctx))
	case it.leftAt == flight.Landed:
		c.take(it, from, from.outcome)
	case it.flightHasAnswer(): // a Redis that hangs must not cost a caller its answer
		c.take(it, from, Outcome{Status: Loaded})
	case call.whyLeft(ctx) != nil:
		it.fail(LoadFailed, call.whyLeft(ctx))
	case it.unleased && f.Leased(): // Redis was too slow to grant a lease: it goes on without
	case it.leftAt == flight.Rejoin:
		it.seen = f.Learned().Seen
		it.unleased = f.Learned().Unleased
		it.version = from.version
		it.carries = from.carries
		if from.outcome.Bypassed {
			it.bypass(from.outcome.Err)
		}
	default: // a loader's wait has run out
		it.verdict = Skip
	}
}
