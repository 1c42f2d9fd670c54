package resicache

import (
	"context"
	"errors"
)

// maxDepth limits loaders that call the cache, whose loaders call the cache...
const maxDepth = 256

var (
	errTooDeep       = invalid("load: loaders are nested over %d deep; does one ask for its own key with itself?", maxDepth)
	errBatchNotFound = errors.New("resicache: a batch loader returned ErrNotFound: leave missing keys out of its map instead")
)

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
	f := newFrame(ctx, &c.space.slots, ids, call.leading)

	var one V
	var many map[K]V
	err := c.runLoader(f, call.stop, func() (err error) {
		if call.load != nil {
			one, err = call.load(f, keys[0])
		} else if many, err = call.loadAll(f, keys); errors.Is(err, ErrNotFound) {
			return errBatchNotFound // it does not say which key, and the others may exist
		}
		return err
	})
	for _, it := range items {
		switch {
		case err == nil && call.load != nil:
			c.accept(it, one, nil)
		case err == nil:
			if value, found := many[it.key]; found {
				c.accept(it, value, nil)
			} else {
				c.accept(it, *new(V), ErrNotFound)
			}
		case errors.Is(err, ErrNotFound):
			c.accept(it, *new(V), err)
		default:
			it.fail(LoadFailed, err)
			continue
		}
		it.ttl = chosenTTL(f, it.key)
	}
}

// runLoader returns nil or ErrNotFound only once the loader has returned.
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
