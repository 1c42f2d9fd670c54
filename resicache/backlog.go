package resicache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/lua"
)

// backlog remembers a cache's failed invalidations, and when each failed. Only
// one that was sent after the failure settles it: an earlier one may have landed
// before the commit.
type backlog struct {
	clock atomic.Uint64
	any   atomic.Bool // spares reads the lock

	mu    sync.RWMutex
	keys  map[string]uint64
	whole uint64 // 0 unless the whole cache is in doubt
}

func (b *backlog) now() uint64 { return b.clock.Load() }

func (b *backlog) holds(id string) bool {
	if !b.any.Load() {
		return false
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.whole != 0 || b.keys[id] != 0
}

func (b *backlog) pending() (ids []string, whole bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Keys(b.keys)), b.whole != 0
}

func (b *backlog) edit(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
	b.any.Store(b.whole != 0 || len(b.keys) > 0)
}

// add takes no ids for the whole cache, and reports whether it came to that.
func (b *backlog) add(ids []string, limit int) (whole bool) {
	b.edit(func() {
		failed := b.clock.Add(1)
		if b.keys == nil {
			b.keys = map[string]uint64{}
		}
		for _, id := range ids {
			if b.keys[id] = failed; len(b.keys) > limit {
				break
			}
		}
		if whole = len(ids) == 0 || len(b.keys) > limit; whole {
			b.keys, b.whole = nil, failed
		}
	})
	return whole
}

func (b *backlog) remove(ids []string, sent uint64) {
	if b.any.Load() {
		b.edit(func() {
			for _, id := range ids {
				if b.keys[id] <= sent {
					delete(b.keys, id)
				}
			}
		})
	}
}

func (b *backlog) removeAll(sent uint64) {
	b.edit(func() {
		maps.DeleteFunc(b.keys, func(_ string, failed uint64) bool { return failed <= sent })
		if b.whole <= sent {
			b.whole = 0
		}
	})
}

// postpone leaves an invalidation, of the whole cache if there are no ids, to the
// background. The backlog comes first: a read either finds the key there, or
// took its ticket before the copies are forgotten.
func (k *keyspace) postpone(ids []string, cause error) error {
	kind := InvalidationPostponed
	if k.backlog.add(ids, k.options.MaxBacklog) {
		kind, ids = CacheBypassed, nil
	}
	k.roster.Forget(k.name, ids)
	k.observers.notice(Notice{Kind: kind, Cache: k.name, Err: cause})
	return fmt.Errorf("%w: %w", ErrNotInvalidated, cause)
}

// retryBacklogs leaves what fails again for the next round.
func (s *Store) retryBacklogs(ctx context.Context) {
	for _, k := range s.keyspaces() {
		sent := k.backlog.now()
		ids, whole := k.backlog.pending()
		if len(ids) > 0 && k.change(ctx, lua.Invalidate, ids) == nil {
			k.backlog.remove(ids, sent)
		}
		if whole {
			_ = k.sweep(ctx)
		}
	}
}
