package system

import (
	"context"
	"strings"

	"github.com/resicache/resicache-go/resicache"
)

// cache is a Cache of either value type. A loader returns the text of each key that has a row.
type cache interface {
	fetch(ctx context.Context, key string, load loader) result
	getMany(ctx context.Context, keys []string, load loader) result
	peek(ctx context.Context, key string) result
	refresh(ctx context.Context, key string, load loader) result
	set(ctx context.Context, key, text string) error
	addTo(changes *resicache.Changes, key string)

	UpdateMany(ctx context.Context, keys []string, write func(context.Context) error) error
	Invalidate(ctx context.Context, keys ...string) error
	Clear(ctx context.Context) error
	RebuildBloom(ctx context.Context) error
}

type loader func(ctx context.Context, keys []string) (map[string]string, error)

// result is what a read returned.
type result struct {
	texts   map[string]string
	outcome resicache.Outcome // of a read of one key
	err     error
}

func (w *world) newCache(in *instance, name cacheName) cache {
	if in.bytes {
		return w.newCacheOf[[]byte](in, name)
	}
	return w.newCacheOf[string](in, name)
}

func (w *world) newCacheOf[V string | []byte](in *instance, name cacheName) cache {
	options := resicache.Options[string, V]{
		Name: string(name), TTL: w.TTL, MaxWait: w.MaxWait, LoadTimeout: w.LoadTimeout, ProcessOnly: in.processOnly,
		Early:   resicache.Early{Mode: in.early, Threshold: 0.5, Grace: 230 * ms, StaleFor: w.TTL, Backoff: 110 * ms},
		Disable: resicache.Jitter, // its randomness has no seed
	}
	if in.noSharing {
		options.Disable |= resicache.SingleFlight
	}
	if in.bloom && w.hasBloom(name) {
		options.Bloom = &resicache.Bloom[string]{Keys: w.scanner(in, name), ExpectedKeys: 100, FalsePositiveRate: 0.2}
	}
	if in.notFound {
		options.NotFoundTTL = w.TTL
	}
	if in.local {
		options.LocalEntries = 2000
	}
	if w.hasTags(in, name) {
		options.Tags = func(key string) []string { return w.keyTags(in, w.key(name, key)) }
	}
	return cacheOf[V]{must(resicache.New(in.store, options))}
}

func (w *world) key(cache cacheName, name string) *key { return w.byID["rc:"+string(cache)+":"+name] }

// hasBloom reports whether any instance may guard a cache.
func (w *world) hasBloom(name cacheName) bool {
	return w.Bloom > 0 && (name == rows || name == items && w.ItemsHaveBloom)
}

func (w *world) hasTags(in *instance, name cacheName) bool {
	return !in.untagged && (name == items || name == pages && w.TaggedPages)
}

// keyTags returns the tags that a key gives on an instance.
func (w *world) keyTags(in *instance, k *key) []string {
	if in.untagged || in.lacksKeyTags {
		return nil
	}
	return k.tags
}

type cacheOf[V string | []byte] struct{ *resicache.Cache[string, V] }

// take returns a value's text, and overwrites the value: each caller owns the one that it gets.
func take[V string | []byte](value V) string {
	text := strings.Clone(string(value))
	if bytes, ok := any(value).([]byte); ok {
		clear(bytes)
	}
	return text
}

func resultOf[V string | []byte](key string, value V, outcome resicache.Outcome, err error) result {
	r := result{outcome: outcome, err: err}
	if len(value) > 0 || err == nil {
		r.texts = map[string]string{key: take(value)}
	}
	return r
}

func (c cacheOf[V]) loadOne(load loader) func(context.Context, string) (V, error) {
	return func(ctx context.Context, key string) (V, error) {
		texts, err := load(ctx, []string{key})
		if err == nil && texts[key] == "" {
			err = resicache.ErrNotFound
		}
		return V(texts[key]), err
	}
}

func (c cacheOf[V]) fetch(ctx context.Context, key string, load loader) result {
	value, outcome, err := c.Fetch(ctx, key, c.loadOne(load))
	return resultOf(key, value, outcome, err)
}

func (c cacheOf[V]) peek(ctx context.Context, key string) result {
	value, outcome, err := c.Peek(ctx, key)
	return resultOf(key, value, outcome, err)
}

func (c cacheOf[V]) refresh(ctx context.Context, key string, load loader) result {
	value, err := c.Refresh(ctx, key, c.loadOne(load))
	return resultOf(key, value, resicache.Outcome{}, err)
}

func (c cacheOf[V]) getMany(ctx context.Context, keys []string, load loader) result {
	values, err := c.GetMany(ctx, keys, func(ctx context.Context, keys []string) (map[string]V, error) {
		texts, err := load(ctx, keys)
		values := map[string]V{}
		for key, text := range texts {
			values[key] = V(text)
		}
		return values, err
	})
	r := result{texts: map[string]string{}, err: err}
	for key, value := range values {
		r.texts[key] = take(value)
	}
	return r
}

func (c cacheOf[V]) set(ctx context.Context, key, text string) error { return c.Set(ctx, key, V(text)) }

func (c cacheOf[V]) addTo(changes *resicache.Changes, key string) { changes.Add(c.Cache, key) }
