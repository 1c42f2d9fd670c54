package resicache

import (
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/flight"
)

// flights puts a lock and a clock around a cache's [flight.Table].
type flights[K comparable, V any] struct {
	clock atomic.Uint64
	mu    sync.Mutex
	table flight.Table[flightData[K, V]]
}

// keyFlight is a flight with its driver's data.
type keyFlight[K comparable, V any] = flight.Flight[flightData[K, V]]

// flightData is what the driver keeps with a flight.
type flightData[K comparable, V any] struct {
	item     item[K, V] // only its group may touch it before the load has ended
	progress progress[K, V]
	group    *group[K, V]
	over     chan struct{}
}

func (all *flights[K, V]) latest() flight.Tick { return flight.Tick(all.clock.Load()) }
func (all *flights[K, V]) tick() flight.Tick   { return flight.Tick(all.clock.Add(1)) }

// join puts each item on a flight. If it has to start any, it returns their group, made by newGroup.
func (all *flights[K, V]) join(began flight.Tick, items []*item[K, V], newGroup func() *group[K, V]) (own *group[K, V]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, it := range items {
		caller := flight.Caller{Began: began, Seen: it.seen, Unleased: it.unleased}
		it.flight = all.table.Join(it.id, caller)
		if it.flight == nil {
			if own == nil {
				own = newGroup()
			}
			it.flight = all.table.Start(it.id, own.token, caller, all.tick())
			own.add(it, progress[K, V]{shared: true, maxTTL: it.maxTTL})
		}
		it.joinedLate = !it.flight.BeganAfter(began)
		it.flight.Data.group.members++
	}
	return own
}

// leave takes the items off their flights, and cancels a group that nobody waits for any more.
func (all *flights[K, V]) leave(items []*item[K, V]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, it := range items {
		it.leftAt = it.flight.State()
		it.flight.Leave()
		g := it.flight.Data.group
		g.members--
		if g.members == 0 {
			g.cancel()
		}
	}
}

func (all *flights[K, V]) step(f *keyFlight[K, V], e flight.Event) flight.Action {
	all.mu.Lock()
	defer all.mu.Unlock()
	if e.Kind == flight.Wake {
		e.Now = all.tick()
	}
	return all.table.Step(f, e)
}
