package system

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// get mostly reads again after a load, since only a hit leaves a local copy for a write to void.
func (w *world) get(s step) {
	w.read(w.newCall(s, "Get", []*key{s.key}), func(r result) {
		if s.in.local && r.outcome.Stored && !w.healed && !s.in.closing && s.dice.chance(80) {
			w.peek(step{dice: s.dice, in: s.in, key: s.key})
		}
	})
}

func (w *world) peek(s step)    { w.read(w.newCall(s, "Peek", []*key{s.key}), ignore) }
func (w *world) refresh(s step) { w.read(w.newCall(s, "Refresh", []*key{s.key}), ignore) }
func (w *world) getMany(s step) { w.read(w.newCall(s, "GetMany", w.someKeys(s)), ignore) }

func (w *world) readAll(s step) {
	w.read(w.newCall(s, "GetMany", w.keys[s.key.cache][:w.Keys]), ignore)
}

// hurriedGet has a deadline that a Redis which hangs would outlast, and a loader that takes no time.
func (w *world) hurriedGet(s step) {
	if s.key.row != nil {
		s.key = s.key.row
	}
	c := w.newCall(s, "Get", []*key{s.key})
	c.hurried = true
	c.ctx, c.cancel = context.WithTimeout(w.ctx, s.dice.between(w.Timeout/2, w.Timeout))
	w.read(c, ignore)
}

// hangOrigin has callers of one key give up, one after another, on loaders that run on.
func (w *world) hangOrigin(s step) {
	const callers, gap = 16, 25 * ms
	end := time.Now().Add(callers*gap + beat)
	hanging := step{dice: s.dice, in: s.in, load: func(l *load) { w.at(end, func() { w.failLoad(l, errOrigin) }) }}
	for i := range callers {
		w.after(time.Duration(i)*gap, func() {
			c := w.newCall(hanging, "Get", []*key{s.key})
			c.stubborn = true
			w.after(gap*9/10, c.cancel)
			if !s.in.closing && !s.in.crashed && !w.healed {
				w.evict(s.key.id)
				w.read(c, ignore)
			}
		})
	}
	w.at(end, s.done)
}

func (w *world) setKey(s step) {
	if s.key.cache == pages || s.key.writers > 0 || s.key.Origin().Absent {
		s.done()
		return
	}
	w.set(w.newCall(s, "Set", []*key{s.key}))
}

// cancelCall takes the call that a contest holds, or else any.
func (w *world) cancelCall(s step) {
	if s.call == nil && len(w.calls) > 0 {
		s.call = s.dice.oneOf(w.calls...)
	}
	if c := s.call; c != nil && c.within == nil && c.kind != "Close" {
		w.log(idsOf(c.keys), "%v is cancelled", c)
		c.cancel()
	}
	s.done()
}

// someKeys returns the step's key among others of its cache, and at times all the bulk keys.
func (w *world) someKeys(s step) []*key {
	all := w.keys[s.key.cache]
	keys := s.dice.someOf(s.dice.oneOf(0., 15, 50), without(all[:w.Keys], s.key)...)
	if w.BulkKeys > 0 && s.key.cache == rows && w.bulkCalls < 8 && s.dice.chance(50) {
		w.bulkCalls++
		keys = without(all, s.key)
	}
	return slices.Insert(keys, s.dice.IntN(len(keys)+1), s.key)
}

// someChanges covers the step's key, by itself or by a tag. A row mostly comes with its page.
func (w *world) someChanges(s step) (keys []*key, tags []string) {
	d := s.dice
	for _, k := range append(d.someOf(30, w.anyKey(d), w.anyKey(d)), s.key) {
		named := []*key{k}
		if all := k.allTags(); all != nil && d.chance(60) {
			tags = append(tags, d.oneOf(all...))
			named = nil
		}
		if k.row != nil && d.chance(90) {
			named = append(named, k.row)
		}
		if k.page != nil && d.chance(70) {
			named = append(named, k.page)
		}
		keys = append(keys, only(named, func(k *key) bool { return !slices.Contains(keys, k) })...)
	}
	return keys, tags
}

func (in *instance) changes(keys []*key, tags []string) *resicache.Changes {
	changes := &resicache.Changes{}
	for _, k := range keys {
		in.caches[k.cache].addTo(changes, k.name)
	}
	changes.AddTags(tags...)
	return changes
}

type commitFunc = func(context.Context) error

func (w *world) updateKeys(s step) {
	if x := w.newWrite(s, "Update", w.someKeys(s), nil); x != nil {
		w.update(x, func(commit commitFunc) error {
			return x.in.caches[s.key.cache].UpdateMany(x.ctx, namesOf(x.keys), commit)
		})
	}
}

func (w *world) invalidateKeys(s step) { w.invalidate(s, w.someKeys(s)) }

func (w *world) invalidate(s step, keys []*key) {
	if x := w.newWrite(s, "Invalidate", keys, nil); x != nil {
		w.announce(x, func() error { return x.in.caches[s.key.cache].Invalidate(x.ctx, namesOf(x.keys)...) })
	}
}

func (w *world) commitChanges(s step) {
	keys, tags := w.someChanges(s)
	w.commitTogether(s, keys, tags)
}

func (w *world) commitTogether(s step, keys []*key, tags []string) {
	if x := w.newWrite(s, "Commit", keys, tags); x != nil {
		w.update(x, func(commit commitFunc) error { return x.in.store.Commit(x.ctx, x.in.changes(keys, tags), commit) })
	}
}

func (w *world) invalidateChanges(s step) {
	keys, tags := w.someChanges(s)
	w.invalidateTogether(s, keys, tags)
}

func (w *world) invalidateTogether(s step, keys []*key, tags []string) {
	if x := w.newWrite(s, "Store.Invalidate", keys, tags); x != nil {
		w.announce(x, func() error { return x.in.store.Invalidate(x.ctx, x.in.changes(keys, tags)) })
	}
}

// invalidateTag names one tag of the key and nothing else, if it has any.
func (w *world) invalidateTag(s step) {
	if all := s.key.allTags(); all != nil {
		w.invalidateTogether(s, nil, []string{s.dice.oneOf(all...)})
	} else {
		w.invalidateKeys(s)
	}
}

// commitNested is one transaction, part of whose keys are named by a call inside it that returns before the commit.
func (w *world) commitNested(s step) {
	keys, tags := w.someChanges(s)
	x := w.newWrite(s, "nested Commit", keys, tags)
	if x == nil {
		return
	}
	half := len(keys) / 2
	w.update(x, func(commit commitFunc) error {
		var innerErr error
		err := x.in.store.Commit(x.ctx, x.in.changes(keys[:half], tags), func(ctx context.Context) error {
			innerErr = x.in.store.Commit(ctx, x.in.changes(keys[half:], nil), func(context.Context) error { return nil })
			if innerErr != nil {
				return resicache.RolledBack(innerErr)
			}
			return commit(ctx)
		})
		if innerErr != nil {
			return resicache.ErrNotRun // the transaction has not reached its commit
		}
		return err
	})
}

// commitBadChanges names a tag that cannot be one. If its commit ran, the values that it meant would stay stale.
func (w *world) commitBadChanges(s step) {
	w.begin(w.newCall(s, "Commit", nil), func(c *call) func() {
		err := s.in.store.Commit(c.ctx, s.in.changes([]*key{s.key}, []string{""}), func(context.Context) error { return nil })
		return func() {
			if !errors.Is(err, resicache.ErrNotRun) {
				w.violate("P1", s.key.id, "%v had a bad tag among its changes, and returned %v", c, err)
			}
		}
	})
}

func (w *world) clearCache(s step) {
	if x := w.newWrite(s, "Clear", w.keys[s.key.cache], nil); x != nil {
		w.announce(x, func() error { return x.in.caches[s.key.cache].Clear(x.ctx) })
	}
}

// refreshAfterCommit tells of a commit by Refresh alone, which does not count as a write where replicas lag.
func (w *world) refreshAfterCommit(s step) {
	if w.ReplicaLag > 0 || s.key.cache == pages {
		w.refresh(s)
		return
	}
	x := w.newWrite(s, "Refresh", []*key{s.key}, nil)
	if x == nil {
		return
	}
	w.commit(x, false)
	x.noMoreCommits()
	w.read(x.call, func(r result) {
		w.writes = without(w.writes, x)
		if r.err == nil {
			w.keepPromise(x)
		}
	})
}

func (w *world) rebuildFilter(s step) {
	if s.in.bloom && w.hasBloom(s.key.cache) {
		w.begin(w.newCall(step{dice: s.dice, in: s.in}, "RebuildBloom", nil), func(c *call) func() {
			err := s.in.caches[s.key.cache].RebuildBloom(c.ctx)
			return func() { w.log([]string{s.key.cache.filterID()}, "%v returns %v", c, err) }
		})
	}
	s.done()
}
