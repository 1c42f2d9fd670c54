package resicache

import (
	"context"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// loadUncached answers the items that skip the chain, from the origin alone.
func (c *Cache[K, V]) loadUncached(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	c.flyPrivately(ctx, call, noGrant, OrderLoad, items)
}

// noGrant is the mode of flights that store nothing.
const noGrant wire.Mode = ""

// flyPrivately takes items through the chain after an order, on flights that nobody can
// join. If the caller has to leave, the flights still release what they were granted.
func (c *Cache[K, V]) flyPrivately(ctx context.Context, call *call[K, V], mode wire.Mode, after int, items []*item[K, V]) {
	if len(items) == 0 {
		return
	}
	g := c.newGroup(ctx, call, mode, after)
	g.deadline.Include(ctx)
	g.members = len(items)
	for _, it := range items {
		it.flight = flight.Private[flightData[K, V]](it.id, mode != noGrant)
		g.add(it, *it.progress)
	}
	g.start()
	for _, it := range items {
		call.await(ctx, it.flight, nil)
	}
	c.flights.leave(items)
	for _, it := range items {
		it.takePrivate(call.whyLeft(ctx))
	}
}

// takePrivate gives an item what its flight had when the caller left.
func (it *item[K, V]) takePrivate(whyLeft error) {
	from := &it.flight.Data.item
	switch {
	case it.leftAt == flight.Landed, it.leftAt == flight.Release && !from.loaded:
		it.outcome = from.outcome
		it.granted = from.granted
		it.takeOriginal(from)
	case it.leftAt.PastLoad():
		it.failWriteBack(whyLeft)
		it.granted = true
		it.takeOriginal(from)
	default:
		it.fail(LoadFailed, whyLeft)
	}
}

func (it *item[K, V]) takeOriginal(from *item[K, V]) {
	it.value = from.value
	it.err = from.err
	it.answered = from.answered
	it.loaded = from.loaded
	it.verdict = Terminate
}
