package resicache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// maxDepth limits loaders that call the cache, whose loaders call the cache...
const maxDepth = 256

var (
	errTooDeep    = invalid("load: loaders are nested over %d deep; does one ask for its own key with itself?", maxDepth)
	errKeyChanged = invalid("key: what it points to changed while it was being loaded")
)

// row is the origin's answer for one key.
type row[V any] struct {
	value V
	err   error
}

// load reads the origin, once for all the items. The loader has a goroutine of
// its own, so that one that hangs holds up nobody past the timeout.
func (c *Cache[K, V]) load(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.options.LoadTimeout, ErrLoadTimeout)
	defer cancel()
	keys, ids := make([]K, len(items)), make([]string, len(items))
	for i, it := range items {
		keys[i], ids[i] = it.key, it.id
		if it.outcome.Role != Reentrant {
			it.outcome.Role = Leader
		}
	}
	choices := &ttlChoices{keys: &c.keys}
	f := newFrame(nested.Enter(ctx, choices), &c.space.slots, ids, call.leading)

	var rows []row[V]
	err := c.runLoader(f, call.stop, func() (err error) {
		if err = c.checkUnchanged(keys, ids); err != nil {
			return err
		}
		rows, err = c.callLoader(f, call, keys, ids)
		return cmp.Or(err, choices.err(), c.checkUnchanged(keys, ids))
	})
	for i, it := range items {
		if err != nil {
			it.fail(LoadFailed, err)
		} else {
			c.applyRow(it, rows[i], choices.of(it.id))
		}
	}
}

// callLoader returns a row for each key, unless the loader fails.
func (c *Cache[K, V]) callLoader(ctx context.Context, call *call[K, V], keys []K, ids []string) ([]row[V], error) {
	if call.load == nil {
		values, err := call.loadAll(ctx, slices.Clone(keys)) // it may change its slice
		if err != nil {
			return nil, batchError(err)
		}
		return matchRows(&c.keys, keys, ids, values), nil
	}
	value, err := call.load(ctx, keys[0])
	err = nested.UserError(err, ErrNotFound)
	switch {
	case err == nil:
		return []row[V]{{value: value}}, nil
	case errors.Is(err, ErrNotFound):
		return []row[V]{{err: err}}, nil
	}
	return nil, err
}

func (c *Cache[K, V]) applyRow(it *item[K, V], r row[V], ttl time.Duration) {
	if r.err != nil && !errors.Is(r.err, ErrNotFound) {
		it.fail(LoadFailed, r.err)
		return
	}
	c.accept(it, r.value, r.err)
	it.ttl = ttl
	if nested.Passed(r.err) { // it says that another row is missing, and no write of that row would remove this entry
		it.ttl = choose(0)
	}
}

// checkUnchanged fails if a key no longer has its id. A load can outlast its call,
// whose caller then reuses what the key points to: another key's row would be stored.
func (c *Cache[K, V]) checkUnchanged(keys []K, ids []string) error {
	if c.keys.selfContained {
		return nil
	}
	for i, key := range keys {
		if id, _ := c.encodeKey(key); id != ids[i] {
			return errKeyChanged
		}
	}
	return nil
}

// runLoader returns nil only once the loader has returned.
func (c *Cache[K, V]) runLoader(f *frame, stop <-chan struct{}, loader func() error) error {
	if f.depth > maxDepth {
		return errTooDeep
	}
	if err := f.takeSlot(stop); err != nil {
		return err
	}
	if !c.space.work.extend() {
		f.finish()
		return ErrClosed
	}
	c.counters.loads.Add(1)
	result := make(chan error, 1)
	c.space.spawn(loader, func(err error) {
		f.finish()
		c.space.work.leave()
		result <- err
	})
	select {
	case err := <-result:
		if f.Err() == nil || !errors.Is(err, f.Err()) {
			return err
		}
	case <-f.Done():
	case <-stop:
		return ErrClosed
	}
	return whyEnded(f)
}

func whyEnded(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), ErrLoadTimeout) {
		return ErrLoadTimeout
	}
	return ctx.Err()
}
