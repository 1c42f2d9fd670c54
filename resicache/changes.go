package resicache

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Changes collects the keys and tags that one transaction changes, in any caches of
// one store. The zero value is ready. It does no I/O, and is not safe for concurrent use.
//
// It takes up to [MaxUpdateKeys] different keys and tags. One that is bad, or too many,
// is reported by [Store.Commit] and [Store.Invalidate].
type Changes struct {
	store *Store // of its caches
	keys  []wire.Key
	tags  []string
	added map[change]bool
	err   error
}

// change is an entry's id or a tag's name.
type change struct{ id, tag string }

// Add notes keys of a cache that the transaction creates, changes or deletes.
func (ch *Changes) Add[K comparable, V any](cache *Cache[K, V], keys ...K) {
	if cache == nil {
		ch.fail(errs.Invalid("Changes: a cache is nil"))
		return
	}
	if ch.store != nil && ch.store != cache.store {
		ch.fail(errOtherStore)
		return
	}
	ch.store = cache.store
	for _, key := range keys {
		id, err := cache.keys.ID(key)
		if err != nil {
			ch.fail(err)
		} else if ch.admit(change{id: id}) {
			ch.keys = append(ch.keys, cache.keyOf(id))
		}
	}
}

// AddTags notes tags whose values the transaction outdates, in every cache of the store.
func (ch *Changes) AddTags(names ...string) {
	for _, name := range names {
		if err := tags.CheckName(name); err != nil {
			ch.fail(err)
		} else if ch.admit(change{tag: name}) {
			ch.tags = append(ch.tags, name)
		}
	}
}

var (
	errOtherStore     = errs.Invalid("Changes: it has a cache of another store")
	errTooManyChanges = fmt.Errorf("%w: Changes has over %d keys and tags", ErrTooLarge, MaxUpdateKeys)
)

// admit reports whether a change is new, and within the limit.
func (ch *Changes) admit(c change) bool {
	if ch.added[c] {
		return false
	}
	if len(ch.added) == MaxUpdateKeys {
		ch.fail(errTooManyChanges)
		return false
	}
	if ch.added == nil {
		ch.added = map[change]bool{}
	}
	ch.added[c] = true
	return true
}

func (ch *Changes) fail(err error) { ch.err = cmp.Or(ch.err, err) }

// keysOn returns the changes that are good for a store, and the error of the first that is not.
func (ch *Changes) keysOn(s *Store) ([]wire.Key, error) {
	if ch == nil {
		return nil, errs.Invalid("changes: it is nil")
	}
	if ch.store != nil && ch.store != s {
		return nil, errOtherStore
	}
	keys := append(make([]wire.Key, 0, len(ch.added)), ch.keys...)
	for _, name := range ch.tags {
		keys = append(keys, s.tags.Space.Key(name))
	}
	return keys, ch.err
}

// Commit runs a transaction's commit with all its changes marked. It is [Cache.Update]
// for several caches and for tags, at the cost of one, and has the same errors. Only the
// commit needs to be inside, so a transaction that fails earlier costs Redis nothing.
//
// With [ErrNotRun], commit was not called: roll the transaction back.
// What is added to changes once Commit has begun is not covered.
func (s *Store) Commit(ctx context.Context, changes *Changes, commit func(context.Context) error) error {
	keys, err := changes.keysOn(s)
	return s.update(ctx, Chain{Op: OpCommit, Keys: len(keys)}, keys, err, commit)
}

// Invalidate removes keys and tags after a commit that was made elsewhere. It takes the
// round trips of Commit, so that no value is built anew from a cached one that is
// about to go. It fails as [Cache.Invalidate] does, and a bad change does not stop the others.
func (s *Store) Invalidate(ctx context.Context, changes *Changes) error {
	keys, err := changes.keysOn(s)
	invalidate := func(ctx context.Context) error { return s.writer.InvalidateTogether(ctx, keys) }
	return errors.Join(err, s.perform(ctx, Chain{Op: OpInvalidate, Keys: len(keys)}, invalidate))
}

// InvalidateTags is Invalidate for tags alone. Its cost does not depend on how many values have them.
func (s *Store) InvalidateTags(ctx context.Context, tags ...string) error {
	var changes Changes
	changes.AddTags(tags...)
	return s.Invalidate(ctx, &changes)
}

// RolledBack wraps the error of a write or a commit that has surely changed nothing,
// so that its keys can be cached again at once. After any other error they stay marked
// for [StoreOptions.MarkTTL], because the commit may yet take effect. It returns nil for nil.
func RolledBack(err error) error {
	if err == nil {
		return nil
	}
	return rolledBack{err}
}

type rolledBack struct{ error }

func (r rolledBack) Unwrap() error        { return r.error }
func (r rolledBack) Is(target error) bool { return target == errs.ErrRolledBack }
