package resicache_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// lead begins a read under a tag that is not new, and returns once its loader has read the origin and is held.
func (c taggedCache) lead(key string) (*gate, <-chan result) {
	c.w.Helper()
	c.warm("another key", "v")
	g := c.w.gate()
	done := c.begin(c.w.ctx, key, c.tagging(g.load))
	receive(c.w, g.entered)
	return g, done
}

// follow begins a read in a bubble, and returns once it waits.
func (c taggedCache) follow(key string) <-chan result {
	done := c.begin(c.w.ctx, key, c.tagging(c.w.load))
	synctest.Wait()
	return done
}

// writingTag begins a Commit of the tag "t", and returns once it has committed and is held.
func (n *node) writingTag(key, value string) (*gate, <-chan error) {
	n.w.Helper()
	g := n.w.gate()
	done := async(func() error {
		return n.Commit(n.w.ctx, tagChanges("t"), func(ctx context.Context) error {
			n.w.put(key, value)
			g.pass(ctx)
			return nil
		})
	})
	receive(n.w, g.entered)
	return g, done
}

func TestSlowLoadAfterAWriteOfItsTagIsNeverAHit(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		c, writer := source.cache(w, options{NotFoundTTL: time.Hour}), w.store(storeOptions{})
		for how, write := range tagWrites {
			for _, old := range []string{"old", ""} {
				key := how + old
				w.put(key, old)
				g, slow := c.lead(key)
				write(writer, key, "new")
				time.Sleep(time.Second)
				g.open()
				receive(w, slow).gives(w, old)
				c.reads(key, "new")
			}
		}
	})
}

func TestNewTagThatALaterLoadHasPinnedIsStillNewerThanASlowLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromLoader.cache(w, options{})
		w.put("k", "old")
		g, slow := c.lead("k")
		c.changesTag("k", "new")
		c.warm("later", "v")
		g.open()
		check(w, receive(w, slow).Fenced, "the old value was stored")
	})
}

func TestSlowRefreshAfterAWriteOfItsTagIsNeverAHit(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		c.warm("k", "old")
		g := w.gate()
		refreshed := async(func() error {
			_, err := c.Refresh(w.ctx, "k", c.tagging(g.load))
			return err
		})
		receive(w, g.entered)
		c.changesTag("k", "new")
		time.Sleep(time.Second)
		g.open()
		ok(w, receive(w, refreshed))
		c.reads("k", "new")
	})
}

func TestSlowEarlyReloadAfterAWriteOfItsTagIsNeverAHit(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		for key, mode := range map[string]resicache.EarlyMode{"sync": resicache.EarlySync, "logical": resicache.EarlyLogical} {
			c := source.cache(w, early(mode, 10*time.Second))
			c.warm(key, "old")
			time.Sleep(8 * time.Second)
			g := w.gate()
			due := c.begin(w.ctx, key, c.tagging(g.load))
			receive(w, g.entered)
			c.changesTag(key, "new")
			g.open()
			receive(w, due).gives(w, "old")
			synctest.Wait()
			c.reads(key, "new")
		}
	})
}

func TestCallerAfterAWriteOfATagDoesNotTakeTheOldFlightsAnswer(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		for key, old := range map[string]string{"changed": "old", "created": ""} {
			w.put(key, old)
			g, slow := c.lead(key)
			w.store(storeOptions{}).changesTag(key, "new")
			late := c.follow(key)
			lateBatch := async(func() map[string]string { return c.many(key) })
			synctest.Wait()
			g.open()
			receive(w, slow).gives(w, old)
			receive(w, late).gives(w, "new")
			equal(w, receive(w, lateBatch), map[string]string{key: "new"})
		}
	})
}

func TestCallerAfterAWriteOfATagDoesNotTakeAnAnswerWhoseTagsWerePinnedBefore(t *testing.T) {
	inBubble(t, func(w *world) {
		c, writer := fromLoader.cache(w, options{}), w.store(storeOptions{})
		writer.changesTag("k", "old")
		g, slow := c.lead("k")
		pinned := c.holdReplyWith(tagID("t"))
		g.open()
		receive(w, pinned.entered)
		writer.changesTag("k", "new")
		late := c.follow("k")
		pinned.open()
		receive(w, slow).gives(w, "old")
		receive(w, late).gives(w, "new")
	})
}

func TestWaiterAfterAWriteOfATagDoesNotTakeAnotherInstancesOldValue(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		leader, waiter := source.cache(w, options{}), source.cache(w, options{})
		w.put("k", "old")
		g, slow := leader.lead("k")
		early := waiter.follow("k")
		leader.changesTag("k", "new")
		late, alone := waiter.follow("k"), source.cache(w, options{}).follow("k")
		g.open()
		receive(w, slow).gives(w, "old")
		ok(w, receive(w, early).err)
		receive(w, late).gives(w, "new")
		receive(w, alone).gives(w, "new")
	})
}

func TestWaiterWhoseTagChangedLoadsWithoutALease(t *testing.T) {
	inBubble(t, func(w *world) {
		leader, waiter := fromKey.cache(w, options{}), fromKey.cache(w, options{})
		w.put("k", "old")
		g, _ := leader.lead("k")
		waiting := waiter.follow("k")
		leader.changesTag("k", "new")
		g.open()
		check(w, !receive(w, waiting).gives(w, "new").Stored, "it took the lease, for which others would wait in turn")
	})
}

func TestOutdatedValueThatArrivesBeforeTheAcquireIsReplaced(t *testing.T) {
	inBubble(t, func(w *world) {
		c, other := fromKey.cache(w, options{}), fromKey.cache(w, options{})
		c.warm("first", "v")
		lookup := c.holdReply("k")
		read := c.follow("k")
		other.warm("k", "old")
		other.changesTag("k", "new")
		lookup.open()
		check(w, receive(w, read).gives(w, "new").Stored, "not stored")
	})
}

func TestCallerAfterAWriteOfATagDoesNotTakeTheAnswerOfALoadBesideALease(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		holder, c := source.cache(w, options{}), source.cache(w, options{ProcessOnly: true})
		w.put("k", "old")
		holder.lead("k")
		g, beside := c.lead("k")
		holder.changesTag("k", "new")
		late := c.follow("k")
		g.open()
		receive(w, beside).gives(w, "old")
		receive(w, late).gives(w, "new")
	})
}

func TestFollowersShareOneLoadWhileItsTagsStand(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c, other := source.cache(w, options{}), source.cache(w, options{})
		w.put("k", "v")
		g, leader := c.lead("k")
		loads := w.loads()
		followers := []<-chan result{c.follow("k"), c.follow("k"), other.follow("k"), other.follow("k")}
		ok(w, c.InvalidateTags(w.ctx, "other"))
		g.open()
		check(w, receive(w, leader).Stored, "not stored")
		for _, follower := range followers {
			equal(w, receive(w, follower).gives(w, "v").Role, resicache.Follower)
		}
		equal(w, w.loads(), loads)
	})
}

func TestLateCallerThatCannotReadTheTagsLoadsForItself(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		w.put("k", "old")
		g, _ := c.lead("k")
		w.store(storeOptions{}).changesTag("k", "new")
		late := c.follow("k")
		c.wire.set(severed)
		g.open()
		receive(w, late).gives(w, "new")
	})
}

func TestReadDuringAWriteOfATagSeesTheCommitAndCachesNothing(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		c, writer := source.cache(w, tiered), w.store(storeOptions{})
		c.holds("k", "old")
		g, written := writer.writingTag("k", "new")
		for range 3 {
			time.Sleep(defaultMarkTTL)
			check(w, !c.reads("never cached", "").Stored, "stored under a mark")
			check(w, !c.misses(resicache.MissMarked, "k", "new").Stored, "stored under a mark")
		}
		g.open()
		ok(w, receive(w, written))
		c.settles("k", "new")
	})
}

func TestSetAndRefreshDuringAWriteOfATagAreFenced(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromKey.cache(w, options{})
		c.writingTag("k", "new")
		is(w, c.Set(w.ctx, "k", "old"), resicache.ErrFenced)
		_, err := c.Refresh(w.ctx, "k", w.load)
		is(w, err, resicache.ErrFenced)
	})
}

func TestTagStaysMarkedUntilItsLastWriterEnds(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		c.warm("k", "old")
		c.writingTag("k", "first")
		for _, write := range tagWrites {
			write(c.node, "k", "second")
			c.misses(resicache.MissMarked, "k", "second")
		}
	})
}

func TestWriterOfATagThatCrashesAfterItsCommitLeavesNothingStale(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		c, writer := source.cache(w, tiered), w.store(storeOptions{})
		c.holds("k", "old")
		writer.writingTag("k", "new")
		writer.wire.set(severed)
		writer.unwell = true
		time.Sleep(2 * defaultMarkTTL)
		c.misses(resicache.MissTag, "k", "new")
		c.settles("k", "new")
	})
}

func TestLostMarkOfATagStillLeavesCommitFresh(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, tiered)
		c.holds("k", "old")
		ok(w, w.store(storeOptions{}).Commit(w.ctx, tagChanges("t"), func(context.Context) error {
			w.evict(tagID("t"))
			c.holds("k", "old")
			w.put("k", "new")
			return nil
		}))
		c.reads("k", "new")
	})
}

func TestEvictedTagNeverGetsItsOldVersionBack(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		c.warm("k", "old")
		c.changesTag("k", "new")
		w.evict(tagID("t"))
		is(w, c.peek("k").err, resicache.ErrMiss)
		c.warm("makes the tag again", "v")
		c.misses(resicache.MissTag, "k", "new")
	})
}

func TestDamagedTagIsAMissThatALoadRepairs(t *testing.T) {
	onEach(t, func(w *world) {
		c := fromKey.cache(w, options{})
		c.warm("k", "v")
		version := w.raw(tagID("t"))
		for _, damaged := range []string{"", "1T", version + "x", version[:len(version)-1], "M", "1N"} {
			ok(w, w.redis.Set(w.ctx, tagID("t"), damaged, 0).Err())
			check(w, c.misses(resicache.MissTag, "k", "v").Stored, "%q was not repaired", damaged)
			c.hits("k", "v")
		}
	})
}

func TestReadOfATagInFlightDuringItsAnnouncementKeepsNoCopy(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		reader, writer := source.cache(w, tiered), source.cache(w, options{})
		reader.holds("other", "v")
		writer.warm("k", "old")
		g := reader.holdReplyWith(tagID("t"))
		early := reader.follow("k")
		writer.changesTag("k", "new")
		g.open()
		ok(w, receive(w, early).err)
		reader.reads("k", "new")
	})
}

func TestFailedInvalidationOfATagIsBypassedAndRetried(t *testing.T) {
	onEach(t, func(w *world) {
		writer, other := w.store(storeOptions{}), fromKey.cache(w, options{})
		byKey, byLoader := fromKey.on(writer, tiered), fromLoader.on(writer, options{Name: "loader", LocalEntries: 10})
		unrelated := writer.cache(withTags(options{Name: "unrelated"}, "other"))
		unrelated.warm("u", "v")
		byKey.holds("k", "old")
		byLoader.holds("k", "old")
		marks, renewals := writer.refuse(lua.Mark), writer.refuse(lua.TagRenew)
		w.put("k", "new")
		is(w, writer.InvalidateTags(w.ctx, "t"), resicache.ErrNotInvalidated, resicache.ErrUnavailable)

		other.hits("k", "old") // which is what the error says
		byKey.misses(resicache.MissBypassed, "k", "new")
		byLoader.misses(resicache.MissBypassed, "k", "new")
		unrelated.hits("u", "v")
		equal(w, writer.Health().Backlog, 1)

		marks.Remove()
		renewals.Remove()
		byKey.awaitRecovery()
		other.reads("k", "new")
		byLoader.settles("k", "new")
	})
}

func TestBacklogOfTooManyTagsOutdatesThemAll(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		writer, reader := source.on(w.store(storeOptions{MaxBacklog: 2}), tiered), source.cache(w, tiered)
		writer.holds("k", "old")
		reader.holds("k", "old")
		writer.wire.set(severed)
		w.put("k", "new")
		is(w, writer.InvalidateTags(w.ctx, "a", "b", "c", "t"), resicache.ErrNotInvalidated)
		synctest.Wait()
		writer.heal()
		equal(w, writer.Health().BypassedCaches, 1)
		writer.reads("k", "new")
		writer.awaitRecovery()
		reader.reads("k", "new")
		writer.settles("k", "new")
	})
}

func TestValueWhoseTagCannotBePinnedIsReturnedAndNotStored(t *testing.T) {
	onEach(t, func(w *world) {
		w.put("k", "v")
		for _, source := range tagSources {
			c := source.cache(w, options{})
			c.refuse(lua.TagPin)
			got := c.reads("k", "v")
			equal(w, got.Status, resicache.WriteBackFailed)
			is(w, got.Err, resicache.ErrUnavailable)
			equal(w, w.entry("k"), "")
		}
	})
}

func TestRevivedTagVouchesForNothing(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		tagsPrimary := w.primaryOf(tagID("t"))
		key := w.keyOn(tagsPrimary, false)
		c := fromKey.on(w.store(storeOptions{SwitchTime: time.Millisecond}), options{})
		c.warm(key, "old")
		version := w.raw(tagID("t"))
		ok(w, tagsPrimary.Snapshot(w.ctx))
		c.changesTag(key, "new")
		ok(w, tagsPrimary.RestartFromSnapshot(w.ctx))
		eventually(w, "the old version is back", func() bool { return w.redis.Get(w.ctx, tagID("t")).Val() == version })
		eventually(w, "a load is stored", func() bool { return c.reads(key, "new").Stored })
		check(w, w.raw(tagID("t")) != version, "it lists the old version, under which nothing is a hit")
	})
}

func TestTagOfAYoungPrimaryLivesForASecond(t *testing.T) {
	onReal(t, func(w *world) {
		w.promoted()
		c := fromKey.on(w.store(storeOptions{SwitchTime: 10 * time.Minute}), options{})
		c.reads("made", "")
		c.reads("pinned again", "")
		check(w, w.tagTTL("t") <= time.Second, "a load has kept it for longer")
		c.changesTag("k", "v")
		check(w, w.tagTTL("t") <= time.Second, "a write has kept it for longer")
	})
}

// On Cluster, a tag can be on a young primary and its entry on another. Here the entry is given a whole TTL instead.
func TestCopyDoesNotOutliveATagOfAYoungPrimary(t *testing.T) {
	onReal(t, func(w *world) {
		w.promoted()
		c := fromKey.on(w.store(storeOptions{SwitchTime: 10 * time.Minute}), tiered)
		c.holds("other", "v")
		w.put("k", "old")
		writer := fromKey.cache(w, options{})
		eventually(w, "the tier has a copy of an entry with a whole TTL", func() bool {
			w.evict(id("k"))
			writer.reads("k", "old")
			entry := w.entry("k")
			if !strings.HasPrefix(entry, "2V") {
				return false
			}
			w.plant("k", entry[:66]+"00003600000"+entry[77:])
			c.peek("k")
			return c.peek("k").Local
		})
		w.put("k", "new")
		eventually(w, "the tag has ended", func() bool { return w.raw(tagID("t")) == "" })
		c.reads("k", "new")
	})
}

func TestHangWhileNamedTagsArePinnedCostsNoCallerItsAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromLoader.cache(w, options{})
		c.warm("other", "v")
		w.put("k", "v")
		ctx, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
		defer cancel()
		g := w.gate()
		read := c.begin(ctx, "k", c.tagging(g.load))
		receive(w, g.entered)
		c.wire.set(frozen)
		g.open()
		receive(w, read).gives(w, "v")
	})
}

func TestHangWhileTagsAreCheckedCostsNoCallerItsAnswer(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		read := func(key string) <-chan result {
			ctx, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
			w.Cleanup(cancel)
			return c.begin(ctx, key, c.tagging(w.load))
		}
		c.warm("hit", "old")
		c.changesTag("hit", "new")
		c.wire.holdReply(tagID("t"), w.gate())
		check(w, receive(w, read("hit")).gives(w, "new").Bypassed, "a hit whose tag was not read did not bypass Redis")

		w.put("joined", "v")
		g, _ := c.lead("joined")
		late := read("joined")
		synctest.Wait()
		fill := c.holdReply("joined")
		g.open()
		receive(w, fill.entered)
		c.wire.holdReply(tagID("t"), w.gate())
		fill.open()
		check(w, receive(w, late).gives(w, "v").Bypassed, "a late caller whose tag was not read did not bypass Redis")
	})
}

func TestHangWhileTagsArePinnedBeforeTheLoadCostsNoCallerItsAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{ReplicaLag: replicaLag}).cache(options{})
		c.warm("other", "v")
		w.put("k", "v")
		ctx, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
		defer cancel()
		c.wire.holdReply(slotID("k"), w.gate())
		c.fetch(ctx, "k", w.load).gives(w, "v")
	})
}
