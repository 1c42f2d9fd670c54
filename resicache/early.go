package resicache

import (
	"context"

	"github.com/resicache/resicache-go/resicache/internal/early"
	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

func (e *Early) policy() early.Policy {
	switch e.Mode {
	case EarlySync:
		return early.Policy{Threshold: e.Threshold}
	case EarlyAsync:
		return early.Policy{Threshold: e.Threshold, Grace: e.Grace}
	case EarlyLogical:
		return early.Policy{Threshold: e.Threshold, StaleFor: e.StaleFor}
	}
	return early.Policy{}
}

// expireEarly acts on the hits that are due. Misses pass.
func (c *Cache[K, V]) expireEarly(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	var due []*item[K, V]
	for _, it := range items {
		if !it.outcome.Due {
			continue
		}
		it.verdict = Terminate
		if c.store.claims.Claim(it.id) {
			due = append(due, it)
		}
	}
	switch {
	case due == nil:
	case c.options.Early.Mode == EarlySync:
		defer c.releaseClaims(due)
		_ = c.reload(ctx, call, due) // the outcome has it, and the caller keeps the current value
	default:
		c.queueTask(ctx, call, due)
	}
}

func (c *Cache[K, V]) releaseClaims(items []*item[K, V]) {
	for _, it := range items {
		c.store.claims.Release(it.id)
	}
}

// queueTask gives the task items of its own, without the values that the caller is about to have.
func (c *Cache[K, V]) queueTask(ctx context.Context, common *call[K, V], due []*item[K, V]) {
	items := make([]*item[K, V], len(due))
	for i, it := range due {
		items[i] = (&item[K, V]{key: it.key, id: it.id, version: it.version, keyTags: it.keyTags}).inChain()
		items[i].maxTTL = it.maxTTL
	}
	ctx = work.OutsideScope(context.WithoutCancel(ctx))
	call := &call[K, V]{op: OpReload, load: common.load, loadAll: common.loadAll, closed: c.store.aborting.Done()}
	queued := c.store.tasks.Add(func() {
		defer c.releaseClaims(items)
		switch {
		case call.whyLeft(ctx) != nil:
			c.counters.tasksDropped.Add(1)
		case c.options.Early.Mode == EarlyAsync:
			c.shorten(ctx, items)
		default:
			_ = c.store.observe(ctx, c.chainOf(OpReload, len(items)), func(ctx context.Context) error { return c.reload(ctx, call, items) })
		}
	})
	if !queued {
		c.releaseClaims(items)
		c.counters.tasksDropped.Add(1)
	}
}

// reload loads the items that no other instance is reloading, and returns the last failure.
func (c *Cache[K, V]) reload(ctx context.Context, call *call[K, V], items []*item[K, V]) (failure error) {
	for _, it := range items {
		it.verdict = Continue
	}
	c.flyPrivately(ctx, call, wire.Refresh, OrderEarlyExpiration, items)
	for _, it := range items {
		switch {
		case it.loaded:
			c.counters.reloads.Add(1)
		case it.granted || it.leftAt != flight.Landed:
			c.counters.reloadsFailed.Add(1)
			failure = it.err
		}
	}
	return failure
}

// shorten presents the version that the hit saw: by now the entry may hold a newer value.
func (c *Cache[K, V]) shorten(ctx context.Context, items []*item[K, V]) {
	c.store.link.Each(ctx, len(items),
		func(i int) wire.Call { return wire.Shorten(items[i].id, items[i].version, c.early.Grace) },
		func(_ int, reply link.Reply) {
			if wire.Done(reply.Text) {
				c.counters.shortened.Add(1)
			}
		})
}
