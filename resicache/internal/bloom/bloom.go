// Package bloom is the Bloom guard: a filter in Redis of the keys that the origin
// has, so that reads of others need no load. BloomGuard.tla specifies it. The
// write path adds each key that it touches.
package bloom

import (
	"context"
	"errors"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

const (
	// MaxBits limits a filter.
	MaxBits = 1 << 31
	minBits = 1 << 13

	buildBackoff = 5 * time.Second
)

// SizeFor returns the size of a filter. For too many keys, it is over MaxBits.
func SizeFor(keys int, falsePositiveRate float64) wire.FilterSize {
	bitsPerKey := -math.Log(falsePositiveRate) / (math.Ln2 * math.Ln2)
	bytes := math.Ceil(min(bitsPerKey*float64(keys), 2*MaxBits) / 8)
	return wire.FilterSize{
		Bits:   max(uint64(bytes)*8, minBits),
		Hashes: uint64(max(math.Round(bitsPerKey*math.Ln2), 1)),
	}
}

// Filter is the Bloom filter of one cache.
type Filter struct {
	Link    *link.Link
	Pool    *work.Pool
	Closing context.Context // ends when the store closes
	Space   *wire.Space
	Size    wire.FilterSize

	TTL          time.Duration // of a finished filter
	LeaseTTL     time.Duration // of a build's grant
	MarkLifetime time.Duration // within which a write commits, or adds its key again
	ReplicaLag   time.Duration // by which IDs may be behind

	// IDs lists the ids of all the origin's keys. It runs a user's code.
	IDs func(context.Context) iter.Seq2[string, error]
	// Observe runs a build that no call asked for.
	Observe func(context.Context, func(context.Context) error) error

	building atomic.Bool
	builds   atomic.Uint64
}

// Check asks the filter about n ids. If it is lost, every id passes while a new one is built.
func (f *Filter) Check(ctx context.Context, n int, id func(int) string, result func(i int, absent bool, err error)) {
	f.Link.Each(ctx, n,
		func(i int) wire.Call { return wire.CheckFilter(wire.Key{Space: f.Space, ID: id(i)}) },
		func(i int, reply link.Reply) {
			presence := wire.ParsePresence(reply.Text)
			if presence == wire.NoFilter {
				f.replace()
			}
			result(i, presence == wire.NotInOrigin, reply.Err)
		})
}

// Builds counts the filters that this cache has finished.
func (f *Filter) Builds() uint64 { return f.builds.Load() }

// replace builds a filter in the background, unless this cache or another instance is at it.
func (f *Filter) replace() {
	if f.Closing.Err() != nil || !f.building.CompareAndSwap(false, true) {
		return
	}
	f.Pool.Go(func() {
		defer f.building.Store(false)
		err := f.Observe(link.Background(), func(ctx context.Context) error { return f.Build(ctx, wire.Load) })
		if err != nil && !errors.Is(err, errs.ErrFenced) {
			link.Sleep(f.Closing, buildBackoff)
		}
	})
}
