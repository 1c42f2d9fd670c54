package subject

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/resicache"
)

// A route is how the writes of a row reach its entry.
type route int

const (
	byKey route = iota
	byKeyTag
	byLoaderTag
)

// tableTag is a tag of every row in a tagged cache.
const tableTag = "table"

func tagOf(key string) string { return "of:" + key }

// A design is how an application caches its rows.
type design struct {
	routes      []route // each row takes one of them
	clearsByTag bool
	counts      []string
	flaw        flaw
}

func (d design) routeOf(key string) route {
	return d.routes[int(crc32.ChecksumIEEE([]byte(key))>>1)%len(d.routes)]
}

func (d design) tagsOf(key string) []string {
	if d.routeOf(key) == byKeyTag {
		return []string{tableTag, tagOf(key)}
	}
	return []string{tableTag}
}

func (d design) build(env chaos.Env, store *resicache.Store, options Options) (chaos.Cache, error) {
	if env.NextRelease || !slices.Equal(d.routes, []route{byKey}) {
		options.Tags = d.tagsOf
	}
	if !env.NextRelease {
		return newRows(d, store, options, func(text string) string { return text }, func(text string) string { return text })
	}
	if d.flaw == renamesCache {
		options.Name += "-next"
	}
	return newRows(d, store, options, func(text string) nextRow { return nextRow{text, len(text)} }, func(row nextRow) string { return row.Text })
}

// nextRow is the value type of the next release.
type nextRow struct {
	Text   string
	Length int
}

// rows caches the suite's rows as values of type V.
type rows[V any] struct {
	design
	*counter
	store  *resicache.Store
	cache  *resicache.Cache[string, V]
	wrap   func(string) V
	unwrap func(V) string
}

var _ interface {
	chaos.Cache
	chaos.Updater
	chaos.BatchGetter
	chaos.Refresher
	chaos.Clearer
	chaos.Counter
} = rows[string]{}

func newRows[V any](d design, store *resicache.Store, o Options, wrap func(string) V, unwrap func(V) string) (rows[V], error) {
	cache, err := resicache.New(store, resicache.Options[string, V]{
		Name: o.Name, TTL: o.TTL, NotFoundTTL: o.NotFoundTTL, Early: o.Early, LocalEntries: o.LocalEntries, Tags: o.Tags,
	})
	return rows[V]{d, newCounter(d.counts...), store, cache, wrap, unwrap}, err
}

// beginLoad names the loader's tags, and returns the context that chooses the database.
func (r rows[V]) beginLoad(ctx context.Context, keys ...string) context.Context {
	for _, key := range keys {
		if r.routeOf(key) == byLoaderTag && r.flaw != omitsLoaderTag {
			resicache.TagKey(ctx, key, tagOf(key))
		}
	}
	if !resicache.MustReadPrimary(ctx) {
		r.count(replicaLoads)
		return chaos.OnReplica(ctx)
	}
	r.count(primaryLoads)
	if r.flaw == alwaysOnReplica {
		return chaos.OnReplica(ctx)
	}
	return ctx
}

func (r rows[V]) loader(load chaos.Loader) func(context.Context, string) (V, error) {
	return func(ctx context.Context, key string) (V, error) {
		text, err := loader(load)(r.beginLoad(ctx, key), key)
		return r.wrap(text), err
	}
}

func (r rows[V]) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	value, outcome, err := r.cache.Fetch(ctx, key, r.loader(load))
	switch {
	case outcome.Status == resicache.Hit:
		r.count(hits)
	case outcome.Miss == resicache.MissTag:
		r.count(tagMisses)
	case outcome.Miss == resicache.MissType:
		r.count(shapeMisses)
	}
	return r.unwrap(value), forSuite(err)
}

func (r rows[V]) GetMany(ctx context.Context, keys []string, load batchLoader) (map[string]string, error) {
	values, err := r.cache.GetMany(ctx, keys, func(ctx context.Context, keys []string) (map[string]V, error) {
		texts, err := load(r.beginLoad(ctx, keys...), keys)
		return convert(texts, r.wrap), err
	})
	return convert(values, r.unwrap), err
}

type batchLoader = func(context.Context, []string) (map[string]string, error)

func convert[A, B any](from map[string]A, f func(A) B) map[string]B {
	to := make(map[string]B, len(from))
	for key, value := range from {
		to[key] = f(value)
	}
	return to
}

func (r rows[V]) Refresh(ctx context.Context, key string, load chaos.Loader) error {
	_, err := r.cache.Refresh(ctx, key, r.loader(load))
	return err
}

func (r rows[V]) changeOf(key string) *resicache.Changes {
	var changes resicache.Changes
	if r.routeOf(key) == byKey {
		changes.Add(r.cache, key)
	} else {
		changes.AddTags(tagOf(key))
	}
	return &changes
}

func (r rows[V]) Update(ctx context.Context, key string, commit func(context.Context) error) error {
	return r.store.Commit(ctx, r.changeOf(key), commit)
}

func (r rows[V]) Invalidate(ctx context.Context, key string) error {
	if r.routeOf(key) == byKey {
		return r.cache.Invalidate(ctx, key)
	}
	return r.store.Invalidate(ctx, r.changeOf(key))
}

func (r rows[V]) Clear(ctx context.Context) error {
	if r.clearsByTag {
		return r.store.InvalidateTags(ctx, tableTag)
	}
	return r.cache.Clear(ctx)
}

func (r rows[V]) Close() error { return r.store.Close() }
