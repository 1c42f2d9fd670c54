package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

var errTooManyWriters = fmt.Errorf("%w: the key has %d writers at once", errs.ErrOverloaded, wire.MaxWriters)

// steps is a set of the things that a write does for a key. On Cluster each may
// need another primary, so each can fail, and be retried, alone.
type steps uint8

const (
	changeEntry steps = 1 << iota
	addToFilter       // any write may be a creation, and another instance may use the filter
	announce          // to the local tiers, after the entry has changed
	changeSlot        // the tag of its slot, which tells loaders that a replica may lack the write
	allSteps    = changeEntry | addToFilter | announce | changeSlot
)

// task is a write's work on one key.
type task struct {
	key      wire.Key
	change   *wire.Change
	left     steps
	unmarked bool              // the entry did not have the writer's mark when it was changed
	pending  []<-chan struct{} // for the calls that are still on their way; see [link.Reply]
}

func (t *task) notePending(reply link.Reply) {
	if reply.Pending != nil {
		t.pending = append(t.pending, reply.Pending)
	}
}

// tasksOf gives each key every step that is not ruled out. With no change, the entries stay as they are.
func (w *Writer) tasksOf(change *wire.Change, keys []wire.Key) []task {
	tasks := make([]task, len(keys))
	for i, key := range keys {
		left := announce
		if change != nil {
			left |= changeEntry
		}
		if change != nil && w.hasSlot(key) {
			left |= changeSlot
		}
		if w.hasFilter(key.Space) {
			left |= addToFilter
		}
		tasks[i] = task{key: key, change: change, left: left}
	}
	return tasks
}

func (w *Writer) hasSlot(key wire.Key) bool        { return w.ReplicaLag > 0 && !key.Space.HoldsTags() }
func (w *Writer) hasFilter(space *wire.Space) bool { return w.Filters && !space.HoldsTags() }

// apply takes every step that it can, and crosses it off. It returns nil if none is left.
func (w *Writer) apply(ctx context.Context, tasks []task) error {
	sendErr := w.send(ctx, tasks)
	announceErr := w.announceChanged(ctx, tasks)
	return cmp.Or(sendErr, announceErr)
}

// send takes every step but announce. That is one round trip, unless some slots come first.
func (w *Writer) send(ctx context.Context, tasks []task) error {
	var slotErr error
	if slices.ContainsFunc(tasks, task.slotComesFirst) {
		slotErr = w.round(ctx, tasks, func(t task) steps {
			if t.slotComesFirst() {
				return t.left &^ changeEntry
			}
			return 0
		})
	}
	return cmp.Or(slotErr, w.round(ctx, tasks, func(t task) steps {
		if t.slotComesFirst() { // and has failed
			return 0
		}
		return t.left
	}))
}

// slotComesFirst guards against this: the entry goes, a reader takes the lease, finds the slot's
// tag still old, and caches what a replica has. Marks need no order, since the commit waits for both.
func (t task) slotComesFirst() bool { return t.left&changeSlot != 0 && !t.change.Marks() }

// round sends some steps of each task at once.
func (w *Writer) round(ctx context.Context, tasks []task, stepsOf func(task) steps) (failure error) {
	type part struct {
		*task
		step steps
	}
	parts := make([]part, 0, 2*len(tasks))
	for i := range tasks {
		due := stepsOf(tasks[i])
		for _, step := range [...]steps{addToFilter, changeSlot, changeEntry} {
			if due&step != 0 {
				parts = append(parts, part{&tasks[i], step})
			}
		}
	}
	w.Link.Each(ctx, len(parts),
		func(i int) wire.Call {
			p := parts[i]
			switch p.step {
			case addToFilter:
				return wire.AddToFilter(p.key)
			case changeSlot:
				return p.change.Of(w.SlotOf(p.key.ID))
			}
			return p.change.Of(p.key)
		},
		func(i int, reply link.Reply) {
			p := parts[i]
			p.notePending(reply)
			done, absent := wire.ParseChange(reply.Text)
			if p.step == changeEntry {
				p.unmarked = absent
			}
			switch {
			case reply.Err != nil:
				failure = cmp.Or(failure, reply.Err)
			case p.step != addToFilter && !done:
				failure = cmp.Or(failure, errTooManyWriters)
			default:
				p.left &^= p.step
			}
		})
	return failure
}

// announceChanged passes over the entries that have not changed yet: a tier would copy the old value again.
func (w *Writer) announceChanged(ctx context.Context, tasks []task) error {
	var keys []wire.Key
	for _, t := range tasks {
		if t.readyToAnnounce() {
			keys = append(keys, t.key)
		}
	}
	if err := w.announce(ctx, keys); err != nil {
		return err
	}
	for i, t := range tasks {
		if t.readyToAnnounce() {
			tasks[i].left &^= announce
		}
	}
	return nil
}

func (t task) readyToAnnounce() bool { return t.left&announce != 0 && t.left&changeEntry == 0 }

func (w *Writer) announce(ctx context.Context, keys []wire.Key) error {
	if w.Tiers == nil || len(keys) == 0 {
		return nil
	}
	return w.Tiers.Announce(ctx, keys)
}

// undo sends a change that takes back those of some tasks, and waits for nothing. It
// holds it back while they are on their way: if it overtook them, they would stay.
func (w *Writer) undo(tasks []task, undoing *wire.Change) {
	var later []task
	for _, t := range tasks {
		if t.pending == nil {
			w.post(undoing, t.key)
		} else {
			later = append(later, t)
		}
	}
	if later == nil {
		return
	}
	w.Pool.Go(func() {
		for _, t := range later {
			for _, answered := range t.pending {
				<-answered
			}
			w.post(undoing, t.key)
		}
	})
}

func (w *Writer) post(change *wire.Change, key wire.Key) {
	if w.hasSlot(key) {
		w.Link.Post(change.Of(w.SlotOf(key.ID)))
	}
	w.Link.Post(change.Of(key))
}

func keysOf(tasks []task) []wire.Key {
	keys := make([]wire.Key, len(tasks))
	for i, t := range tasks {
		keys[i] = t.key
	}
	return keys
}

func byCache(tasks []task) map[string][]task {
	groups := map[string][]task{}
	for _, t := range tasks {
		name := t.key.Space.Name
		groups[name] = append(groups[name], t)
	}
	return groups
}
