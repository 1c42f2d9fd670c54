package write

import (
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// backlog remembers a store's debts. Caches of one name share theirs.
type backlog struct {
	limit   int           // of keys in one cache
	clock   atomic.Uint64 // counts failures
	hasDebt atomic.Bool   // spares reads the lock

	mu     sync.RWMutex
	caches map[string]*debts // by name; only those that have any
}

func (b *backlog) now() uint64 { return b.clock.Load() }

// owes reports whether any of these steps is left to do for a key.
func (b *backlog) owes(key wire.Key, which steps) bool {
	if !b.hasDebt.Load() {
		return false
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	d := b.caches[key.Space.Name]
	return d != nil && (d.whole.left|d.keys[key.ID].left)&which != 0
}

func (b *backlog) size() (keys, wholeCaches int) {
	b.each(func(d *debts) {
		keys += len(d.keys)
		if d.wholeIsOwed() {
			wholeCaches++
		}
	})
	return keys, wholeCaches
}

// each reads the debts of every cache that has any.
func (b *backlog) each(read func(*debts)) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, d := range b.caches {
		read(d)
	}
}

// edit changes the debts of one cache.
func (b *backlog) edit(space *wire.Space, change func(*debts)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.caches[space.Name]
	if d == nil {
		d = &debts{space: space, keys: map[string]debt{}}
	}
	change(d)
	if b.caches == nil {
		b.caches = map[string]*debts{}
	}
	if d.wholeIsOwed() || len(d.keys) > 0 {
		b.caches[space.Name] = d
	} else {
		delete(b.caches, space.Name)
	}
	b.hasDebt.Store(len(b.caches) > 0)
}

// add takes tasks of one cache. It reports whether they passed the limit, so that the whole cache is owed.
func (b *backlog) add(space *wire.Space, tasks []task, terms debt) (whole bool) {
	b.edit(space, func(d *debts) {
		terms.failed = b.clock.Add(1)
		all := terms
		for _, t := range tasks {
			all.left |= t.left
			if t.left != 0 && len(d.keys) <= b.limit {
				d.keys[t.key.ID] = d.keys[t.key.ID].plus(terms).plus(debt{left: t.left})
			}
		}
		whole = len(d.keys) > b.limit
		if whole {
			d.oweWhole(all)
		}
	})
	return whole
}

// remove drops the debts that a later write of these keys has paid. One whose commit is in doubt stays.
func (b *backlog) remove(tasks []task, sent uint64) {
	for _, t := range tasks {
		key := t.key
		if !b.owes(key, allSteps) {
			continue
		}
		b.edit(key.Space, func(d *debts) {
			if one := d.keys[key.ID]; one.failed <= sent && one.doubt == 0 && !one.together {
				delete(d.keys, key.ID)
			}
		})
	}
}

// reduce cuts a debt down to the steps that its retry has left.
func (b *backlog) reduce(t task, sent uint64) {
	b.edit(t.key.Space, func(d *debts) {
		one, found := d.keys[t.key.ID]
		switch {
		case !found || one.failed > sent || one.together:
		case t.left == 0:
			delete(d.keys, t.key.ID)
		default:
			one.left = t.left
			d.keys[t.key.ID] = one
		}
	})
}

// separate follows a round of marks on all the debts that go together. Each can now be paid alone.
func (b *backlog) separate(keys []wire.Key, sent uint64) {
	for _, key := range keys {
		b.edit(key.Space, func(d *debts) {
			if one, found := d.keys[key.ID]; found && one.failed <= sent {
				one.together = false
				d.keys[key.ID] = one
			}
		})
	}
}

// addClear keeps a Clear that failed. The retry goes on from where it stopped, unless a write has failed since it began.
func (b *backlog) addClear(c *clearing) {
	b.edit(c.space, func(d *debts) {
		resumable := d.total().failed <= c.sent
		failed := b.clock.Add(1)
		d.oweWhole(debt{left: allSteps, failed: failed})
		if resumable {
			c.sent = failed
			d.clearing = c
		}
	})
}
