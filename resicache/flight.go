package resicache

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// queued is when a flight begins that still waits its turn: after any caller.
const queued = math.MaxUint64

// flights are a cache's flights in this process. A key has several when callers
// could not join an older one.
type flights[K comparable, V any] struct {
	clock atomic.Uint64
	mu    sync.Mutex
	byID  map[string]*flight[K, V] // the newest
}

// flight is one attempt to answer a miss, for all its callers.
type flight[K comparable, V any] struct {
	item     item[K, V] // the crew's own, until landed is closed
	progress progress[K, V]
	crew     *crew[K, V]
	unleased bool
	landed   chan struct{}
	again    bool        // it landed with no answer: join anew, as its item now says
	filling  atomic.Bool // its answer is final, and only the fill or the release is left

	// Guarded by flights.mu.
	older *flight[K, V]
	began uint64
	grant string // that it last saw in the entry, its own or not
	over  bool
}

// crew is the goroutine that runs the flights that one call began.
type crew[K comparable, V any] struct {
	call    call[K, V]
	flights []*flight[K, V]
	token   string
	asked   chan struct{} // closed once its first acquire has returned
	ctx     context.Context
	cancel  context.CancelFunc
	waiting int // callers, counted once a key; guarded by flights.mu
}

// joinable is the join rule. Were a caller to join just any flight, this could
// happen: the flight reads the origin, a write commits and invalidates, the
// caller begins, joins, and gets the old value.
func (f *flight[K, V]) joinable(began uint64, it *item[K, V]) bool {
	return f.crew.waiting > 0 && f.unleased == it.unleased && (f.began > began || it.seen != "" && it.seen == f.grant)
}

// join finds or starts a flight for each item. The crew is that of the new ones.
func (c *Cache[K, V]) join(ctx context.Context, call *call[K, V], items []*item[K, V]) (joined []*flight[K, V], own *crew[K, V]) {
	all := &c.flights
	joined = make([]*flight[K, V], len(items))
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]*flight[K, V]{}
	}
	for i, it := range items {
		newest := all.byID[it.id]
		f := newest
		for f != nil && !f.joinable(call.began, it) {
			f = f.older
		}
		if f == nil {
			if own == nil {
				own = &crew[K, V]{call: *call, token: wire.NewToken(), asked: make(chan struct{})}
				own.ctx, own.cancel = context.WithCancel(context.WithoutCancel(ctx))
			}
			f = &flight[K, V]{item: *it, crew: own, unleased: it.unleased, landed: make(chan struct{}), older: newest, began: queued}
			f.item.progress, f.progress = &f.progress, progress[K, V]{flight: f, maxTTL: it.maxTTL}
			if !f.unleased {
				f.began = all.clock.Add(1)
			}
			if c.options.Disable&SingleFlight == 0 {
				all.byID[it.id] = f
			}
			own.flights = append(own.flights, f)
		}
		f.crew.waiting++
		joined[i] = f
	}
	return joined, own
}

// leave cancels a crew that nobody waits for any more.
func (c *Cache[K, V]) leave(joined []*flight[K, V]) {
	c.flights.mu.Lock()
	defer c.flights.mu.Unlock()
	for _, f := range joined {
		if f.crew.waiting--; f.crew.waiting == 0 {
			f.crew.cancel()
		}
	}
}

// land ends flights. Each removes only itself: its key may have a successor.
func (c *Cache[K, V]) land(landing []*flight[K, V]) {
	all := &c.flights
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range landing {
		f.over = true
		switch newest := all.byID[f.item.id]; {
		case newest == f && f.older == nil:
			delete(all.byID, f.item.id)
		case newest == f:
			all.byID[f.item.id] = f.older
		default:
			for newer := newest; newer != nil; newer = newer.older {
				if newer.older == f {
					newer.older = f.older
				}
			}
		}
		close(f.landed)
		if f.unleased {
			c.space.wakes.wake(f.item.id)
		}
	}
}

// sibling reports whether another flight of the same key passes a test. It needs flights.mu.
func (all *flights[K, V]) sibling(f *flight[K, V], test func(*flight[K, V]) bool) bool {
	for other := all.byID[f.item.id]; other != nil; other = other.older {
		if other != f && test(other) {
			return true
		}
	}
	return false
}
