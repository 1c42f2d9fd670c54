// Package write is the write path, over keys of any cache: mark, commit, unmark,
// invalidate and Clear. StaleTaskFence.tla and Clear.tla specify it.
//
// A change that follows a commit must not be forgotten. If Redis does not take it,
// it goes into the backlog, which is retried, and which this store's reads obey.
package write

import (
	"context"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// Tiers is what a write needs from the local tiers.
type Tiers interface {
	// Announce returns nil once no store serves an older copy of these keys.
	Announce(context.Context, []wire.Key) error
	// Forget removes this store's own copies.
	Forget([]wire.Key)
}

// Config is what a Writer needs from its store.
type Config struct {
	Link *link.Link
	Pool *work.Pool
	// Tiers is nil if no store has a local tier.
	Tiers Tiers
	// Filters says that some store may have a Bloom filter.
	Filters bool
	// MarkTTL is how long after a write has failed, or its process has died, its commit may still take effect.
	// The store limits it to 30 minutes, so that MarkLifetime is under [wire.MaxMarkLifetime].
	MarkTTL time.Duration
	// ReplicaLag, if set, is how far loaders' replicas may be behind. SlotOf then gives the tag of a key's slot.
	ReplicaLag time.Duration
	SlotOf     func(id string) wire.Key
	// MaxBacklog is how many keys of a cache the backlog holds. Past it, it holds the whole cache.
	MaxBacklog int
	// Postponed is told when keys of a cache, or all of it, go into the backlog.
	Postponed func(cache string, whole bool, cause error)
}

// Writer makes the writes of one store.
type Writer struct {
	Config
	backlog backlog
}

// New returns a writer. Its store runs RetryKeys and RetryDueClears.
func New(config Config) *Writer {
	return &Writer{Config: config, backlog: backlog{limit: config.MaxBacklog}}
}

// Invalidate removes the entries of keys after a commit.
func (w *Writer) Invalidate(ctx context.Context, keys []wire.Key) error {
	return w.afterCommit(ctx, w.tasksOf(wire.Invalidate, keys))
}

// InvalidateTogether is Invalidate for keys whose values may be built from each other. It marks
// them all first. In one round, a page could be loaded again from a cached row that is about to go.
func (w *Writer) InvalidateTogether(ctx context.Context, keys []wire.Key) error {
	held, err := w.mark(ctx, keys)
	if err != nil {
		return w.postponeTogether(keys, err)
	}
	return held.unmark()
}

func (w *Writer) postponeTogether(keys []wire.Key, cause error) error {
	return w.postpone(w.tasksOf(wire.Invalidate, keys), debt{together: true}, cause)
}

// afterCommit makes a change, or else postpones it.
func (w *Writer) afterCommit(ctx context.Context, tasks []task) error {
	sent := w.backlog.now()
	if err := w.apply(ctx, tasks); err != nil {
		return w.postpone(tasks, debt{}, err)
	}
	w.backlog.remove(tasks, sent)
	return nil
}

// Publish follows a Set or a Refresh: the key may be new, and local tiers may hold its old value.
func (w *Writer) Publish(ctx context.Context, key wire.Key, stored bool) error {
	tasks := w.tasksOf(nil, []wire.Key{key})
	err := w.apply(ctx, tasks)
	if err == nil {
		return nil
	}
	if !stored {
		tasks[0].left |= changeEntry | announce
	}
	return w.postpone(tasks, debt{}, err)
}

// postpone leaves the steps that failed to the background, on the terms of a debt.
// The backlog comes before Forget: a read either finds its key there, or began in time for Forget to void its copy.
func (w *Writer) postpone(tasks []task, terms debt, cause error) error {
	for _, sameCache := range byCache(tasks) {
		space := sameCache[0].key.Space
		if whole := w.backlog.add(space, sameCache, terms); whole {
			w.postponed([]wire.Key{{Space: space}}, cause)
		} else {
			w.postponed(keysOf(sameCache), cause)
		}
	}
	return notInvalidated(cause)
}

// postponed takes keys of one cache.
func (w *Writer) postponed(keys []wire.Key, cause error) {
	if w.Tiers != nil {
		w.Tiers.Forget(keys)
	}
	w.Postponed(keys[0].Space.Name, keys[0].Whole(), cause)
}

func notInvalidated(cause error) error { return fmt.Errorf("%w: %w", errs.ErrNotInvalidated, cause) }

// EntryIsOwed reports whether a key's entry may be stale, because a change to it is in the backlog.
func (w *Writer) EntryIsOwed(key wire.Key) bool { return w.backlog.owes(key, changeEntry) }

// AnythingIsOwed reports whether any step of a key's write is in the backlog.
func (w *Writer) AnythingIsOwed(key wire.Key) bool { return w.backlog.owes(key, allSteps) }

// Backlog counts the keys and the whole caches in the backlog.
func (w *Writer) Backlog() (keys, wholeCaches int) { return w.backlog.size() }
