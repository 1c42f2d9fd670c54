package resicache_test

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache"
)

type loader = func(context.Context, string) (string, error)

// origin is the source of truth. It counts the calls that read it.
type origin struct {
	testCtx context.Context
	calls   atomic.Int64

	mu      sync.Mutex
	rows    map[string]string
	batches [][]string
}

func newOrigin(ctx context.Context) *origin { return &origin{testCtx: ctx, rows: map[string]string{}} }

func (o *origin) loads() int { return int(o.calls.Load()) }

// put commits a row, or with no value deletes it, and tells no cache.
func (o *origin) put(key, value string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.rows[key] = value; value == "" {
		delete(o.rows, key)
	}
}

// putMany commits n rows whose value is their key.
func (o *origin) putMany(n int) (keys []string, rows map[string]string) {
	rows = map[string]string{}
	for i := range n {
		key := "k" + strconv.Itoa(i)
		o.put(key, key)
		keys, rows[key] = append(keys, key), key
	}
	return keys, rows
}

func (o *origin) write(key, value string) func(context.Context) error {
	return func(context.Context) error {
		o.put(key, value)
		return nil
	}
}

func (o *origin) load(_ context.Context, key string) (string, error) {
	o.calls.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	if value, found := o.rows[key]; found {
		return value, nil
	}
	return "", resicache.ErrNotFound
}

func (o *origin) loadAll(_ context.Context, keys []string) (map[string]string, error) {
	o.calls.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.batches = append(o.batches, slices.Sorted(slices.Values(keys)))
	found := map[string]string{}
	for _, key := range keys {
		if value, exists := o.rows[key]; exists {
			found[key] = value
		}
	}
	return found, nil
}

func (o *origin) keys(context.Context) iter.Seq2[string, error] {
	o.mu.Lock()
	keys := slices.Collect(maps.Keys(o.rows))
	o.mu.Unlock()
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func failing(context.Context, string) (string, error) { return "", errOrigin }

func giving[K, V any](value V) func(context.Context, K) (V, error) {
	return func(context.Context, K) (V, error) { return value, nil }
}

// gate holds loaders and writes after they have been at the origin, whatever their context says.
type gate struct {
	origin  *origin
	entered chan context.Context
	opened  chan struct{}
}

func (o *origin) gate() *gate {
	return &gate{origin: o, entered: make(chan context.Context, 1024), opened: make(chan struct{})}
}

func (g *gate) open() { close(g.opened) }

func (g *gate) pass(ctx context.Context) {
	g.entered <- ctx
	select {
	case <-g.opened:
	case <-g.origin.testCtx.Done():
	}
}

func (g *gate) load(ctx context.Context, key string) (string, error) {
	defer g.pass(ctx)
	return g.origin.load(ctx, key)
}

func (g *gate) loadAll(ctx context.Context, keys []string) (map[string]string, error) {
	defer g.pass(ctx)
	return g.origin.loadAll(ctx, keys)
}

// then runs a loader once the gate is open.
func (g *gate) then(load loader) loader {
	return func(ctx context.Context, key string) (string, error) {
		g.pass(ctx)
		return load(ctx, key)
	}
}
