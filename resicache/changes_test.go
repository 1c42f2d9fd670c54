package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// changeSet is some keys and tags of a write.
type changeSet struct{ keys, tags []string }

// changeSets have none, one and several of each, and sizes at which a slice has room to spare.
func changeSets() (all []changeSet) {
	for _, keys := range []int{0, 1, 3} {
		for tags := range 3 {
			all = append(all, changeSet{numberedTags("k", keys), numberedTags("t", tags)})
		}
	}
	return all
}

func (s changeSet) on(c *instance) *resicache.Changes {
	changes := keyChanges(c, s.keys...)
	changes.AddTags(s.tags...)
	return changes
}

// ids returns its Redis keys, in the form of world.marked.
func (s changeSet) ids() map[string]bool {
	ids := map[string]bool{}
	for _, key := range s.keys {
		ids[id(key)] = true
	}
	for _, tag := range s.tags {
		ids[tagID(tag)] = true
	}
	return ids
}

type callersValue struct{}

// Each write changes the list that it was given, and has another write nested in it.
func TestWriteHoldsJustTheMarksThatItBeganWithAndThoseOfNestedWrites(t *testing.T) {
	const markTTL = 30 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MarkTTL: markTTL, NoLocalTiers: true, NoBloomGuards: true}).cache(options{})
		ctx, cancel := context.WithTimeout(context.WithValue(w.ctx, callersValue{}, "kept"), time.Hour)
		defer cancel()
		try := func(set changeSet, result error, call func(write func(context.Context) error) error, scribble func()) {
			want, runs := set.ids(), 0
			want[id("nested")] = true
			err := call(func(inner context.Context) error {
				runs++
				_, hasDeadline := inner.Deadline()
				check(w, hasDeadline && inner.Value(callersValue{}) == "kept", "the write has not its caller's context")
				scribble()
				ok(w, c.Update(inner, "nested", returning(nil)))
				equal(w, w.marked(), want)
				return result
			})
			check(w, runs == 1 && errors.Is(err, result), "%v was run %d times, and gave %v", set, runs, err)
			if result == errOrigin { //nolint:errorlint // and not rolled back
				equal(w, w.marked(), want)
				time.Sleep(markTTL + time.Millisecond)
			}
			equal(w, w.marked(), map[string]bool{})
		}
		for _, set := range changeSets() {
			for _, result := range []error{nil, resicache.RolledBack(errOrigin), errOrigin} {
				changes := set.on(c)
				try(set, result, func(write func(context.Context) error) error { return c.Commit(ctx, changes, write) }, func() {
					changes.Add(c.Cache, "too late")
					changes.AddTags("too late")
				})
				if keys := slices.Clone(set.keys); set.tags == nil {
					try(set, result, func(write func(context.Context) error) error { return c.UpdateMany(ctx, keys, write) }, func() { clear(keys) })
				}
			}
		}
	})
}

func TestStoreInvalidatesNoChangeUntilAllAreMarked(t *testing.T) {
	inBubble(t, func(w *world) {
		n, stepper := w.steppedStore(storeOptions{NoLocalTiers: true, NoBloomGuards: true})
		c := n.cache(options{})
		try := func(set changeSet, call func() error, want error) {
			marked := map[string]bool{}
			note := sync.OnceFunc(func() { maps.Copy(marked, w.marked()) })
			stepper.take.Store(new(func(step string, send func() error) error {
				if step != lua.Mark.Name {
					note()
				}
				return send()
			}))
			is(w, call(), want)
			equal(w, marked, set.ids())
			equal(w, w.marked(), map[string]bool{})
		}
		pastAValuesLimit := changeSet{numberedTags("k", resicache.MaxTags+1), numberedTags("t", resicache.MaxTags+1)}
		for _, set := range append(changeSets(), pastAValuesLimit) {
			try(set, func() error { return n.Invalidate(w.ctx, set.on(c)) }, nil)
			if set.keys == nil {
				try(set, func() error { return n.InvalidateTags(w.ctx, set.tags...) }, nil)
				try(set, func() error { return n.InvalidateTags(w.ctx, append([]string{""}, set.tags...)...) }, resicache.ErrInvalid)
			}
		}
	})
}

func TestBadChangeAnywhereStopsACommitButNoOtherInvalidation(t *testing.T) {
	inBubble(t, func(w *world) {
		c, foreign := w.plainStore(0).cache(options{}), w.plainStore(0).cache(options{})
		keys, tooLong := numberedTags("k", 3), strings.Repeat("k", resicache.MaxKeyBytes+1)
		invalidates := func(call func() error) {
			w.Helper()
			for _, key := range keys {
				w.plant(key, "old")
			}
			check(w, call() != nil, "the bad change is not reported")
			equal(w, w.entry("k0")+w.entry("k1")+w.entry("k2"), "")
		}
		for at := range len(keys) + 1 {
			mixed := slices.Insert(slices.Clone(keys), at, tooLong)
			invalidates(func() error { return c.Invalidate(w.ctx, mixed...) })
			is(w, c.UpdateMany(w.ctx, mixed, returning(errOrigin)), resicache.ErrNotRun)

			for name, addBad := range map[string]func(*resicache.Changes){
				"key":   func(ch *resicache.Changes) { ch.Add(c.Cache, tooLong) },
				"tag":   func(ch *resicache.Changes) { ch.AddTags("") },
				"cache": func(ch *resicache.Changes) { ch.Add((*resicache.Cache[string, string])(nil), "k") },
				"store": func(ch *resicache.Changes) { ch.Add(foreign.Cache, "k") },
			} {
				var changes resicache.Changes
				if at > 0 {
					changes.Add(c.Cache, keys[:at]...)
				}
				addBad(&changes)
				changes.Add(c.Cache, keys[at:]...)
				changes.AddTags("t")
				for range 2 {
					is(w, c.Commit(w.ctx, &changes, returning(errOrigin)), resicache.ErrNotRun)
				}
				if name == "store" && at == 0 { // the changes are the other store's
					is(w, c.Store.Invalidate(w.ctx, &changes), resicache.ErrInvalid)
				} else {
					invalidates(func() error { return c.Store.Invalidate(w.ctx, &changes) })
				}
			}
		}
	})
}

func TestChangesOfTagsAloneServeAnyStore(t *testing.T) {
	inBubble(t, func(w *world) {
		changes := tagChanges("t")
		for _, namespace := range []string{"one", "two"} {
			ok(w, w.store(storeOptions{Namespace: namespace, NoLocalTiers: true}).Commit(w.ctx, changes, func(context.Context) error {
				equal(w, w.marked(), map[string]bool{namespace + ":#tag:t": true})
				return nil
			}))
		}
	})
}

func TestWriteThatRanHasFailedWhateverItsErrorMatches(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(options{})
		for i, cause := range []error{
			resicache.ErrNotRun, resicache.ErrNotInvalidated, resicache.ErrClosed, resicache.ErrInvalid, resicache.ErrTooLarge,
			resicache.ErrUnavailable, resicache.ErrOverloaded, resicache.ErrNotFound, context.Canceled, context.DeadlineExceeded,
		} {
			key := fmt.Sprint(i)
			ctx, cancel := context.WithCancel(w.ctx)
			failsOnlyWith(w, c.Update(ctx, key, func(ctx context.Context) error {
				defer cancel()
				return c.Update(ctx, "inner", returning(resicache.RolledBack(cause)))
			}), resicache.ErrWriteFailed)
			check(w, strings.HasPrefix(w.entry(key), "M"), "after %v, the outer write counts as rolled back", cause)
		}
	})
}
