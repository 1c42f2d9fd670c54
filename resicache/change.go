package resicache

import (
	"cmp"
	"context"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var errTooManyWriters = fmt.Errorf("%w: the key has 1024 writers at once", ErrOverloaded)

// steps is a set of the things that a write does for a key. On Cluster each may
// need another primary, so each can fail, and be retried, alone.
type steps uint8

const (
	changeEntry steps = 1 << iota
	addToFilter       // any write may be a creation, and another instance may use the filter
	announce          // to the local tiers, after the entry has changed
	allSteps    = changeEntry | addToFilter | announce
)

// action is a script for an entry, with its arguments.
type action struct {
	script *lua.Script
	args   []string
}

var invalidation = &action{script: lua.Invalidate}

// change is what is left to do for one key.
type change struct {
	id     string
	action *action
	owed   steps
}

// changesOf has every step that configuration does not rule out. With no action, the entries stay as they are.
func (k *keyspace) changesOf(a *action, ids []string) []change {
	owed := allSteps
	if a == nil {
		owed &^= changeEntry
	}
	if k.options.NoBloomGuards {
		owed &^= addToFilter
	}
	changes := make([]change, len(ids))
	for i, id := range ids {
		changes[i] = change{id, a, owed}
	}
	return changes
}

// apply takes every step that it can, and crosses it off. It returns nil if none is left.
func (k *keyspace) apply(ctx context.Context, changes []change) error {
	return cmp.Or(k.send(ctx, changes), k.announceChanged(ctx, changes))
}

// send changes the entries and adds to the filter.
func (k *keyspace) send(ctx context.Context, changes []change) (failure error) {
	type task struct {
		*change
		step steps
	}
	tasks := make([]task, 0, 2*len(changes))
	for i := range changes {
		for _, step := range [...]steps{addToFilter, changeEntry} {
			if changes[i].owed&step != 0 {
				tasks = append(tasks, task{&changes[i], step})
			}
		}
	}
	k.link.Each(ctx, len(tasks),
		func(i int) wire.Call {
			t := tasks[i]
			if t.step == addToFilter {
				return k.bloomOp(lua.BloomAdd, t.id)
			}
			return wire.Call{Script: t.action.script, Key: t.id, Args: t.action.args}
		},
		func(i int, reply link.Reply) {
			switch t := tasks[i]; {
			case reply.Err != nil:
				failure = cmp.Or(failure, reply.Err)
			case t.step == changeEntry && reply.Text != replyDone:
				failure = cmp.Or(failure, errTooManyWriters)
			default:
				t.owed &^= t.step
			}
		})
	return failure
}

// announceChanged returns nil once no local tier has an older copy of the entries that have changed.
func (k *keyspace) announceChanged(ctx context.Context, changes []change) error {
	due := func(c change) bool { return c.owed&(changeEntry|announce) == announce }
	var ids []string
	for _, c := range changes {
		if due(c) {
			ids = append(ids, c.id)
		}
	}
	if ids == nil {
		return nil
	}
	if err := k.announce(ctx, ids); err != nil {
		return err
	}
	for i, c := range changes {
		if due(c) {
			changes[i].owed &^= announce
		}
	}
	return nil
}

// announce takes no ids for the whole cache.
func (k *keyspace) announce(ctx context.Context, ids []string) error {
	if k.options.NoLocalTiers {
		return nil
	}
	return k.roster.Announce(ctx, k.keysOf(ids))
}

func (k *keyspace) keysOf(ids []string) (keys []wire.Key) {
	space := wire.NewSpace(k.options.Namespace, k.name)
	for _, id := range ids {
		keys = append(keys, wire.Key{Space: space, ID: id})
	}
	if keys == nil {
		return []wire.Key{{Space: space}}
	}
	return keys
}
