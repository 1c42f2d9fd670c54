// Package migrate moves a service from a hand-written Redis cache to a
// [resicache.Cache], while old instances are still running, and back again.
//
// Deploy in [ShadowRead]. Once every writer of the origin goes through this
// package, call Clear on the new cache, once. Then go on to [DualWrite] and
// [Cutover]. An old instance deletes only the old key, so until that Clear the
// new cache may be stale, and must not be served.
//
// In every phase a write reaches both formats, and the new cache is filled only
// from the origin: nothing is known about the age of an old entry.
// docs/migration.md says which promises hold in each phase.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache"
)

// Phase says which format answers reads. Instances can be in different phases.
type Phase int32

const (
	// ShadowRead answers from the old format, which a miss fills. In the
	// background it reads each hit from the new cache too, and compares.
	ShadowRead Phase = iota
	// DualWrite answers from the new cache, and copies what that loads to the
	// old format, which so stays warm for the way back.
	DualWrite
	// Cutover answers from the new cache. Old entries are only deleted.
	Cutover
)

// ErrOldNotDeleted means that a write stands, but its old entry may be served
// until it expires. Nothing retries this: call Invalidate again. The error also
// matches [resicache.ErrNotInvalidated].
var ErrOldNotDeleted = fmt.Errorf("%w: the old entry was not deleted", resicache.ErrNotInvalidated)

// Options configures a Cache. Only Old is required.
type Options[K comparable, V any] struct {
	Old Old[K, V]
	// Phase is the first phase. Default [ShadowRead].
	Phase Phase
	// Equal compares values. Default: [Old.Encode] gives them the same text.
	Equal func(a, b V) bool
	// OnMismatch, if set, is told each key that a shadow read finds different, from many goroutines.
	OnMismatch func(K)
	// MaxShadows limits the shadow reads that run at once; more are dropped and counted. Default 16.
	MaxShadows int
}

// Cache is a new cache and an old format together. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	next     *resicache.Cache[K, V]
	options  Options[K, V]
	phase    atomic.Int32
	calls    chan struct{} // a slot for each call on the old format
	counters counters

	closing context.Context
	close   context.CancelFunc
	mu      sync.Mutex // orders the start of a shadow read and Close
	shadows sync.WaitGroup
	running atomic.Int64
}

// New wraps a cache. It does not call Redis. Its error is a [resicache.ErrInvalid].
func New[K comparable, V any](next *resicache.Cache[K, V], options Options[K, V]) (*Cache[K, V], error) {
	switch {
	case next == nil:
		return nil, invalid("cache: it is nil")
	case options.MaxShadows < 0:
		return nil, invalid("Options.MaxShadows: it is negative")
	}
	options.MaxShadows = cmp.Or(options.MaxShadows, 16)
	c := &Cache[K, V]{next: next, options: options, calls: make(chan struct{}, maxCalls)}
	if err := errors.Join(c.options.Old.validate(), c.SetPhase(options.Phase)); err != nil {
		return nil, err
	}
	c.closing, c.close = context.WithCancel(context.Background())
	return c, nil
}

func invalid(what string) error { return fmt.Errorf("%w: %s", resicache.ErrInvalid, what) }

// SetPhase moves to any phase, earlier or later, for the reads that begin after it.
func (c *Cache[K, V]) SetPhase(phase Phase) error {
	if phase < ShadowRead || phase > Cutover {
		return invalid("Phase: it is none of ShadowRead, DualWrite and Cutover")
	}
	c.phase.Store(int32(phase))
	return nil
}

// Update is [resicache.Cache.Update], after which it deletes the old entry.
func (c *Cache[K, V]) Update(ctx context.Context, key K, write func(context.Context) error) error {
	return c.UpdateMany(ctx, []K{key}, write)
}

// UpdateMany is Update for a write that changes several keys.
func (c *Cache[K, V]) UpdateMany(ctx context.Context, keys []K, write func(context.Context) error) (err error) {
	defer func() {
		// A write that failed or panicked may have committed, but must not be reported as one that did.
		if errors.Is(err, resicache.ErrWriteFailed) {
			_ = c.deleteOld(ctx, keys)
		} else if !errors.Is(err, resicache.ErrNotRun) {
			err = errors.Join(err, c.deleteOld(ctx, keys))
		}
	}()
	return c.countWrite(c.next.UpdateMany(ctx, keys, write))
}

// Invalidate is [resicache.Cache.Invalidate], after which it deletes the old
// entries, even if the first half failed or ctx has ended.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	err := c.countWrite(c.next.Invalidate(ctx, keys...))
	return errors.Join(err, c.deleteOld(ctx, keys))
}

func (c *Cache[K, V]) countWrite(err error) error {
	if err != nil && !errors.Is(err, resicache.ErrWriteFailed) {
		c.counters.fail(NewWrite)
	}
	return err
}

// Close ends the shadow reads, and starts no more. Call it before closing the store.
func (c *Cache[K, V]) Close() {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	c.shadows.Wait()
}
