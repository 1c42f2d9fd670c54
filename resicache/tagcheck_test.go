package resicache_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestLateCallerTakesOnlyTheAnswersWhoseTagsAreCurrent(t *testing.T) {
	t.Parallel()
	for name, beforeTheEnd := range map[string]func(context.Context, *instance){
		"stored":     func(context.Context, *instance) {},
		"kept out":   func(ctx context.Context, _ *instance) { resicache.DoNotCache(ctx) },
		"fill fails": func(_ context.Context, c *instance) { c.turnsDown(lua.Fill.Name) },
	} {
		t.Run(name, func(t *testing.T) {
			inFencedBubble(t, infoOfFirstPrimary, func(w *world) {
				all, keys := everyOldAnswer(tagFates, resicache.NoMiss)
				keys = slices.Concat(keys[:1], keys[len(keys)/2:], keys[1:len(keys)/2]) // good ones come before and after bad ones
				c := w.store(storeOptions{NoLocalTiers: true}).cache(options{Tags: all.tagsOf, NotFoundTTL: time.Hour})
				c.fetch(w.ctx, "makes the tags", naming(w.load, tagFates...))
				g := w.gate()
				leader := c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
					g.pass(ctx)
					beforeTheEnd(ctx, c)
					return all.load(ctx, keys)
				}, keys...)
				receive(w, g.entered)
				c.sealTagFates()

				// Its first key is on a flight of its own, so that it is late for only some.
				late := c.beginMany(newRowsOf, slices.Concat([]string{"own"}, keys)...)
				synctest.Wait()
				g.open()
				equal(w, receive(w, leader), batchResult{found: all.rows(func(oldAnswer) bool { return true })})
				want := all.rows(func(a oldAnswer) bool { return a.miss(true) == resicache.NoMiss })
				want["own"] = "new own"
				equal(w, receive(w, late), batchResult{found: want})
			})
		})
	}
}

func TestTagThatCannotBeTrustedCostsOnlyItsOwnKeyTheHit(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.pausedAt("none", storeOptions{}, options{Tags: func(key string) []string { return []string{key} }})
		s.cacheElsewhere("old")
		s.commit("new")
		s.owes(func() error { return s.c.InvalidateTags(w.ctx, "b") })
		equal(w, s.read(w.ctx, s.c), batchResult{found: map[string]string{"a": "old a", "b": "new b", "c": "old c"}})
		equal(w, s.c.Stats(), resicache.Stats{Hits: 2, Loaded: 1, Bypassed: 1, Loads: 1})
	})
}

// Were the key cached without its tags, it would outlive a write of the good ones.
func TestAnyBadTagOfAKeyFailsEveryCallOnIt(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{NoLocalTiers: true})
		w.put("k", "v")
		for _, bad := range []struct {
			tags []string
			err  error
		}{
			{[]string{"", "a", "b"}, resicache.ErrInvalid},
			{[]string{"a", "a", ""}, resicache.ErrInvalid},
			{[]string{"a", strings.Repeat("x", resicache.MaxTagBytes+1), "b"}, resicache.ErrTooLarge},
			{numberedTags("t", resicache.MaxTags+1), resicache.ErrTooLarge},
		} {
			c := n.cache(withTags(options{}, bad.tags...))
			sent := n.keysSent(func() {
				is(w, c.fetch(w.ctx, "k", w.load).err, bad.err)
				is(w, c.peek("k").err, bad.err)
				is(w, receive(w, c.beginMany(w.loadAll, "k")).err, bad.err)
				is(w, c.Set(w.ctx, "k", "v"), bad.err)
				_, err := c.Refresh(w.ctx, "k", w.load)
				is(w, err, bad.err)
			})
			equal(w, len(sent), 0)
		}
		equal(w, w.loads(), 0)
	})
}
