package tier

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func keep(c *Copies[string, string], key string) {
	c.Keep(key, Found[string]{Snapshot: c.Snapshot(key), Expires: time.Hour, Value: "v"})
}

func served(c *Copies[string, string], key string) bool {
	return c.Serve(key, c.roster.Now(), new(string)) == wire.Value
}

func TestGrowingCountersKeepEachCopyValidOrVoid(t *testing.T) {
	r, copies := listed(t)
	const few, many = 20, 5000
	for n := range few {
		changed, unchanged := fmt.Sprint("changed", n), fmt.Sprint("unchanged", n)
		keep(copies, changed)
		r.Forget(keysOf("c", changed, unchanged))
	}
	for n := range few {
		keep(copies, fmt.Sprint("unchanged", n))
	}

	for n := range many {
		keep(copies, fmt.Sprint(n))
	}
	if size := len(*copies.counters.byKey.Load()); size < many*countersPerCopy {
		t.Fatalf("%d counters for %d copies", size, many)
	}
	for n := range few {
		unchanged := fmt.Sprint("unchanged", n)
		if served(copies, fmt.Sprint("changed", n)) || !served(copies, unchanged) {
			t.Fatalf("the growth changed a copy of pair %d", n)
		}
		r.Forget(keysOf("c", unchanged))
		if served(copies, unchanged) {
			t.Fatal("a change after the growth missed a copy from before it")
		}
	}
}

func TestCountersLastAsLongAsAnyCacheOfTheirName(t *testing.T) {
	r, copies := listed(t)
	newCopies(t, r, "c")
	tagged(r)
	cleanedUp := func() bool {
		r.counters.mu.Lock()
		defer r.counters.mu.Unlock()
		return len(r.counters.byCache) <= 1 && copies.counters.users <= 1
	}
	for began := time.Now(); !cleanedUp(); runtime.GC() {
		if time.Since(began) > time.Minute {
			t.Fatal("the counters of dropped caches stay")
		}
	}

	keep(copies, "k")
	r.Forget(keysOf("c", "k"))
	if served(copies, "k") {
		t.Fatal("a cache lost its counters when another of its name was dropped")
	}
}

func TestNothingBringsAVoidCopyBack(t *testing.T) {
	for seed := range uint64(20) {
		dice := rand.New(rand.NewPCG(seed, 0))
		r, first := listed(t)
		caches := []*Copies[string, string]{first} // all of one name
		kept := map[[2]int]bool{}                  // by cache and key, since the last change of that key
		for step := range 60 {
			cache, key := dice.IntN(len(caches)), dice.IntN(3)
			switch dice.IntN(8) {
			case 0:
				caches = append(caches, newCopies(t, r, "c"))
			case 1:
				r.counters.grow(first.counters, 10*step)
			case 2:
				r.Forget(keysOf("c", ""))
				clear(kept)
			case 3, 4:
				r.Forget(keysOf("c", fmt.Sprint(key)))
				maps.DeleteFunc(kept, func(at [2]int, _ bool) bool { return at[1] == key })
			default:
				keep(caches[cache], fmt.Sprint(key))
				kept[[2]int{cache, key}] = true
			}
			// Serving drops a void copy, so only one is looked at.
			cache, key = dice.IntN(len(caches)), dice.IntN(3)
			expect.Same(t, fmt.Sprintf("seed %d, step %d: served", seed, step), served(caches[cache], fmt.Sprint(key)), kept[[2]int{cache, key}])
		}
	}
}
