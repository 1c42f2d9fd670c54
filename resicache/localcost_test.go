package resicache_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

const mebibyte = 1 << 20

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only moves what pools hold aside
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The tests of memory are not parallel, since the heap is the whole process's.
func TestEmptyTiersTakeLittleMemory(t *testing.T) {
	bubble(t, func(w *world, _ *miniredis.Miniredis) {
		store := w.store(storeOptions{})
		before := liveHeap()
		var caches []*instance
		for n := range 500 {
			caches = append(caches, store.cache(options{Name: fmt.Sprint("c", n), LocalEntries: 10_000}))
		}
		grown := liveHeap() - before
		runtime.KeepAlive(caches)
		check(w, grown < 16*mebibyte, "500 empty caches take %d MiB", grown/mebibyte)
	})
}

func TestDroppedTiersGiveBackTheirMemory(t *testing.T) {
	bubble(t, func(w *world, _ *miniredis.Miniredis) {
		store := w.store(storeOptions{})
		before := liveHeap()
		for n := range 2000 {
			store.cache(options{Name: fmt.Sprint("c", n), LocalEntries: 1000})
		}
		// Cleanups run some time after a collection, outside the bubble and its clock.
		const allowed = 4 * mebibyte
		kept := liveHeap() - before
		for collections := 1; kept >= allowed && collections < 100; collections++ {
			kept = liveHeap() - before
		}
		check(w, kept < allowed, "2,000 dropped caches keep %d MiB", kept/mebibyte)
	})
}

func BenchmarkLocalHit(b *testing.B) {
	type row struct {
		Name    string
		Numbers [16]int64
	}
	type lists struct{ Names []string }
	b.Run("string", func(b *testing.B) { benchmarkLocalHit(b, "k", "v") })
	b.Run("flat", func(b *testing.B) { benchmarkLocalHit(b, 7, row{Name: "v"}) })
	b.Run("cloned", func(b *testing.B) { benchmarkLocalHit(b, 7, lists{Names: []string{"v"}}) })
}

func benchmarkLocalHit[K comparable, V any](b *testing.B, key K, value V) {
	mini := miniredis.RunT(b)
	client := redis.NewClient(&redis.Options{Addr: mini.Addr()})
	defer client.Close()
	store, err := resicache.NewStore(client, storeOptions{Timeout: patience, LeaseTTL: 3 * patience, MarkTTL: 3 * patience})
	ok(b, err)
	defer store.Close()
	c, err := resicache.New(store, resicache.Options[K, V]{Name: "c", LocalEntries: 1000})
	ok(b, err)

	ctx := b.Context()
	load := func(context.Context, K) (V, error) { return value, nil }
	eventually(b, "the tier serves the key", func() bool {
		_, outcome, _ := c.Fetch(ctx, key, load)
		return outcome.Local
	})
	b.ReportAllocs()
	for b.Loop() {
		_, _ = c.Get(ctx, key, load)
	}
}
