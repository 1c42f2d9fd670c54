package contender

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// Options are for the rows that measure something other than our defaults.
type Options[K comparable, V any] struct {
	Store resicache.StoreOptions
	Cache resicache.Options[K, V]
}

// Resi is an instance of ours.
type Resi[K comparable, V any] struct {
	Cache *resicache.Cache[K, V]
	store *resicache.Store
	rdb   redis.UniversalClient
	key   func(int) K
	load  func(context.Context, int) (V, error)
}

// Numbered is an instance of ours that is keyed by integers.
type Numbered[V any] struct{ *Resi[int, V] }

// OpenOurs makes an instance on a client with default options.
func OpenOurs[V any](c Config[V], o Options[int, V]) (Numbered[V], error) {
	r, err := openOurs(c, o, func(key int) int { return key })
	return Numbered[V]{r}, err
}

func openOurs[K comparable, V any](c Config[V], o Options[K, V], key func(int) K) (_ *Resi[K, V], err error) {
	r := &Resi[K, V]{rdb: c.client(0), key: key, load: c.Load}
	if r.store, err = resicache.NewStore(r.rdb, o.Store); err != nil {
		return nil, errors.Join(err, r.rdb.Close())
	}
	o.Cache.Name, o.Cache.LocalEntries = c.Name, c.Local
	if r.Cache, err = resicache.New(r.store, o.Cache); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Beside makes another cache on the same store. It is closed with the first.
func (n Numbered[V]) Beside(c Config[V]) (Numbered[V], error) {
	cache, err := resicache.New(n.store, resicache.Options[int, V]{Name: c.Name})
	return Numbered[V]{&Resi[int, V]{Cache: cache, store: n.store, rdb: n.rdb, key: n.key, load: c.Load}}, err
}

// Store is that of the instance's cache.
func (r *Resi[K, V]) Store() *resicache.Store { return r.store }

// Get implements Cache. Like the peers', it makes a loader for each call.
func (r *Resi[K, V]) Get(ctx context.Context, key int) (V, error) {
	return r.Cache.Get(ctx, r.key(key), func(ctx context.Context, _ K) (V, error) { return r.load(ctx, key) })
}

// Get implements Cache.
func (n Numbered[V]) Get(ctx context.Context, key int) (V, error) {
	return n.Cache.Get(ctx, key, n.load)
}

// Fetch is Get with the outcome.
func (n Numbered[V]) Fetch(ctx context.Context, key int) (V, resicache.Outcome, error) {
	return n.Cache.Fetch(ctx, key, n.load)
}

// GetMany implements Batcher.
func (n Numbered[V]) GetMany(ctx context.Context, keys []int, found func(int, V)) error {
	values, err := n.Cache.GetMany(ctx, keys, n.loadAll)
	for key, value := range values {
		found(key, value)
	}
	return err
}

func (n Numbered[V]) loadAll(ctx context.Context, keys []int) (map[int]V, error) {
	values := make(map[int]V, len(keys))
	for _, key := range keys {
		switch value, err := n.load(ctx, key); {
		case err == nil:
			values[key] = value
		case !errors.Is(err, resicache.ErrNotFound):
			return nil, err
		}
	}
	return values, nil
}

// Invalidate implements Cache.
func (r *Resi[K, V]) Invalidate(ctx context.Context, key int) error {
	return r.Cache.Invalidate(ctx, r.key(key))
}

// Audit implements Audited.
func (r *Resi[K, V]) Audit() Audit { return Audit{r.store, r.Cache.Stats} }

// Close implements Cache.
func (r *Resi[K, V]) Close() error { return errors.Join(r.store.Close(), r.rdb.Close()) }
