package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// threeCaches have the key "k", of which the last depends on it by the tag "t" alone.
type threeCaches [3]*instance

func (n *node) threeCaches(o options) (all threeCaches) {
	for i := range all {
		o.Name = fmt.Sprint("c", i)
		if i == 2 {
			o = withTags(o, "t")
		}
		all[i] = n.cache(o)
	}
	return all
}

func (all threeCaches) changes() *resicache.Changes {
	changes := tagChanges("t")
	changes.Add(all[0].Cache, "k")
	changes.Add(all[1].Cache, "k")
	return changes
}

func (all threeCaches) each(do func(c *instance, key, value string), value string) {
	for _, c := range all {
		do(c, "k", value)
	}
}

func keyChanges(c *instance, keys ...string) *resicache.Changes {
	var changes resicache.Changes
	changes.Add(c.Cache, keys...)
	return &changes
}

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestCommitCoversSeveralCachesAndTags(t *testing.T) {
	onTopologies(t, func(w *world) {
		reader, writer := w.store(storeOptions{}).threeCaches(tiered), w.store(storeOptions{}).threeCaches(options{})
		changes := writer.changes()
		reader.each((*instance).holds, "old")
		ok(w, writer[0].Commit(w.ctx, changes, func(context.Context) error {
			reader.each((*instance).readsMarked, "old")
			w.put("k", "new")
			reader.each((*instance).readsMarked, "new")
			return nil
		}))
		reader.each((*instance).warm, "new")

		reader.each((*instance).holds, "new")
		w.put("k", "newer")
		ok(w, writer[0].Store.Invalidate(w.ctx, changes))
		reader.each((*instance).warm, "newer")
	})
}

func TestThreeCachesCostTheRoundTripsOfOne(t *testing.T) {
	inBubble(t, func(w *world) {
		store := w.distantStore(storeOptions{NoLocalTiers: true})
		all := store.threeCaches(options{})
		equal(w, roundTrips(func() { ok(w, all[0].Update(w.ctx, "k", returning(nil))) }), 2)
		equal(w, roundTrips(func() { ok(w, store.Commit(w.ctx, all.changes(), returning(nil))) }), 2)
		equal(w, roundTrips(func() { ok(w, store.Invalidate(w.ctx, all.changes())) }), 2)
		equal(w, roundTrips(func() { ok(w, store.Commit(w.ctx, &resicache.Changes{}, returning(nil))) }), 0)
		equal(w, roundTrips(func() { all.changes() }), 0)
	})
}

func TestObserversSeeOneChainForAllChanges(t *testing.T) {
	inBubble(t, func(w *world) {
		var seen recorder
		store := w.store(storeOptions{Observers: seen.only()})
		changes := store.threeCaches(options{}).changes()
		ok(w, store.Commit(w.ctx, changes, returning(nil)))
		ok(w, store.Invalidate(w.ctx, changes))
		_, paths := seen.take(w)
		equal(w, paths, []string{"commit", "invalidate"})
	})
}

func TestCommitAddsItsKeysToEachBloomFilter(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{Bloom: w.bloom()})
		for _, c := range all[:2] {
			ok(w, c.RebuildBloom(w.ctx))
			c.rejects("k")
		}
		ok(w, all[0].Commit(w.ctx, all.changes(), w.write("k", "created")))
		all[0].loads("k", "created")
		all[1].loads("k", "created")
	})
}

func TestCommitIsNotRunWithBadChanges(t *testing.T) {
	inBubble(t, func(w *world) {
		c, foreign := w.cache(options{}), w.cache(options{})
		mixed, nilCache := keyChanges(c, "k"), keyChanges(c, "k")
		mixed.Add(foreign.Cache, "k")
		nilCache.Add((*resicache.Cache[string, string])(nil), "k")
		tooMany := keyChanges(c, "k")
		tooMany.AddTags(numberedTags("t", resicache.MaxUpdateKeys)...)
		for changes, want := range map[*resicache.Changes]error{
			nil:                      resicache.ErrInvalid,
			nilCache:                 resicache.ErrInvalid,
			mixed:                    resicache.ErrInvalid,
			keyChanges(foreign, "k"): resicache.ErrInvalid,
			tagChanges("t", ""):      resicache.ErrInvalid,
			tooMany:                  resicache.ErrTooLarge,
			tagChanges(strings.Repeat("s3cret", resicache.MaxTagBytes)):    resicache.ErrTooLarge,
			keyChanges(c, strings.Repeat("s3cret", resicache.MaxKeyBytes)): resicache.ErrTooLarge,
		} {
			err := c.Commit(w.ctx, changes, w.write("k", "written"))
			failsOnlyWith(w, err, resicache.ErrNotRun)
			is(w, err, want)
			keepsSecret(w, err.Error())
		}
		is(w, c.Commit(w.ctx, keyChanges(c, "k"), nil), resicache.ErrNotRun, resicache.ErrInvalid)
		c.reads("k", "")
	})
}

func TestChangesTakeTheirLimitAndCountRepeatsOnce(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		changes := keyChanges(c, "k", "k")
		for range 2 {
			changes.AddTags(numberedTags("t", resicache.MaxUpdateKeys-1)...)
		}
		ok(w, c.Commit(w.ctx, changes, w.write("k", "new")))
		c.loads("k", "new")
	})
}

// Keys and tags repeat, are spelled like each other, and are added after the Changes has been used.
func TestCommitMarksAllThatWasEverAddedAndNothingElse(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{NoLocalTiers: true, NoBloomGuards: true}).threeCaches(options{})
		texts := []string{"a", "b", "c", "c0", "c0:a", "rc:c0:a", "rc:c1:b", "rc:#tag:a"}
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			var changes resicache.Changes
			added := map[string]bool{}
			for range 10 {
				some := make([]string, random.IntN(5))
				for i := range some {
					some[i] = texts[random.IntN(len(texts))]
				}
				prefix := tagID("")
				if n := random.IntN(1 + len(all)); n < len(all) {
					prefix = fmt.Sprint("rc:c", n, ":")
					changes.Add(all[n].Cache, some...)
				} else {
					changes.AddTags(some...)
				}
				for _, text := range some {
					added[prefix+text] = true
				}
				ok(w, all[0].Commit(w.ctx, &changes, func(context.Context) error {
					equal(w, w.marked(), added)
					return nil
				}))
			}
			equal(w, w.marked(), map[string]bool{})
		}
	})
}

// marked returns the Redis keys that hold a mark.
func (w *world) marked() map[string]bool {
	keys, marked := w.redis.Keys(w.ctx, "*").Val(), map[string]bool{}
	for i, entry := range w.redis.MGet(w.ctx, keys...).Val() {
		isRecord := strings.HasSuffix(keys[i], ":primary") // which begins with a random identity
		if text, _ := entry.(string); strings.HasPrefix(text, "M") && !isRecord {
			marked[keys[i]] = true
		}
	}
	return marked
}

// There are more keys than one batch to Redis or one announcement takes. The spare ones fill each call up to its limit.
func TestLargeWriteMissesNoKey(t *testing.T) {
	expect.Long(t)
	const rows = 1100
	onReal(t, func(w *world) {
		o := options{LocalEntries: 2 * rows, Tags: func(key string) []string { return []string{key} }}
		reader, writer := w.cache(o), w.store(storeOptions{NoBloomGuards: true}).cache(options{})
		keys, want := w.putMany(rows)
		among := func(total int) []string {
			return slices.Concat(keys[:rows/2], numberedTags("spare", total-rows), keys[rows/2:])
		}
		reader.holds("first", "v")
		reader.many(keys...)
		for name, write := range map[string]func() error{
			"Invalidate":     func() error { return writer.Invalidate(w.ctx, among(resicache.MaxUpdateKeys+1)...) },
			"UpdateMany":     func() error { return writer.UpdateMany(w.ctx, among(resicache.MaxUpdateKeys), returning(nil)) },
			"InvalidateTags": func() error { return writer.InvalidateTags(w.ctx, keys...) },
			"Clear":          func() error { return writer.Clear(w.ctx) },
		} {
			reader.many(keys...) // keeps the copies
			for _, key := range keys {
				w.put(key, name)
				want[key] = name
			}
			ok(w, write())
			check(w, maps.Equal(reader.many(keys...), want), "%s left a key stale", name)
		}
	})
}

func TestBadChangeDoesNotStopTheInvalidationOfTheOthers(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		all.each((*instance).warm, "old")
		changes := tagChanges("", "t")
		changes.Add(all[0].Cache, strings.Repeat("k", resicache.MaxKeyBytes+1), "k")
		changes.Add(all[1].Cache, "k")
		w.put("k", "new")
		is(w, all[0].Store.Invalidate(w.ctx, changes), resicache.ErrInvalid)
		all.each((*instance).warm, "new")

		// Nor does it hide that the others were not invalidated.
		all[0].wire.set(severed)
		is(w, all[0].Store.Invalidate(w.ctx, changes), resicache.ErrInvalid, resicache.ErrNotInvalidated)
		is(w, all[0].Invalidate(w.ctx, "k", strings.Repeat("k", resicache.MaxKeyBytes+1)), resicache.ErrTooLarge, resicache.ErrNotInvalidated)
	})
}

func TestCommitIsNotRunUnlessEveryMarkIsPlaced(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		store := all[0].node
		is(w, store.Commit(cancelled(w.ctx), all.changes(), w.write("k", "written")), resicache.ErrNotRun, context.Canceled)
		store.wire.set(severed)
		is(w, store.Commit(w.ctx, all.changes(), w.write("k", "written")), resicache.ErrNotRun, resicache.ErrUnavailable)
		store.heal()
		all[0].reads("k", "")
		ok(w, store.Close())
		is(w, store.Commit(w.ctx, all.changes(), w.write("k", "written")), resicache.ErrNotRun, resicache.ErrClosed)
		is(w, store.InvalidateTags(w.ctx, "t"), resicache.ErrClosed)
	})
}

func TestCommitThatCannotUnmarkLeavesNothingStale(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.store(storeOptions{}).threeCaches(tiered), w.store(storeOptions{}).threeCaches(options{})
		reader.each((*instance).holds, "old")
		failsOnlyWith(w, writer[0].Commit(w.ctx, writer.changes(), func(context.Context) error {
			w.put("k", "new")
			writer[0].wire.set(severed)
			return nil
		}), resicache.ErrNotInvalidated)
		equal(w, writer[0].Health().Backlog, 3)
		writer[0].heal()
		reader.each((*instance).settles, "new")
		writer[0].awaitRecovery()
	})
}

func TestCommitInDoubtLeavesEveryChangeMarked(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		all.each((*instance).warm, "old")
		is(w, all[0].Commit(w.ctx, all.changes(), returning(errOrigin)), resicache.ErrWriteFailed, errOrigin)
		time.Sleep(defaultMarkTTL - time.Millisecond)
		all.each((*instance).readsMarked, "old")
		w.put("k", "new")
		time.Sleep(time.Second)
		all.each((*instance).warm, "new")
	})
}

func TestRolledBackWriteIsCachedAgainAtOnce(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		rolledBack := resicache.RolledBack(errOrigin)
		for _, cause := range []error{rolledBack, fmt.Errorf("saving: %w", rolledBack), errors.Join(context.Canceled, rolledBack)} {
			err := all[0].Commit(w.ctx, all.changes(), returning(cause))
			failsOnlyWith(w, err, resicache.ErrWriteFailed)
			is(w, err, errOrigin)
			all.each((*instance).warm, "v")

			is(w, all[0].Update(w.ctx, "k", returning(cause)), resicache.ErrWriteFailed)
			all[0].warm("k", "v")
		}
		equal(w, rolledBack.Error(), errOrigin.Error())
		ok(w, resicache.RolledBack(nil))
	})
}

func TestRollbackLeavesTheMarkOfAnotherWriteInDoubt(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		w.put("k", "old")
		for _, cause := range []error{errOrigin, resicache.RolledBack(errOrigin)} {
			is(w, all[0].Commit(w.ctx, all.changes(), returning(cause)), resicache.ErrWriteFailed)
		}
		all.each((*instance).readsMarked, "old")
	})
}

func TestInnerRollbackSaysNothingOfTheOuterWrite(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		inner := func(ctx context.Context) error {
			return c.Update(ctx, "inner", returning(resicache.RolledBack(errOrigin)))
		}
		w.put("outer", "v")
		is(w, c.Update(w.ctx, "outer", inner), resicache.ErrWriteFailed, errOrigin)
		c.warm("inner", "v")
		c.readsMarked("outer", "v")

		is(w, c.Update(w.ctx, "vouched for", func(ctx context.Context) error { return resicache.RolledBack(inner(ctx)) }), errOrigin)
		c.warm("vouched for", "v")
	})
}

func TestLoadersRollbackSaysNothingOfTheWriteThatRead(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "v")
		is(w, c.Update(w.ctx, "k", func(ctx context.Context) error {
			return c.fetch(ctx, "read", func(context.Context, string) (string, error) { return "", resicache.RolledBack(errOrigin) }).err
		}), resicache.ErrWriteFailed, errOrigin)
		c.readsMarked("k", "v")
	})
}

func TestNestedCommitEndsWithTheOuterOne(t *testing.T) {
	inBubble(t, func(w *world) {
		all := w.store(storeOptions{}).threeCaches(options{})
		w.put("k", "v")
		for _, end := range []error{nil, resicache.RolledBack(errOrigin)} {
			err := all[0].Update(w.ctx, "outer", func(ctx context.Context) error {
				ok(w, all[0].Commit(ctx, all.changes(), returning(nil)))
				all.each((*instance).readsMarked, "v")
				return end
			})
			equal(w, err == nil, end == nil)
			all.each((*instance).warm, "v")
		}
	})
}

func TestRollbackThatCannotUnmarkReportsItsOwnError(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.refuse(lua.Unmark)
		failsOnlyWith(w, c.Update(w.ctx, "k", returning(resicache.RolledBack(errOrigin))), resicache.ErrWriteFailed)
		c.awaitRecovery()
	})
}

// site has a page that is built from a cached row. The row's local copy lasts until
// a write is announced, so it is there for a while after the page has left Redis.
type site struct {
	*world
	rows, pages, writer *instance
	changes             *resicache.Changes
}

func (w *world) site() site {
	s := site{world: w, rows: w.cache(tiered), writer: w.store(storeOptions{NoBloomGuards: true}).cache(options{})}
	s.pages = s.rows.cache(options{Name: "pages"})
	s.changes = keyChanges(s.writer, "k")
	s.changes.Add(s.writer.cache(options{Name: "pages"}).Cache, "k")
	ok(w, s.writer.Store.Invalidate(w.ctx, s.changes)) // loads the scripts
	s.writer.changes("k", "old")
	s.rows.holds("k", "old")
	return s
}

func (s site) page() result {
	return s.pages.fetch(s.ctx, "k", func(ctx context.Context, key string) (string, error) { return s.rows.Get(ctx, key, s.load) })
}

// commitRow commits, and has the page read between the writer's next change to Redis and its announcement.
func (s site) commitRow() (pageRead <-chan result) {
	s.put("k", "new")
	g := s.gate()
	s.writer.wire.holdReply(id("k"), g)
	return async(func() result {
		defer g.open()
		select {
		case <-g.entered:
		case <-s.ctx.Done():
		}
		return s.page()
	})
}

func TestInvalidateLeavesNoPageThatWasBuiltFromAnOldRow(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.site()
		pageRead := s.commitRow()
		ok(w, s.writer.Store.Invalidate(w.ctx, s.changes))
		receive(w, pageRead).gives(w, "old")
		s.page().gives(w, "new")
	})
}

func TestRetriedInvalidateLeavesNoPageThatWasBuiltFromAnOldRow(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.site()
		is(w, s.writer.Store.Invalidate(cancelled(w.ctx), s.changes), resicache.ErrNotInvalidated)
		pageRead := s.commitRow()
		receive(w, pageRead).gives(w, "old")
		s.writer.awaitRecovery()
		s.page().gives(w, "new")
	})
}

func TestCommitThatLostAMarkLeavesNoPageThatWasBuiltFromAnOldRow(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.site()
		var pageRead <-chan result
		ok(w, s.writer.Commit(w.ctx, s.changes, func(context.Context) error {
			w.evict(id("k"))
			s.rows.holds("k", "old")
			pageRead = s.commitRow()
			return nil
		}))
		receive(w, pageRead).gives(w, "old")
		s.page().gives(w, "new")
	})
}

func TestMarkThatARenewalPutBackStillCountsAsLost(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(site){
		"with a reply": func(site) {},
		"with none":    func(s site) { s.writer.wire.holdReply(id("k"), s.gate()) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.site()
				var pageRead <-chan result
				ok(w, s.writer.Commit(w.ctx, s.changes, func(context.Context) error {
					w.evict(id("k"))
					s.rows.holds("k", "old")
					meanwhile(s)
					time.Sleep(defaultMarkTTL / 2)
					pageRead = s.commitRow()
					return nil
				}))
				receive(w, pageRead).gives(w, "old")
				s.page().gives(w, "new")
			})
		})
	}
}

func TestCommitInDoubtThatLostItsMarksLeavesNoPageThatWasBuiltFromAnOldRow(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.site()
		is(w, s.writer.Commit(w.ctx, s.changes, returning(errOrigin)), resicache.ErrWriteFailed)
		w.evict(id("k"))
		s.rows.holds("k", "old")
		w.evict("rc:pages:k")
		receive(w, s.commitRow()).gives(w, "old")
		synctest.Wait()
		s.page().gives(w, "new")
	})
}

func TestCommitThatLostItsMarksAndCannotUnmarkLeavesNoPageThatWasBuiltFromAnOldRow(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.site()
		is(w, s.writer.Commit(w.ctx, s.changes, func(context.Context) error {
			w.evict(id("k"))
			w.evict("rc:pages:k")
			s.rows.holds("k", "old")
			s.writer.wire.set(severed)
			return nil
		}), resicache.ErrNotInvalidated)
		synctest.Wait()
		pageRead := s.commitRow()
		s.writer.heal()
		receive(w, pageRead).gives(w, "old")
		s.writer.awaitRecovery()
		s.page().gives(w, "new")
	})
}
