package resicache_test

import (
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/resicache"
)

// It is not parallel, and in a bubble: AllocsPerRun counts every goroutine's, and no heartbeat may come between.
func TestFlatLocalHitWithNoObserverAllocatesNothing(t *testing.T) {
	bubble(t, func(w *world, _ *miniredis.Miniredis) {
		allocations := func(o storeOptions) float64 {
			c, load := w.store(o).cache(tiered), w.load
			c.holds("k", "v")
			return testing.AllocsPerRun(1000, func() { _, _ = c.Get(w.ctx, "k", load) })
		}
		equal(w, allocations(storeOptions{}), 0)
		check(w, allocations(storeOptions{Observers: new(recorder).only()}) > 0, "the count misses an observer's allocations")
	})
}

func TestLocalHitWithAnIntegerKeyAllocatesNothing(t *testing.T) {
	bubble(t, func(w *world, _ *miniredis.Miniredis) {
		c := newCache(w.store(storeOptions{}), resicache.Options[int64, string]{LocalEntries: 10})
		load := giving[int64]("v")
		awaitLocal(w, c, 1<<40, load)
		equal(w, testing.AllocsPerRun(1000, func() { _, _ = c.Get(w.ctx, 1<<40, load) }), 0)
	})
}
