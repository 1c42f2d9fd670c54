package write

import (
	"cmp"
	"context"
	"fmt"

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
	allSteps    = changeEntry | addToFilter | announce
)

// task is a write's work on one key.
type task struct {
	key     wire.Key
	change  *wire.Change
	left    steps
	pending <-chan struct{} // set if the change is still on its way; see [link.Reply]
}

// tasksOf gives each key every step that is not ruled out. With no change, the entries stay as they are.
func (w *Writer) tasksOf(change *wire.Change, keys []wire.Key) []task {
	left := allSteps
	if change == nil {
		left &^= changeEntry
	}
	if !w.Filters {
		left &^= addToFilter
	}
	tasks := make([]task, len(keys))
	for i, key := range keys {
		tasks[i] = task{key: key, change: change, left: left}
	}
	return tasks
}

// apply takes every step that it can, and crosses it off. It returns nil if none is left.
func (w *Writer) apply(ctx context.Context, tasks []task) error {
	sendErr := w.send(ctx, tasks)
	announceErr := w.announceChanged(ctx, tasks)
	return cmp.Or(sendErr, announceErr)
}

// send adds the keys to their filters and changes their entries, in one round trip.
func (w *Writer) send(ctx context.Context, tasks []task) (failure error) {
	type part struct {
		*task
		step steps
	}
	parts := make([]part, 0, 2*len(tasks))
	for i := range tasks {
		for _, step := range [...]steps{addToFilter, changeEntry} {
			if tasks[i].left&step != 0 {
				parts = append(parts, part{&tasks[i], step})
			}
		}
	}
	w.Link.Each(ctx, len(parts),
		func(i int) wire.Call {
			p := parts[i]
			if p.step == addToFilter {
				return wire.AddToFilter(p.key)
			}
			return p.change.Of(p.key.ID)
		},
		func(i int, reply link.Reply) {
			p := parts[i]
			if p.step == changeEntry {
				p.pending = reply.Pending
			}
			switch {
			case reply.Err != nil:
				failure = cmp.Or(failure, reply.Err)
			case p.step == changeEntry && !wire.Done(reply.Text):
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
			w.Link.Post(undoing.Of(t.key.ID))
		} else {
			later = append(later, t)
		}
	}
	if later == nil {
		return
	}
	w.Pool.Go(func() {
		for _, t := range later {
			<-t.pending
			w.Link.Post(undoing.Of(t.key.ID))
		}
	})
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
