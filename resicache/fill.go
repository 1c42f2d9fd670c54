package resicache

import (
	"cmp"
	"errors"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// fill ends the state Load: it runs the handlers that follow the load, and stores what they let through.
func (g *group[K, V]) fill() {
	defer g.renewal.Stop()
	loaded := g.in(flight.Load)
	items := itemsOf(loaded)
	g.cache.runChain(g.ctx, &g.call, OrderLoad, OrderStore, items)

	if storing := only(items, (*item[K, V]).continues); len(storing) > 0 {
		_, turn := g.cache.startTurn(g.ctx, &g.call, "store", OrderStore, storing)
		defer turn.end()
	}
	for _, f := range loaded {
		g.step(f, flight.Event{Kind: g.endChain(&f.Data.item)})
	}
	g.each(g.in(flight.Fill), g.fillOf, func(f *keyFlight[K, V], reply link.Reply) {
		g.step(f, flight.Event{Kind: g.readFill(&f.Data.item, reply)})
	})
}

// endChain tells whether the chain has left an answer to store.
func (g *group[K, V]) endChain(it *item[K, V]) flight.Kind {
	if !it.continues() {
		return flight.NothingToStore
	}
	it.verdict = Terminate
	switch {
	case !it.granted || it.maxTTL < 0:
		return flight.NothingToStore
	case errors.Is(it.unlisted, ErrFenced):
		it.outcome.Fenced = true
		g.cache.counters.fencedFills.Add(1)
		return flight.NothingToStore
	case it.unlisted != nil:
		it.failWriteBack(it.unlisted)
		return flight.NothingToStore
	case it.unstorable != nil:
		it.failWriteBack(it.unstorable)
		return flight.NothingToStore
	}
	return flight.LoaderReturns
}

func (g *group[K, V]) fillOf(f *keyFlight[K, V]) wire.Call {
	it := &f.Data.item
	longest := cmp.Or(it.maxTTL, 2*MaxTTL)
	section := wire.Section{Kind: kindOf(it.err), Tagged: g.cache.tagged(), Tags: it.listed, Body: it.body}
	filling := wire.Filling{Section: section, Fresh: min(it.ttl, longest)}
	if it.carries && g.cache.store.link.Now() < it.carriedEnd { // or else it would take this answer with it
		filling.Carried = it.carried
	}
	filling.Kept = filling.Fresh
	if filling.Kind == wire.Value {
		filling.Kept = min(filling.Fresh+g.cache.early.StaleFor, longest)
	}
	g.cache.noteSize(it.body.EntrySize())
	grant, _ := f.Held()
	return wire.Fill(it.id, grant, filling)
}

// readFill counts a refusal as the fence at work: the load may have read the origin before a write that has since returned.
func (g *group[K, V]) readFill(it *item[K, V], reply link.Reply) flight.Kind {
	switch {
	case reply.Err != nil:
		it.failWriteBack(reply.Err)
		return flight.Failed
	case wire.Done(reply.Text):
		it.outcome.Stored = true
		return flight.Done
	}
	it.outcome.Fenced = true
	g.cache.counters.fencedFills.Add(1)
	return flight.FillFenced
}

func itemsOf[K comparable, V any](flights []*keyFlight[K, V]) []*item[K, V] {
	items := make([]*item[K, V], len(flights))
	for i, f := range flights {
		items[i] = &f.Data.item
	}
	return items
}
