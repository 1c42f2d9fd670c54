package resicache

import (
	"context"
	"errors"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

var (
	errNoLoader = errs.Invalid("load: it is nil")
	errBacklog  = errors.New("resicache: the key's invalidation failed and is being retried")
)

// read answers each item, from the local tier, from Redis or through the chain.
func (c *Cache[K, V]) read(ctx context.Context, call call[K, V], items []item[K, V]) {
	if observers := c.store.observers; observers != nil {
		chain := c.chainOf(call.op, len(items))
		var tokens tokens
		ctx, tokens = observers.chainStart(ctx, chain)
		defer func() { observers.chainEnd(tokens, chain, outcomesOf(items), firstFailure(items)) }()
	}
	served := 0
	if c.local != nil {
		served = c.local.serve(items)
	}
	if served < len(items) {
		call.began = c.flights.latest()
		var room [1]int // spares a Get an allocation
		c.lookUp(ctx, items, c.prepare(ctx, &call, items, room[:0]))
		if call.op == OpPeek {
			reportMisses(items)
		} else {
			c.enterChain(ctx, call, items)
		}
	}
	for i := range items {
		c.counters.count(&items[i].outcome)
	}
}

// prepare gives the unanswered items their ids and tags, and appends the indexes of those to look up.
func (c *Cache[K, V]) prepare(ctx context.Context, call *call[K, V], items []item[K, V], wanted []int) []int {
	refusal := c.refusal(ctx, call)
	wanted = slices.Grow(wanted, len(items))
	for i := range items {
		it := &items[i]
		if it.answered {
			continue
		}
		it.err = refusal
		if it.err == nil {
			it.err = c.identify(it)
		}
		if it.err != nil {
			continue
		}
		if c.local != nil {
			it.counters = c.local.snapshot(it.id) // before the backlog is checked: see write.Writer.postpone
		}
		if c.store.writer.EntryIsOwed(c.keyOf(it.id)) {
			it.outcome.Miss = MissBypassed
			it.bypass(errBacklog)
		} else {
			wanted = append(wanted, i)
		}
	}
	return wanted
}

// refusal returns why a read cannot go past the local tier, or nil.
func (c *Cache[K, V]) refusal(ctx context.Context, call *call[K, V]) error {
	switch {
	case c.store.closed():
		return ErrClosed
	case call.op != OpPeek && call.load == nil && call.loadAll == nil:
		return errNoLoader
	}
	return ctx.Err()
}

func (it *item[K, V]) missed() bool { return !it.answered && it.err == nil }

// reportMisses ends a Peek, which starts nothing.
func reportMisses[K comparable, V any](items []item[K, V]) {
	for i := range items {
		it := &items[i]
		it.outcome.Due = false
		if it.missed() {
			it.err = ErrMiss
		}
	}
}

// enterChain sends the misses and the hits that are due through the chain. Only these are moved to the heap.
func (c *Cache[K, V]) enterChain(ctx context.Context, common call[K, V], items []item[K, V]) {
	enters := func(it *item[K, V]) bool { return it.missed() || it.outcome.Due }
	var chained []*item[K, V]
	for i := range items {
		if enters(&items[i]) {
			chained = append(chained, items[i].inChain())
		}
	}
	if chained == nil {
		return
	}
	loader := work.ScopeOf(ctx)
	loader.Pause()
	defer loader.Resume()

	call := common
	call.closed = c.store.closing.Done()
	c.runChain(ctx, &call, 0, OrderLoad, chained)
	c.loadUncached(ctx, &call, only(chained, (*item[K, V]).needsLoad))
	for i := range items {
		if enters(&items[i]) {
			items[i] = *chained[0]
			chained = chained[1:]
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
