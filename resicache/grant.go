package resicache

import (
	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// each sends a call for each flight. A group waits for Redis's replies even when
// it is cancelled: a release that overtook its acquire would leave the lease behind.
func (g *group[K, V]) each(flights []*keyFlight[K, V], call func(*keyFlight[K, V]) wire.Call, reply func(*keyFlight[K, V], link.Reply)) {
	g.cache.store.link.Each(g.detached, len(flights),
		func(i int) wire.Call { return call(flights[i]) },
		func(i int, r link.Reply) { reply(flights[i], r) })
}

// acquire asks for the grants, before the origin is read.
func (g *group[K, V]) acquire() {
	g.each(g.in(flight.Acquire), g.acquireOf, func(f *keyFlight[K, V], reply link.Reply) {
		g.step(f, g.readAcquire(&f.Data.item, reply))
		if f.State() == flight.Waiting && g.cache.store.link.Now() >= g.giveUp {
			g.cache.counters.waitTimeouts.Add(1)
			g.step(f, flight.Event{Kind: flight.GiveUp})
		}
	})
	g.asked.Store(true)
}

func (g *group[K, V]) acquireOf(f *keyFlight[K, V]) wire.Call {
	it, weight := &f.Data.item, 0
	if it.seen != "" { // the reply is likely to be the value
		weight = int(g.cache.entrySize.Load())
	}
	return g.holder.Acquire(it.id, it.version, weight)
}

var eventOf = [...]flight.Kind{
	wire.ReplyGranted:    flight.Granted,
	wire.ReplyBusy:       flight.Busy,
	wire.ReplyBusyInVain: flight.BusyInVain,
	wire.ReplyMarked:     flight.Marked,
}

func (g *group[K, V]) readAcquire(it *item[K, V], reply link.Reply) flight.Event {
	if reply.Err != nil {
		it.bypass(reply.Err)
		if reply.Sent {
			return flight.Event{Kind: flight.Failed}
		}
		return flight.Event{Kind: flight.NotSent}
	}
	kind, grant := wire.ParseAcquire(reply.Text)
	it.seen = grant
	it.granted = kind == wire.ReplyGranted
	if kind != wire.ReplyValue {
		return flight.Event{Kind: eventOf[kind], Grant: grant}
	}

	c := g.cache
	if g.mode == wire.Load {
		e := c.reader.Parse(reply.Text, reply.View.Clock(c.store.link.Now()))
		c.takeEntry(it, &e, reply.View)
		if it.answered {
			it.body = e.Body
			return flight.Event{Kind: flight.Value}
		}
		c.store.wakes.wake(it.id) // ask again at once, with the version to replace
	}
	return flight.Event{Kind: flight.Busy}
}

// renewGrants keeps the grants of flights that are loading, until the load's time is up.
func (g *group[K, V]) renewGrants(loading []*keyFlight[K, V]) {
	type held struct {
		id    string
		grant wire.Grant
	}
	var grants []held
	for _, f := range loading {
		if grant, ok := f.Held(); ok {
			grants = append(grants, held{f.Data.item.id, grant})
		}
	}
	if grants == nil {
		return
	}
	store := g.cache.store
	limit := store.link.Now() + g.cache.options.LoadTimeout
	g.renewal = work.RenewEvery(g.lease/3, func() {
		if store.link.Now() >= limit {
			return
		}
		for _, h := range grants {
			store.link.Post(g.holder.Renew(h.id, h.grant))
		}
	})
}

// release waits for the replies, so that a caller's next read can load at once.
func (g *group[K, V]) release() {
	g.each(g.in(flight.Fenced, flight.Release), g.releaseOf, func(f *keyFlight[K, V], _ link.Reply) {
		g.step(f, flight.Event{Kind: flight.Done}) // if it failed, the lease runs out
	})
}

func (g *group[K, V]) releaseOf(f *keyFlight[K, V]) wire.Call {
	it := &f.Data.item
	return g.holder.Release(it.id, wire.Ending{Outdated: it.loaded, Backoff: g.cache.options.Early.Backoff, InVain: f.InVain()})
}
