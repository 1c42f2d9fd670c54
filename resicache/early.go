package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// age flags a hit that is due or stale at Redis's time now. It returns how long
// a copy may be served without another look at the entry.
func (c *Cache[K, V]) age(it *item[K, V], e entry, now time.Duration) (keepFor time.Duration) {
	early, left := &c.options.Early, e.expires-now
	if early.Mode == EarlyOff || e.absent || early.Mode == EarlyAsync && left <= early.Grace {
		return left
	}
	untilDue := left - time.Duration(early.Threshold*float64(e.ttl))
	it.outcome.Stale = early.Mode == EarlyLogical && left <= 0
	it.outcome.Due = untilDue <= 0 && (early.Mode == EarlyAsync || e.deadline <= now) // else someone is at it, or backing off
	return untilDue
}

// expireEarly acts on the hits that are due. Misses pass.
func (c *Cache[K, V]) expireEarly(ctx context.Context, common *call[K, V], items []*item[K, V]) {
	tasks := &c.space.tasks
	due := only(items, func(it *item[K, V]) bool {
		if it.outcome.Due {
			it.verdict = Terminate
		}
		return it.outcome.Due && tasks.claim(it.id)
	})
	if len(due) == 0 {
		return
	}
	unclaim := func() {
		for _, it := range due {
			tasks.unclaim(it.id)
		}
	}
	if c.options.Early.Mode == EarlySync {
		defer unclaim()
		if c.space.work.enter() {
			defer c.space.work.leave()
			_ = c.reload(ctx, common, due) // the outcome has it, and the caller keeps the current value
		}
		return
	}

	// The task gets items of its own, without the values that the caller is about to have.
	own := make([]*item[K, V], len(due))
	for i, it := range due {
		own[i] = (&item[K, V]{key: it.key, id: it.id, version: it.version}).inChain()
		own[i].maxTTL = it.maxTTL
	}
	due = own
	ctx = context.WithValue(context.WithoutCancel(ctx), frameKey{}, nil) // no loader waits for the task
	call := &call[K, V]{op: OpReload, load: common.load, loadAll: common.loadAll, patience: ctx, stop: c.space.aborting.Done()}
	scheduled := c.space.schedule(func() {
		defer unclaim()
		switch {
		case isClosed(call.stop):
			c.counters.tasksDropped.Add(1)
		case c.options.Early.Mode == EarlyAsync:
			c.shorten(ctx, own)
		default:
			_ = c.space.observe(ctx, OpReload, len(own), func(ctx context.Context) error { return c.reload(ctx, call, own) })
		}
	})
	if !scheduled {
		unclaim()
		c.counters.tasksDropped.Add(1)
	}
}

// reload loads the items that no other instance is reloading, and returns the last failure.
func (c *Cache[K, V]) reload(ctx context.Context, call *call[K, V], items []*item[K, V]) (failure error) {
	l := c.acquire(call, items, wire.NewToken(), modeRefresh)
	won := only(items, func(it *item[K, V]) bool { return it.grant != "" })
	for _, it := range won {
		it.verdict = Continue
	}
	c.hold(ctx, call, OrderEarlyExpiration, won, l)
	for _, it := range won {
		if it.verdict = Terminate; it.loaded {
			c.counters.reloads.Add(1)
		} else {
			c.counters.reloadsFailed.Add(1)
			failure = it.err
		}
	}
	return failure
}

// shorten presents the version that the hit saw: by now the entry may hold a newer value.
func (c *Cache[K, V]) shorten(ctx context.Context, items []*item[K, V]) {
	grace := formatMillis(c.options.Early.Grace)
	c.space.link.Each(ctx, len(items),
		func(i int) wire.Call {
			return wire.Call{Script: lua.Shorten, Key: items[i].id, Args: []string{items[i].version, grace}}
		},
		func(_ int, reply link.Reply) {
			if reply.Text == replyDone {
				c.counters.shortened.Add(1)
			}
		})
}
