package resicache_test

import (
	"context"
	"math/big"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

type fork struct {
	Left, Right *fork
	Tags        []string
}

// forks returns a chain of nodes that each point twice at the next.
func forks(nodes int) (first *fork) {
	for range nodes {
		first = &fork{first, first, []string{"original"}}
	}
	return first
}

// refusedCheaply counts the allocations of the whole process, so its tests are not parallel.
func refusedCheaply[V any](t *testing.T, name string, c codec.Codec[V], value V) {
	t.Run(name, func(t *testing.T) {
		bubble(t, func(w *world, _ *miniredis.Miniredis) {
			const limit = 64 << 10
			cache := newCache(w.store(storeOptions{}), resicache.Options[string, V]{Codec: c, MaxValueBytes: limit})
			synctest.Wait() // the store's first probe allocates too
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := cache.Set(w.ctx, "k", value)
			runtime.ReadMemStats(&after)
			is(w, err, resicache.ErrTooLarge)
			between(w, after.TotalAlloc-before.TotalAlloc, 0, 64*limit)

			_, o, err := cache.Fetch(w.ctx, "k", giving[string](value))
			ok(w, err)
			is(w, o.Err, resicache.ErrTooLarge)
		})
	})
}

func TestValueWithSharedPartsIsRefusedAtTheLimit(t *testing.T) {
	const nodes, width = 27, 1000
	refusedCheaply(t, "pointers", nil, forks(nodes))
	refusedCheaply(t, "json", codec.JSON[*fork](), forks(nodes))
	refusedCheaply[any](t, "one of", codec.OneOf[any](&fork{}), forks(nodes))
	refusedCheaply(t, "slices", nil, slices.Repeat([][][]int{slices.Repeat([][]int{make([]int, width)}, width)}, width))
	refusedCheaply(t, "strings", nil, slices.Repeat([]string{strings.Repeat("s", width*10)}, width*10))
	refusedCheaply(t, "marshalers", nil, slices.Repeat([]*big.Rat{new(big.Rat).SetInt(new(big.Int).Lsh(big.NewInt(1), 10*width))}, width*10))
	refusedCheaply(t, "empty elements", nil, make([]struct{}, width*width*width))

	var column any
	for range nodes {
		column = map[string]any{"both": []any{column, column}}
	}
	refusedCheaply(t, "any", nil, column)
}

func TestCallersOfAValueTooLargeToEncodeShareOneLoad(t *testing.T) {
	const nodes = 27
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[string, *fork]{MaxValueBytes: 1000})
		readAndScribble := func() (intact int) {
			first, _ := c.Get(w.ctx, "k", func(context.Context, string) (*fork, error) {
				time.Sleep(time.Second) // for followers to come
				return forks(nodes), nil
			})
			for f := first; f != nil && f.Left == f.Right && f.Tags[0] == "original"; f = f.Left {
				f.Tags[0] = "scribbled"
				intact++
			}
			return intact
		}
		for _, caller := range []<-chan int{async(readAndScribble), async(readAndScribble), async(readAndScribble)} {
			equal(w, receive(w, caller), nodes)
		}
		equal(w, c.Stats().Loads, 1)
	})
}
