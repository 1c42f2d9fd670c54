package machine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// cache is a real cache of either value type.
type cache interface {
	// invoke makes a call. row is what a Set stores.
	invoke(w *world, c *call, row string) result
	addTo(changes *resicache.Changes, key string)
	Stats() resicache.Stats
}

type cacheOf[V string | []byte] struct{ *resicache.Cache[string, V] }

func (cache cacheOf[V]) addTo(changes *resicache.Changes, key string) { changes.Add(cache.Cache, key) }

func (cache cacheOf[V]) invoke(w *world, c *call, row string) (r result) {
	loadAll := func(ctx context.Context, keys []string) (map[string]V, error) {
		rows, err := w.loader(ctx, c, keys)
		return convert[V](rows), err
	}
	load := func(ctx context.Context, key string) (V, error) {
		values, err := loadAll(ctx, []string{key})
		if err == nil && len(values) == 0 {
			err = resicache.ErrNotFound
		}
		return values[key], err
	}
	var value V
	switch c.kind {
	case "Get":
		value, r.outcome, r.err = cache.Fetch(c.ctx, c.keys[0], load)
	case "Peek":
		value, r.outcome, r.err = cache.Peek(c.ctx, c.keys[0])
	case "Refresh":
		value, r.err = cache.Refresh(c.ctx, c.keys[0], load)
	case "GetMany":
		values, err := cache.GetMany(c.ctx, c.keys, loadAll)
		return result{rows: convert[string](values), err: err}
	case "Set":
		return result{err: cache.Set(c.ctx, c.keys[0], V(row))}
	case "Update":
		return result{err: cache.UpdateMany(c.ctx, c.keys, func(context.Context) error { return w.writer(c) })}
	case "Invalidate":
		return result{err: cache.Invalidate(c.ctx, c.keys...)}
	case "Clear":
		return result{err: cache.Clear(c.ctx)}
	default:
		return result{err: cache.RebuildBloom(c.ctx)}
	}
	if r.err == nil || errors.Is(r.err, resicache.ErrNotFound) && c.isRead() {
		r.rows = map[string]string{c.keys[0]: string(value)}
		r.err = nil
	}
	return r
}

func convert[To, From string | []byte](values map[string]From) map[string]To {
	converted := map[string]To{}
	for key, value := range values {
		converted[key] = To(value)
	}
	return converted
}

// invoke makes a call of the store, or of the cache that has its keys.
func (w *world) invoke(c *call, row string) result {
	var changes resicache.Changes
	changes.AddTags(c.step.tags...)
	for _, key := range c.keys {
		c.on.cacheOf(key).addTo(&changes, key)
	}
	switch store := c.on.Store; c.kind {
	case "Commit":
		return result{err: store.Commit(c.ctx, &changes, func(context.Context) error { return w.writer(c) })}
	case "Store.Invalidate":
		return result{err: store.Invalidate(c.ctx, &changes)}
	case "InvalidateTags":
		return result{err: store.InvalidateTags(c.ctx, c.step.tags...)}
	case "RebuildBloom":
		return c.on.rows.invoke(w, c, row)
	}
	return c.on.cacheOf(c.keys[0]).invoke(w, c, row)
}

func (in *instance) cacheOf(key string) cache {
	if isPage(key) {
		return in.pages
	}
	return in.rows
}

// idOf returns the Redis key of a row or a page.
func idOf(key string) string {
	if isPage(key) {
		return sim.PagePrefix + key
	}
	return sim.Prefix + key
}

// allKeys lists the rows and any pages.
func (w *world) allKeys() []string { return slices.Sorted(maps.Keys(w.keys)) }
