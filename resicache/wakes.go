package resicache

import (
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A waiter is woken when its key changes. It also polls, for a lease that runs
// out or a wake-up that is lost, and faster when nothing can wake it.
const slowPoll, fastPoll = 200 * time.Millisecond, 20 * time.Millisecond

// sleep waits until any of the group's flights may be able to go on, and wakes them all.
func (g *group[K, V]) sleep() {
	if g.woken == nil {
		// It does not sleep this time: a wake-up since it last asked would be lost.
		g.woken = g.cache.store.wakes.watch(g.ids)
	} else {
		select {
		case <-g.woken:
		case <-time.After(g.pollInterval()):
		case <-g.ctx.Done():
		}
	}
	for _, f := range g.flights {
		g.step(f, flight.Event{Kind: flight.Wake})
	}
}

func (g *group[K, V]) pollInterval() time.Duration {
	store := g.cache.store
	interval := slowPoll
	if store.link.Listening(wire.WakeChannel) != nil {
		interval = fastPoll
	}
	if left := g.giveUp - store.link.Now(); left > 0 {
		return min(interval, left)
	}
	return interval
}

// wakes tells sleeping groups that one of their keys has changed.
type wakes struct {
	mu   sync.Mutex
	byID map[string][]chan struct{}
}

// watch returns a channel that is signalled until unwatch.
func (w *wakes) watch(ids []string) chan struct{} {
	woken := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[string][]chan struct{}{}
	}
	for _, id := range ids {
		w.byID[id] = append(w.byID[id], woken)
	}
	return woken
}

func (w *wakes) unwatch(ids []string, woken chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		w.byID[id] = slices.DeleteFunc(w.byID[id], func(other chan struct{}) bool { return other == woken })
		if len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *wakes) wake(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, woken := range w.byID[id] {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}
