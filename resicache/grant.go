package resicache

import (
	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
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
	asking := g.in(flight.Acquire)
	var filled []filledEntry[K, V]
	g.each(asking, g.acquireOf, func(f *keyFlight[K, V], reply link.Reply) {
		event := g.readAcquire(&f.Data.item, reply)
		if event.Kind == flight.Value {
			filled = append(filled, filledEntry[K, V]{f, found{reply: reply}})
		} else {
			g.step(f, event)
		}
	})
	if filled != nil {
		g.takeFilled(filled)
	}
	for _, f := range asking {
		if f.State() == flight.Waiting && g.cache.store.link.Now() >= g.giveUp {
			g.cache.counters.waitTimeouts.Add(1)
			g.step(f, flight.Event{Kind: flight.GiveUp})
		}
	}
	g.asked.Store(true)
}

func (g *group[K, V]) acquireOf(f *keyFlight[K, V]) wire.Call {
	it := &f.Data.item
	entrySize := int(g.cache.entrySize.Load())
	switch {
	case it.carries:
		return g.holder.AcquireCarrying(it.id, it.version, entrySize)
	case it.seen != "": // the reply is likely to be the value
		return g.holder.Acquire(it.id, it.version, entrySize)
	}
	return g.holder.Acquire(it.id, it.version, 0)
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
	if kind == wire.ReplyValue && g.mode == wire.Load {
		return flight.Event{Kind: flight.Value}
	}
	if kind == wire.ReplyValue { // no other mode replies so
		return flight.Event{Kind: flight.Busy}
	}
	it.seen = grant
	it.granted = kind == wire.ReplyGranted
	if it.carries {
		now := g.cache.store.link.Now()
		redisNow := reply.View.Clock(now)
		it.carried = g.cache.reader.Carry(reply.Text, redisNow)
		it.carriedEnd = now + it.carried.Left(redisNow)
	}
	return flight.Event{Kind: eventOf[kind], Grant: grant}
}

// filledEntry is an entry that someone else filled while a flight asked for its lease.
type filledEntry[K comparable, V any] struct {
	flight *keyFlight[K, V]
	found
}

// takeFilled judges such entries as a lookup would.
func (g *group[K, V]) takeFilled(filled []filledEntry[K, V]) {
	c := g.cache
	now := c.store.link.Now()
	for i := range filled {
		c.parse(&filled[i].found, now)
	}
	c.judgeLists(g.detached, len(filled),
		func(i int) ([]string, wire.TagList) { return filled[i].flight.Data.item.keyTags, filled[i].entry.Tags },
		func(i int, verdict tags.Verdict, err error) {
			f := &filled[i]
			f.tags = verdict
			g.step(f.flight, flight.Event{Kind: g.readFilled(&f.flight.Data.item, &f.found, err)})
		})
}

func (g *group[K, V]) readFilled(it *item[K, V], f *found, tagErr error) flight.Kind {
	if tagErr != nil {
		it.bypass(tagErr)
		return flight.NotSent
	}
	waited := it.seen != ""
	g.cache.takeEntry(it, f)
	switch {
	case it.answered:
		it.body = f.entry.Body
		it.listed = f.entry.Tags
		return flight.Value
	case it.unleased:
		return flight.Marked
	case waited && it.outcome.Miss == MissTag:
		// If tags change faster than loads end, instances would take the lease in turn, each in vain.
		return flight.Marked
	}
	g.cache.store.wakes.wake(it.id) // ask again at once, with the version to replace
	return flight.Busy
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
	g.allowOneLoad()
	g.renewal = work.RenewEvery(g.lease/3, func() {
		if int64(store.link.Now()) >= g.renewUntil.Load() {
			return
		}
		for _, h := range grants {
			store.link.Post(g.holder.Renew(h.id, h.grant))
		}
	})
}

// allowOneLoad has the grants renewed for one LoadTimeout from now.
func (g *group[K, V]) allowOneLoad() {
	g.renewUntil.Store(int64(g.cache.store.link.Now() + g.cache.options.LoadTimeout))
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
