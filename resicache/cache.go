package resicache

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/bloom"
	"github.com/resicache/resicache-go/resicache/internal/early"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/keys"
	"github.com/resicache/resicache-go/resicache/internal/values"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// Cache is a typed policy over a [Store]. It is safe for concurrent use. No two
// callers ever share the mutable memory of a value.
type Cache[K comparable, V any] struct {
	store    *Store
	space    *wire.Space
	options  Options[K, V]
	keys     keys.Encoder[K]
	values   *values.Binding[V]
	reader   wire.Reader
	chain    []node[K, V]
	flights  flights[K, V]
	loads    *work.Share
	early    early.Policy
	filter   *bloom.Filter    // nil if there is none
	local    *localTier[K, V] // likewise
	counters counters

	itemSlices sync.Pool    // for GetMany, which allocates a quarter less by reusing them
	entrySize  atomic.Int64 // recently, to size batches by
}

// New makes a cache. It does not call Redis. Its error, an [ErrInvalid], names
// the bad option, or the field of V that the codec would damage. Caches of
// one name on one store must have the same K and V.
func New[K comparable, V any](store *Store, options Options[K, V]) (*Cache[K, V], error) {
	if store == nil {
		return nil, errs.Invalid("store: it is nil")
	}
	if store.closed() {
		return nil, ErrClosed
	}
	if err := options.validate(&store.options); err != nil {
		return nil, err
	}
	c := &Cache[K, V]{store: store, options: options, early: options.Early.policy()}
	c.space = wire.NewSpace(store.options.Namespace, options.Name)
	c.flights.table.NoSharing = options.Disable&SingleFlight != 0
	c.flights.table.ProcessOnly = options.ProcessOnly
	c.filter = c.newFilter()

	var err error
	if c.values, err = values.Bind(options.Codec); err != nil {
		return nil, errs.Invalid("Options.Codec: %w", err)
	}
	c.values.MaxBytes = options.MaxValueBytes
	c.reader = wire.Reader{Fingerprints: c.values.Opens, MaxPayload: options.MaxValueBytes, Tagged: c.tagged()}
	if c.keys, err = keys.NewEncoder(c.space.Prefix, options.Key); err != nil {
		return nil, err
	}
	if c.chain, err = c.buildChain(); err != nil {
		return nil, err
	}
	if c.loads, err = store.claimName(options.Name, reflect.TypeFor[K](), reflect.TypeFor[V]()); err != nil {
		return nil, err
	}
	if c.local, err = c.newLocalTier(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cache[K, V]) keyOf(id string) wire.Key { return wire.Key{Space: c.space, ID: id} }

// Get returns the cached value of a key, or else loads and caches it. If Redis
// fails, it loads.
//
// load runs on another goroutine, on behalf of every caller that waits for
// the key. Its context has the values of the first caller's, and ends when all
// have left or the load times out. It returns [ErrNotFound] if there is no such row.
// The ErrNotFound of a read that load makes with its context is never cached as
// its own: returned as it is, it is the caller's answer, and wrapped, it is a failure.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	one := [1]item[K, V]{{key: key}}
	c.read(ctx, call[K, V]{op: OpGet, load: load}, one[:])
	return one[0].value, one[0].errorFor(ctx, one[0].err)
}

// Fetch is Get, and also tells how the read was answered.
func (c *Cache[K, V]) Fetch(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, Outcome, error) {
	one := [1]item[K, V]{{key: key}}
	c.read(ctx, call[K, V]{op: OpGet, load: load}, one[:])
	return one[0].value, one[0].outcome, one[0].errorFor(ctx, one[0].err)
}

// Peek returns what is cached, and never loads or starts a task. Its error is
// [ErrNotFound] for a cached absence, and [ErrMiss] if the cache has no answer.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (V, Outcome, error) {
	one := [1]item[K, V]{{key: key}}
	c.read(ctx, call[K, V]{op: OpPeek}, one[:])
	return one[0].value, one[0].outcome, one[0].errorFor(ctx, one[0].err)
}

// GetMany is Get for many keys. It calls loadAll once for the keys that nobody
// else is loading, and again only for those whose loader elsewhere gives up.
// Keys that loadAll leaves out of its map are not found, and are left out of the
// result. If its map has other keys in their place, that is an [ErrInvalid].
// On failure it returns what it has, and the first error.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K, loadAll func(context.Context, []K) (map[K]V, error)) (map[K]V, error) {
	if err := checkBatch(len(keys), MaxBatchKeys); err != nil {
		return nil, err
	}
	room, _ := c.itemSlices.Get().(*[]item[K, V])
	if room == nil || cap(*room) < len(keys) {
		room = new(make([]item[K, V], 0, len(keys)))
	}
	b := batch[K, V]{items: *room, found: make(map[K]V, len(keys))}
	keyErr := b.add(&c.keys, keys)
	c.read(ctx, call[K, V]{op: OpGetMany, loadAll: loadAll}, b.items)
	b.collect()
	err := cmp.Or(keyErr, firstFailure(b.items))
	clear(b.items)
	c.itemSlices.Put(room)
	return b.found, err
}

// Set stores a value that the caller already has. It may be out of date by the
// time it lands, so prefer Refresh. The error is [ErrFenced] if a concurrent
// write overtook it.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	it := (&item[K, V]{key: key}).inChain()
	c.accept(it, value, nil)
	if it.unstorable != nil {
		return it.unstorable
	}
	if len(c.options.Handlers) > 0 { // they may still be reading the value when a cancelled call has returned
		var err error
		if it.value, err = c.valueFor(Follower, it); err != nil {
			return err
		}
	}
	err := c.overwrite(ctx, call[K, V]{op: OpSet, closed: c.store.aborting.Done()}, OrderLoad, it)
	return it.errorFor(ctx, err)
}

// Refresh loads a key and replaces its entry, under the fence: the safe way to
// pre-warm. Readers keep the current value meanwhile. If the origin gave a value
// that could not be stored, it returns both the value and the error.
func (c *Cache[K, V]) Refresh(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	it := (&item[K, V]{key: key}).inChain()
	err := errNoLoader
	if load != nil {
		err = c.overwrite(ctx, call[K, V]{op: OpRefresh, load: load, closed: c.store.closing.Done()}, OrderSingleFlight, it)
	}
	return it.value, it.errorFor(ctx, err)
}
