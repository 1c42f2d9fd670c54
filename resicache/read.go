package resicache

import (
	"context"
	"errors"
)

var (
	errNoLoader = invalid("load: it is nil")
	errBacklog  = errors.New("resicache: the key's invalidation failed and is being retried")
)

// read answers each item, from the local tier, from Redis or through the chain.
func (c *Cache[K, V]) read(ctx context.Context, call call[K, V], items []item[K, V]) {
	if observers := c.space.observers; observers != nil {
		chain := Chain{Cache: c.options.Name, Op: call.op, Keys: len(items)}
		var scopes scopes
		ctx, scopes = observers.chainStart(ctx, chain)
		defer func() { observers.chainEnd(scopes, chain, outcomesOf(items), firstFailure(items)) }()
	}
	open := len(items)
	if c.local != nil {
		open -= c.local.serve(items)
	}
	if open > 0 {
		c.readRemote(ctx, call, items)
	}
	for i := range items {
		c.counters.count(&items[i].outcome)
	}
}

func (c *Cache[K, V]) readRemote(ctx context.Context, common call[K, V], items []item[K, V]) {
	refusal := ctx.Err()
	if c.space.closed() {
		refusal = ErrClosed
	} else if common.op != OpPeek && common.load == nil && common.loadAll == nil {
		refusal = errNoLoader
	}
	began := c.flights.clock.Load()
	wanted := make([]int, 0, len(items)) // indexes of the items to look up
	for i := range items {
		it := &items[i]
		if it.answered {
			continue
		}
		it.err = refusal
		if it.err == nil && it.id == "" {
			it.id, it.err = c.encodeKey(it.key)
		}
		if it.err != nil {
			continue
		}
		if c.local != nil {
			it.counters = c.local.snapshot(it.id) // before the backlog is checked: see postpone
		}
		if c.space.backlog.owes(it.id, changeEntry) {
			it.outcome.Miss = MissBypassed
			it.bypass(errBacklog)
		} else {
			wanted = append(wanted, i)
		}
	}
	c.lookup(ctx, items, wanted)

	// Only what goes on to the chain is moved to the heap.
	var chained []*item[K, V]
	wanted = wanted[:0]
	for i := range items {
		switch it := &items[i]; {
		case common.op == OpPeek:
			if it.outcome.Due = false; !it.answered && it.err == nil {
				it.err = ErrMiss
			}
		case it.outcome.Due, !it.answered && it.err == nil:
			chained, wanted = append(chained, it.inChain()), append(wanted, i)
		}
	}
	if chained != nil {
		call := common
		call.began, call.patience, call.stop = began, ctx, c.space.closing.Done()
		defer frameOf(ctx).yield()()
		c.resume(ctx, &call, 0, chained)
		for n, i := range wanted {
			items[i] = *chained[n]
		}
	}
}

func firstFailure[K comparable, V any](items []item[K, V]) error {
	for i := range items {
		if err := items[i].err; err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func outcomesOf[K comparable, V any](items []item[K, V]) []Outcome {
	outcomes := make([]Outcome, len(items))
	for i := range items {
		outcomes[i] = items[i].outcome
	}
	return outcomes
}
