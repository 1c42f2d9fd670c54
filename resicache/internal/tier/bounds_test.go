package tier

import (
	"fmt"
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestABoundOnBytesAlsoBoundsTheNumberOfCopies(t *testing.T) {
	for bytes, share := range map[int64]uint32{1000: 100, 1001: 101, 1009: 101} {
		options := bounds[string](Config[string]{MaxEntries: 10, MaxBytes: bytes})
		expect.Same(t, "the bound", options.MaximumWeight, uint64(bytes))
		expect.Same(t, "a small copy and a large", []uint32{options.Weigher("", &heldCopy[string]{size: 1}), options.Weigher("", &heldCopy[string]{size: 500})}, []uint32{share, 500})
	}
	_, copies := listed(t)
	copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), KeySize: 3, Body: "12345"})
	held, _ := copies.held.GetEntryQuietly("k")
	expect.Same(t, "the size of a copy", held.Value.size, 8)
}

func TestThereAreSixteenCountersForEachCopyRoundedUpToAPowerOfTwo(t *testing.T) {
	all := &allCounters{byCache: map[wire.Hash]*counters{}}
	c := all.acquire(1)
	for _, step := range [][2]int{{1, 1 << 10}, {64, 1 << 10}, {65, 1 << 11}, {256, 1 << 12}, {1 << 30, 1 << 22}} {
		before := c.byKey.Load()
		all.grow(c, step[0])
		expect.Same(t, fmt.Sprint("the counters of ", step[0]), len(*c.byKey.Load()), step[1])
		expect.Same(t, "they were copied only to grow", c.byKey.Load() != before, len(*before) < step[1])
	}
}

func TestEveryCounterIsSomeKeys(t *testing.T) {
	c := (&allCounters{byCache: map[wire.Hash]*counters{}}).acquire(1)
	for n := range minCounters {
		expect.Same(t, "the keys of a counter", c.of(wire.Hash(2*n+1)).Add(1), 1)
	}
}

func TestAChangeIsCountedBehindOneOfACacheThatHasNoCopies(t *testing.T) {
	r, copies := listed(t)
	keep(copies, "k")
	r.Forget(append(keysOf("other", "k"), keysOf("c", "k")...))
	expect.Same(t, "served", served(copies, "k"), false)
}
