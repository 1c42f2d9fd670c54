package resicache

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// group drives the flights that one call began, on one goroutine. They share
// their round trips and one call of the loader. What each does next is for package flight to say.
type group[K comparable, V any] struct {
	cache *Cache[K, V]
	call  call[K, V]
	mode  wire.Mode
	after int // the order at which its items enter the chain
	token string

	ctx      context.Context // ends when the last caller leaves
	cancel   context.CancelFunc
	detached context.Context // has the same values, and never ends
	members  int             // callers, counted once a key; guarded by flights.mu
	deadline work.Deadline
	asked    atomic.Bool // its first acquire has returned

	flights []*flight.Flight[flightData[K, V]] // that are not over
	ids     []string
	holder  wire.Holder
	lease   time.Duration
	renewal *work.Renewal
	load    *load[K, V] // while the loader runs
	giveUp  time.Duration
	woken   chan struct{} // nil before its first wait

	renewUntil atomic.Int64 // on the link's clock

	// Room for a group of one, which spares a Get two allocations.
	oneFlight [1]*flight.Flight[flightData[K, V]]
	oneID     [1]string
}

// leasePerKey lengthens a large batch's leases by the time that it takes to go through them.
const leasePerKey = 100 * time.Microsecond

func (c *Cache[K, V]) newGroup(ctx context.Context, common *call[K, V], mode wire.Mode, after int) *group[K, V] {
	g := &group[K, V]{cache: c, mode: mode, after: after, token: wire.NewToken()}
	g.call = call[K, V]{op: common.op, load: common.load, loadAll: common.loadAll}
	g.detached = context.WithoutCancel(ctx)
	if mode == wire.Load { // shared flights go on without the caller that began them
		ctx = g.detached
	}
	g.ctx, g.cancel = context.WithCancel(ctx)
	g.flights = g.oneFlight[:0]
	g.ids = g.oneID[:0]
	return g
}

// add takes on an item's new flight, which gets a copy of the item: the caller may leave at any time.
func (g *group[K, V]) add(it *item[K, V], start progress[K, V]) {
	data := &it.flight.Data
	*data = flightData[K, V]{item: *it, progress: start, group: g, over: make(chan struct{})}
	data.item.progress = &data.progress
	g.flights = append(g.flights, it.flight)
	g.ids = append(g.ids, it.id)
}

func (g *group[K, V]) start() {
	store := g.cache.store
	g.lease = store.options.LeaseTTL + time.Duration(len(g.flights))*leasePerKey
	g.holder = wire.NewHolder(g.token, g.mode, g.lease)
	g.giveUp = store.link.Now() + g.cache.options.MaxWait
	if !store.pool.Go(g.drive) {
		g.abort(ErrClosed)
	}
}

// drive runs until every flight is over. If a user's code hangs or crashes,
// this goroutine is left to it, and another drives on.
func (g *group[K, V]) drive() {
	for g.advanceSafely() && g.load != nil {
		if !g.cache.store.pool.Run(g.load.scope, g.load.run, g.driveWithoutLoader) {
			return
		}
	}
}

// advanceSafely reports false if a user's handler, codec or observer has crashed.
func (g *group[K, V]) advanceSafely() (ok bool) {
	pool := g.cache.store.pool
	pool.Guard(g.advance, func(crash error) {
		ok = crash == nil
		if !ok {
			g.abort(crash)
			pool.Go(g.drive)
		}
	})
	return ok
}

func (g *group[K, V]) driveWithoutLoader(cause error) {
	g.load.abandon(cause)
	g.drive()
}

// advance returns when the loader is to run, or every flight is over. It loads what it
// can before it waits for anything: so two batches that each hold a lease that the other wants both go on.
func (g *group[K, V]) advance() {
	for len(g.flights) > 0 {
		switch {
		case g.load != nil:
			g.loadOrFill(g.endLoad())
		case g.has(flight.Acquire):
			g.acquire()
		case g.has(flight.Fenced, flight.Release):
			g.release()
		case g.has(flight.Load):
			g.loadOrFill(g.beginLoad())
		default:
			g.sleep()
		}
		if g.load != nil {
			return
		}
		g.tellCallers()
	}
	if g.woken != nil {
		g.cache.store.wakes.unwatch(g.ids, g.woken)
	}
}

func (g *group[K, V]) loadOrFill(unloaded []*item[K, V]) {
	if len(unloaded) > 0 {
		g.load = g.newLoad(unloaded)
	} else {
		g.fill()
	}
}

// step reports an event to a flight, and does what that calls for at once.
func (g *group[K, V]) step(f *keyFlight[K, V], e flight.Event) {
	if g.cache.flights.step(f, e) == flight.GiveBack {
		g.cache.store.link.Post(g.releaseOf(f))
	}
}

// tellCallers wakes those who wait for the flights that are over.
func (g *group[K, V]) tellCallers() {
	for _, f := range g.flights {
		if !f.State().Over() {
			continue
		}
		close(f.Data.over)
		if !f.Leased() {
			g.cache.store.wakes.wake(f.Data.item.id) // for a flight that is queued behind it
		}
	}
	g.flights = slices.DeleteFunc(g.flights, func(f *keyFlight[K, V]) bool { return f.State().Over() })
}

// abort fails every flight. Those that hold a grant are left to release it.
func (g *group[K, V]) abort(err error) {
	g.renewal.Stop()
	g.load = nil
	for _, f := range g.flights {
		if !f.State().Over() {
			f.Data.item.fail(LoadFailed, err)
			g.step(f, flight.Event{Kind: flight.Abort})
		}
	}
	g.tellCallers()
}

func (g *group[K, V]) has(states ...flight.State) bool {
	return slices.ContainsFunc(g.flights, func(f *keyFlight[K, V]) bool { return slices.Contains(states, f.State()) })
}

// in returns the flights in these states. Only their group changes a state, so it reads them with no lock.
func (g *group[K, V]) in(states ...flight.State) []*keyFlight[K, V] {
	return only(g.flights, func(f *keyFlight[K, V]) bool { return slices.Contains(states, f.State()) })
}
