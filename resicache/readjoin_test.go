package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// oldLoads are the ways in which a read may find a load of its key that read the origin before it began.
var oldLoads = []struct {
	name   string
	leased bool
	since  func(s *pausedScene, key string)
}{
	{"invalidated since", true, func(s *pausedScene, key string) { ok(s, s.other.Invalidate(s.ctx, key)) }},
	{"still marked", false, func(*pausedScene, string) {}},
	{"owed since", false, func(s *pausedScene, key string) { s.owes(func() error { return s.c.Invalidate(s.ctx, key) }) }},
	{"out of reach", false, func(s *pausedScene, _ string) { s.c.turnsDown("lookup") }}, // which lasts
}

func TestReadTakesNoOlderLoadWhateverElseItAsksFor(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.pausedAt("none", storeOptions{}, options{LocalEntries: 100})
		s.c.holds("copied", "v")
		for _, old := range oldLoads {
			s.other.warm("cached, "+old.name, "v")
			for i, beside := range [][]string{nil, {"copied"}, {"cached, " + old.name}, {overlongKey}} {
				key := fmt.Sprint(old.name, i)
				w.put(key, "old")
				if !old.leased {
					w.plantMark(id(key))
				}
				w.plantMark(id("around " + key)) // which spares it the scripts
				g, _ := s.c.lead(key)
				old.since(s, key)
				read := s.c.beginMany(newRowsOf, slices.Concat(beside, []string{key})...)
				nested := s.c.begin(w.ctx, "around "+key, func(ctx context.Context, _ string) (string, error) {
					return s.c.Get(ctx, key, giving[string]("new "+key))
				})
				synctest.Wait()
				g.open()
				equal(w, receive(w, read).found[key], "new "+key)
				receive(w, nested).gives(w, "new "+key)
			}
			s.c.awaitRecovery()
		}
	})
}

func TestReadTakesNoLoadWhoseLeaseAFailoverRevived(t *testing.T) {
	inFencedBubble(t, infoOfFirstPrimary, func(w *world) {
		c := w.store(storeOptions{NoLocalTiers: true}).cache(options{})
		w.put("k", "old")
		g, _ := c.lead("k")
		lease := w.entry("k")
		c.changes("k", "new")
		w.plant("k", lease)
		answerInfoWith(c.wire.mini, infoOfPromotedPrimary)

		read := c.begin(w.ctx, "k", w.load)
		synctest.Wait()
		g.open()
		equal(w, receive(w, read).gives(w, "new").Miss, resicache.MissFailover)
	})
}

// No lease vouches for the load, so the read can share it only because it knows that it began first.
func TestReadSharesALoadThatBeganDuringItsLookup(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{NoLocalTiers: true}).cache(options{})
		w.put("k", "v")
		w.plantMark(id("k"))
		lookup := c.holdReply("k")
		slow := c.begin(w.ctx, "k", failing)
		receive(w, lookup.entered)
		g, _ := c.lead("k")
		lookup.open()
		synctest.Wait()
		g.open()
		equal(w, receive(w, slow).gives(w, "v").Role, resicache.Follower)
	})
}

func TestCloseEndsEachLoadOfAReadThatALoaderHasDetached(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*instance){
		"missing": func(*instance) {},
		"marked":  func(c *instance) { c.w.plantMark(id("k")) },
		"due": func(c *instance) {
			c.warm("k", "v")
			c.w.makeDue("k")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{NoLocalTiers: true}).cache(early(resicache.EarlySync, time.Hour))
				prepare(c)
				outer := c.begin(w.ctx, "outer", func(ctx context.Context, _ string) (string, error) {
					return c.Get(context.WithoutCancel(ctx), "k", taking(time.Minute))
				})
				synctest.Wait()
				equal(w, expect.Timed(func() { ok(w, c.Close()) }), 0)
				receive(w, outer)
				check(w, !w.isGranted("k"), "its lease was not released")
			})
		})
	}
}
