package resicache

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// debt is what a failed invalidation has left to do.
type debt struct {
	owed steps
	// failed is when, by the backlog's clock. Only a change that was sent
	// later settles it: an earlier one may have landed before the commit.
	failed uint64
	// doubt, if set, is until when a failed write may still commit. Before then, only a mark will do.
	doubt time.Duration
}

// after adds what an earlier debt still owes.
func (d debt) after(earlier debt) debt {
	return debt{d.owed | earlier.owed, d.failed, max(d.doubt, earlier.doubt)}
}

// backlog remembers a cache's debts.
type backlog struct {
	clock atomic.Uint64
	any   atomic.Bool // spares reads the lock

	mu    sync.RWMutex
	keys  map[string]debt
	whole debt      // of the whole cache
	clear *clearing // that would settle it, if one is half done
}

func (b *backlog) now() uint64 { return b.clock.Load() }

// owes reports whether any of these steps is left to do for a key.
func (b *backlog) owes(id string, which steps) bool {
	if !b.any.Load() {
		return false
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return (b.whole.owed|b.keys[id].owed)&which != 0
}

func (b *backlog) size() (keys int, whole bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return len(b.keys), b.whole.owed != 0
}

func (b *backlog) pending() map[string]debt {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.keys)
}

func (b *backlog) edit(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
	b.any.Store(b.whole.owed != 0 || len(b.keys) > 0)
}

// add reports whether the limit was passed, so that the whole cache is now owed.
func (b *backlog) add(changes []change, doubt time.Duration, limit int) (whole bool) {
	b.edit(func() {
		failed := b.clock.Add(1)
		if b.keys == nil {
			b.keys = map[string]debt{}
		}
		all := debt{failed: failed, doubt: doubt}
		for _, c := range changes {
			all.owed |= c.owed
			if c.owed != 0 && len(b.keys) <= limit {
				b.keys[c.id] = debt{c.owed, failed, doubt}.after(b.keys[c.id])
			}
		}
		whole = len(b.keys) > limit
		if whole {
			b.oweWhole(all)
		}
	})
	return whole
}

// oweWhole makes a new debt, and all the others, one of the whole cache. It needs b.mu.
func (b *backlog) oweWhole(latest debt) {
	for _, d := range b.keys {
		latest = latest.after(d)
	}
	b.keys, b.whole, b.clear = nil, latest.after(b.whole), nil
}

// remove follows another write's success, which does nothing for a commit that is still in doubt.
func (b *backlog) remove(ids []string, sent uint64) {
	if b.any.Load() {
		b.edit(func() {
			for _, id := range ids {
				if d := b.keys[id]; d.failed <= sent && d.doubt == 0 {
					delete(b.keys, id)
				}
			}
		})
	}
}

// reduce follows a retry, and keeps what that has left to do.
func (b *backlog) reduce(changes []change, sent uint64) {
	b.edit(func() {
		for _, c := range changes {
			switch d, found := b.keys[c.id]; {
			case !found || d.failed > sent:
			case c.owed == 0:
				delete(b.keys, c.id)
			default:
				d.owed = c.owed
				b.keys[c.id] = d
			}
		}
	})
}

// addClear keeps a Clear that failed. The retry goes on from where it stopped, if that covers every debt.
func (b *backlog) addClear(c *clearing) {
	b.edit(func() {
		failed := b.clock.Add(1)
		coversAll := failed == c.sent+1
		b.oweWhole(debt{owed: allSteps, failed: failed})
		if coversAll {
			c.sent, b.clear = failed, c
		}
	})
}

// clearToRetry returns nil if the whole cache is not owed.
func (b *backlog) clearToRetry(start func() *clearing) (c *clearing) {
	b.edit(func() {
		if b.whole.owed != 0 && b.clear == nil {
			b.clear = start()
		}
		c = b.clear
	})
	return c
}

// removeCleared follows a Clear that is done.
func (b *backlog) removeCleared(c *clearing) {
	covered := func(d debt) bool { return d.failed <= c.sent && d.doubt <= c.began }
	b.edit(func() {
		maps.DeleteFunc(b.keys, func(_ string, d debt) bool { return covered(d) })
		if covered(b.whole) {
			b.whole = debt{}
		}
		if b.whole.owed == 0 || b.clear == c {
			b.clear = nil
		}
	})
}
