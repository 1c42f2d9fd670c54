package resicache_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The load has two tags, of which the other one stays current.
func TestCallerAfterAWriteOfOneTagNeverGetsTheOldAnswerHoweverItsWaitEnds(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for _, written := range []string{"of the key", "of the loader"} {
		for _, way := range []string{"stored", "kept out", "repeated on the primary"} {
			t.Run(written+"/"+way, func(t *testing.T) {
				inBubble(t, func(w *world) {
					_, g, late := w.joinAfterWrite(w.ctx, way, written)
					g.open()
					receive(w, late).gives(w, "new")
				})
			})
		}
		for _, name := range []string{"its caller leaves", "Close"} {
			t.Run(written+"/"+name, func(t *testing.T) {
				inBubble(t, func(w *world) {
					ctx, cancel := endingAsNotFound(w.ctx, 0)
					defer cancel()
					c, g, late := w.joinAfterWrite(ctx, "stored", written)
					lastStep := c.holdCommands(lua.Fill.Name, lua.Release.Name)
					defer lastStep.open()
					g.open()
					receive(w, lastStep.entered)
					cutsShort[name].strike(c, cancel)
					got := receive(w, late)
					is(w, got.err, cutsShort[name].err)
					equal(w, got.value, "")
				})
			})
		}
	}
}

// joinAfterWrite holds a load that has read the row "old", writes a tag, and has a caller join the load.
func (w *world) joinAfterWrite(ctx context.Context, way, written string) (*instance, *gate, <-chan result) {
	const lag = 10 * time.Millisecond
	c := w.store(storeOptions{ReplicaLag: lag, NoLocalTiers: true}).cache(withTags(options{}, "of the key"))
	c.fetch(w.ctx, "k", naming(giving[string]("makes the tags"), "of the loader"))
	w.evict(id("k"))
	time.Sleep(2 * lag)
	repeats := way == "repeated on the primary"
	if repeats {
		ok(w, c.InvalidateTags(w.ctx, "of the loader"))
		time.Sleep(time.Millisecond)
	}
	g := w.gate()
	w.put("k", "old")
	c.begin(w.ctx, "k", naming(func(ctx context.Context, key string) (string, error) {
		if way == "kept out" {
			resicache.DoNotCache(ctx)
		}
		if repeats && !resicache.MustReadPrimary(ctx) {
			return "old", nil
		}
		return g.load(ctx, key)
	}, "of the loader"))
	receive(w, g.entered)
	equal(w, c.Stats().Loads == 3, repeats)
	w.put("k", "new")
	ok(w, c.InvalidateTags(w.ctx, written))
	late := c.begin(ctx, "k", w.load)
	synctest.Wait()
	return c, g, late
}

// Neighbours have equal lists, and each key's first letter is its tag.
func TestOwedTagCostsEveryKeyUnderItTheHitAndNoOtherKey(t *testing.T) {
	t.Parallel()
	for _, owed := range []string{"a", "b"} {
		t.Run(owed, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.pausedAt("none", storeOptions{}, options{Tags: func(key string) []string { return []string{key[:1]} }})
				s.keys = []string{"a1", "a2", "b1", "b2", "b3", "a3"}
				s.cacheElsewhere("old")
				s.commit("new")
				s.owes(func() error { return s.c.InvalidateTags(w.ctx, owed) })
				want := map[string]string{}
				for _, key := range s.keys {
					want[key] = "old " + key
					if strings.HasPrefix(key, owed) {
						want[key] = "new " + key
						is(w, s.c.peek(key).err, resicache.ErrMiss)
					}
				}
				equal(w, s.read(w.ctx, s.c), batchResult{found: want})
			})
		})
	}
}

// Each key's tags are a prefix of one path, so the room behind them holds another key's.
func TestNoCallChangesTheSliceThatTagsReturns(t *testing.T) {
	inBubble(t, func(w *world) {
		want := []string{"z", "m", "a", "m", "b"}
		path := slices.Clone(want)
		c := w.cache(options{LocalEntries: 10, Tags: func(key string) []string { return path[:len(key)] }})
		load := naming(giving[string]("v"), "of the loader")
		for _, key := range []string{"333", "4444"} { // the second has a tag twice
			c.fetch(w.ctx, key, load).gives(w, "v")
			_, err := c.Refresh(w.ctx, key, load)
			ok(w, err)
			c.peek(key).gives(w, "v")
			ok(w, c.Set(w.ctx, key, "v"))
			ok(w, receive(w, c.beginMany(newRowsOf, "1", key, "22")).err)
			check(w, slices.Equal(path, want), "the calls on %s left %v", key, path)
		}
	})
}
