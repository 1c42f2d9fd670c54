package resicache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	replicaLag = 2 * time.Second
	// pastTheLag allows for the margin that a store leaves for clocks.
	pastTheLag = replicaLag + 100*time.Millisecond
)

func slotID(key string) string { return "rc:#slot:" + link.HashTagOf(id(key)) }

// pair is a world whose origin has a replica, which is just within the lag.
type pair struct {
	*world
	replica *origin
}

func withReplica(t *testing.T, test func(pair)) {
	inBubble(t, func(w *world) { test(pair{w, newOrigin(w.ctx)}) })
}

func (p pair) cache(o options) *instance {
	return p.store(storeOptions{ReplicaLag: replicaLag}).cache(o)
}

func (p pair) commit(key, value string) {
	p.put(key, value)
	time.AfterFunc(replicaLag-time.Millisecond, func() { p.replica.put(key, value) })
}

func (p pair) committing(key, value string) func(context.Context) error {
	return func(context.Context) error {
		p.commit(key, value)
		return nil
	}
}

func (p pair) originFor(ctx context.Context) *origin {
	if resicache.MustReadPrimary(ctx) {
		return p.origin
	}
	return p.replica
}

func (p pair) asking(ctx context.Context, key string) (string, error) {
	return p.originFor(ctx).load(ctx, key)
}

func (p pair) askingAll(ctx context.Context, keys []string) (map[string]string, error) {
	return p.originFor(ctx).loadAll(ctx, keys)
}

// quiet leaves a row uncached, on the replica, and with evidence that it was not written within the lag.
func (p pair) quiet(c *instance, key, value string, load loader) {
	p.Helper()
	p.commit(key, value)
	c.fetch(p.ctx, key, load).gives(p, value)
	p.evict(id(key))
	time.Sleep(pastTheLag)
}

// served is how many loads went to each server.
type served struct{ primary, replica int }

func (p pair) during(run func()) served {
	before := served{p.loads(), p.replica.loads()}
	run()
	return served{p.loads() - before.primary, p.replica.loads() - before.replica}
}

func (p pair) reads(c *instance, key, want string, load loader) served {
	p.Helper()
	return p.during(func() {
		p.Helper()
		c.fetch(p.ctx, key, load).gives(p, want)
	})
}

var onPrimary, onReplica, onBoth = served{primary: 1}, served{replica: 1}, served{primary: 1, replica: 1}

func TestPrimaryIsReadWithoutEvidenceThatAReplicaWillDo(t *testing.T) {
	withReplica(t, func(p pair) {
		check(p, resicache.MustReadPrimary(p.ctx), "false outside a loader")
		c, plain := p.cache(options{}), p.world.cache(options{})
		equal(p, p.reads(c, "never read", "", p.asking), onPrimary)

		p.quiet(c, "k", "v", p.asking)
		equal(p, p.reads(plain, "k", "v", p.asking), onPrimary)
		p.evict(id("k"))
		equal(p, p.reads(p.cache(options{}), "k", "v", p.asking), onReplica)
		check(p, p.ttl("k") > time.Minute, "a replica's value did not get its whole TTL")

		p.evict(id("k"))
		p.evict(slotID("k"))
		equal(p, p.reads(c, "k", "v", p.asking), onPrimary)
		check(p, p.ttl("k") > time.Minute, "the primary's value did not get its whole TTL")
	})
}

func TestWriteSendsLoadsToThePrimaryUntilTheLagIsOver(t *testing.T) {
	withReplica(t, func(p pair) {
		c, writer := p.cache(options{}), p.cache(options{})
		for key, write := range map[string]func(key string) error{
			"Update": func(key string) error { return writer.Update(p.ctx, key, p.committing(key, "new")) },
			"Commit": func(key string) error { return writer.Commit(p.ctx, keyChanges(writer, key), p.committing(key, "new")) },
			"Invalidate": func(key string) error {
				p.commit(key, "new")
				return writer.Invalidate(p.ctx, key)
			},
			"a slow Update": func(key string) error {
				return writer.Update(p.ctx, key, func(context.Context) error {
					time.Sleep(2 * replicaLag)
					p.commit(key, "new")
					return nil
				})
			},
		} {
			p.quiet(c, key, "old", p.asking)
			ok(p, write(key))
			time.Sleep(replicaLag - 2*time.Millisecond)
			equal(p, p.reads(c, key, "new", p.asking), onPrimary)
			p.evict(id(key))
			time.Sleep(pastTheLag - replicaLag)
			equal(p, p.reads(c, key, "new", p.asking), onReplica)
		}
	})
}

func TestLoadWithoutAGrantReadsThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c, beside := p.cache(options{}), p.cache(options{ProcessOnly: true})
		for _, key := range []string{"marked", "leased", "bypassed"} {
			p.quiet(c, key, "old", p.asking)
		}
		c.writing("marked", "new")
		equal(p, p.reads(c, "marked", "new", p.asking), onPrimary)
		c.lead("leased")
		equal(p, p.reads(beside, "leased", "old", p.asking), onPrimary)
		beside.wire.set(severed)
		equal(p, p.reads(beside, "bypassed", "old", p.asking), onPrimary)
	})
}

func TestCrashedWritersCommitIsNotHiddenByTheReplica(t *testing.T) {
	withReplica(t, func(p pair) {
		c, writer := p.cache(options{}), p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		writer.writing("k", "old")
		writer.wire.set(severed)
		writer.unwell = true
		time.Sleep(p.ttl("k") - time.Millisecond)
		p.commit("k", "new")
		time.Sleep(time.Second)
		equal(p, p.reads(c, "k", "new", p.asking), onPrimary)
	})
}

func TestCommitInDoubtIsNotHiddenByTheReplica(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		is(p, c.Update(p.ctx, "k", returning(errOrigin)), resicache.ErrWriteFailed)
		time.Sleep(defaultMarkTTL - time.Millisecond)
		p.commit("k", "new")
		time.Sleep(time.Second)
		equal(p, p.reads(c, "k", "new", p.asking), onPrimary)
	})
}

func TestSlotIsRenewedBeforeItsEntryGoes(t *testing.T) {
	withReplica(t, func(p pair) {
		c, writer := p.cache(options{}), p.cache(options{})
		writer.changes("other", "v") // loads the scripts
		p.quiet(c, "k", "old", p.asking)
		p.reads(c, "k", "old", p.asking)
		renewed := writer.holdReplyWith(slotID("k"))
		written := async(func() error { return writer.Invalidate(p.ctx, "k") })
		receive(p, renewed.entered)
		check(p, p.entry("k") != "", "the entry went with the slot's renewal, which could have come after it")
		renewed.open()
		ok(p, receive(p, written))
		equal(p, p.entry("k"), "")
	})
}

func TestEntryIsOwedUntilItsSlotIsRenewed(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.store(storeOptions{ReplicaLag: time.Minute}).cache(options{})
		c.warm("k", "old")
		slot := w.raw(slotID("k"))
		refusal := c.refuse(lua.TagRenew)
		w.put("k", "new")
		is(w, c.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		check(w, w.entry("k") != "", "the entry went though its slot still looks quiet")
		c.bypasses("k", "new")

		refusal.Remove()
		c.awaitRecovery()
		check(w, w.raw(slotID("k")) != slot, "the retry did not renew the slot")
		equal(w, w.entry("k"), "")
	})
}

func TestWriteBetweenTheLookupAndTheGrantSendsTheLoadToThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c, writer := p.cache(options{}), p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		lookup := c.holdReply("k")
		read := c.begin(p.ctx, "k", p.asking)
		receive(p, lookup.entered)
		ok(p, writer.Update(p.ctx, "k", p.committing("k", "new")))
		lookup.open()
		receive(p, read).gives(p, "new")
	})
}

func TestWrittenTagOfTheKeySendsTheLoadToThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(withTags(options{}, "t"))
		p.quiet(c, "k", "old", p.asking)
		equal(p, p.reads(c, "k", "old", p.asking), onReplica)
		ok(p, c.Commit(p.ctx, tagChanges("t"), p.committing("k", "new")))
		equal(p, p.reads(c, "k", "new", p.asking), onPrimary)
	})
}

func TestWrittenTagOfTheLoaderHasItLoadAgainOnThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c, load := p.cache(withTags(options{})), naming(p.asking, "t")
		for key, old := range map[string]string{"changed": "old", "created": ""} {
			p.quiet(c, key, old, load)
			equal(p, p.reads(c, key, old, load), onReplica)
			ok(p, c.Commit(p.ctx, tagChanges("t"), p.committing(key, "new")))
			time.Sleep(time.Second)
			equal(p, p.reads(c, key, "new", load), onBoth)
			c.peek(key).gives(p, "new")
		}

		p.quiet(c, "marked", "old", load)
		c.writingTag("marked", "new")
		equal(p, p.reads(c, "marked", "new", load), onBoth)
	})
}

func TestTagThatGrowsOldDuringTheLoadStillHasItLoadAgain(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(withTags(options{}))
		p.quiet(c, "k", "old", naming(p.asking, "t"))
		ok(p, c.Commit(p.ctx, tagChanges("t"), p.committing("k", "new")))
		time.Sleep(time.Second)
		slow := func(ctx context.Context, key string) (string, error) {
			defer time.Sleep(2 * replicaLag)
			return p.asking(ctx, key)
		}
		equal(p, p.reads(c, "k", "new", naming(slow, "t")), onBoth)
	})
}

func TestLoadThatIsRepeatedKeepsItsLeaseForATimeoutOfItsOwn(t *testing.T) {
	withReplica(t, func(p pair) {
		const loadTimeout = 10 * time.Second
		c := p.cache(withTags(options{LoadTimeout: loadTimeout}))
		p.quiet(c, "k", "old", naming(p.asking, "t"))
		ok(p, c.Commit(p.ctx, tagChanges("t"), p.committing("k", "new")))
		time.Sleep(time.Second)
		slow := func(ctx context.Context, key string) (string, error) {
			defer time.Sleep(loadTimeout - time.Second)
			return p.asking(ctx, key)
		}
		equal(p, p.reads(c, "k", "new", naming(slow, "t")), onBoth)
		c.peek("k").gives(p, "new")
	})
}

func TestBatchReadsThePrimaryIfAnyKeyNeedsIt(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(withTags(options{}))
		keys := []string{"a", "b"}
		many := func(want map[string]string) {
			found, err := c.GetMany(p.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
				resicache.TagKey(ctx, "b", "t")
				return p.askingAll(ctx, keys)
			})
			ok(p, err)
			equal(p, found, want)
			p.evict(id("a"))
			p.evict(id("b"))
		}
		many(map[string]string{})
		time.Sleep(pastTheLag)
		equal(p, p.during(func() { many(map[string]string{}) }), onReplica)

		ok(p, c.Update(p.ctx, "b", p.committing("b", "by key")))
		equal(p, p.during(func() { many(map[string]string{"b": "by key"}) }), onPrimary)

		time.Sleep(pastTheLag)
		ok(p, c.Commit(p.ctx, tagChanges("t"), p.committing("b", "by tag")))
		equal(p, p.during(func() { many(map[string]string{"b": "by tag"}) }), onBoth)
		equal(p, p.batches[len(p.batches)-1], []string{"b"})
	})
}

func TestLoaderThatNeverAsksIsCachedOnlyUntilTheLagIsOver(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		p := pair{w, newOrigin(w.ctx)}
		c := source.on(p.store(storeOptions{ReplicaLag: replicaLag}), early(resicache.EarlyLogical, time.Hour))
		load := c.tagging(p.replica.load)
		for key, changes := range map[string]*resicache.Changes{"key": keyChanges(c.instance, "key"), "tag": tagChanges("t")} {
			p.replica.put(key, "old")
			p.quiet(c.instance, key, "old", load)
			p.reads(c.instance, key, "old", load)
			check(p, p.ttl(key) > time.Minute, "a quiet row did not get its whole TTL")

			ok(p, c.Commit(p.ctx, changes, p.committing(key, "new")))
			time.Sleep(time.Second)
			check(p, c.fetch(p.ctx, key, load).gives(p, "old").Stored, "not stored")
			time.Sleep(pastTheLag - time.Second)
			p.reads(c.instance, key, "new", load)
		}
	})
}

func TestLoaderThatNeverAsksAndOutlastsTheLagIsNotCached(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		ok(p, c.Update(p.ctx, "k", p.committing("k", "new")))
		g := p.replica.gate()
		slow := c.begin(p.ctx, "k", g.load)
		time.Sleep(pastTheLag)
		g.open()
		check(p, !receive(p, slow).gives(p, "old").Stored, "stored")
	})
}

func TestNestedLoadGetsItsOwnAnswerAboutThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		p.quiet(c, "outer", "v", p.asking)
		p.quiet(c, "inner", "old", p.asking)
		ok(p, c.Update(p.ctx, "inner", p.committing("inner", "new")))
		outer := func(ctx context.Context, _ string) (string, error) {
			if resicache.MustReadPrimary(ctx) {
				return "", errOrigin
			}
			return c.Get(ctx, "inner", p.asking)
		}
		equal(p, p.reads(c, "outer", "new", outer), onPrimary)
	})
}

func TestEarlyReloadMayReadTheReplica(t *testing.T) {
	withReplica(t, func(p pair) {
		for key, mode := range map[string]resicache.EarlyMode{"sync": resicache.EarlySync, "logical": resicache.EarlyLogical} {
			c := p.cache(early(mode, 10*time.Second))
			p.commit(key, "v")
			p.reads(c, key, "v", p.asking)
			time.Sleep(8 * time.Second)
			equal(p, p.during(func() {
				c.fetch(p.ctx, key, p.asking).gives(p, "v")
				synctest.Wait()
			}), onReplica)
		}
	})
}

func TestRefreshReadsThePrimary(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		p.commit("k", "new")
		value, err := c.Refresh(p.ctx, "k", p.asking)
		ok(p, err)
		equal(p, value, "new")
	})
}

func TestClearWaitsOutTheLag(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		p.quiet(c, "k", "old", p.asking)
		p.commit("k", "new")
		ok(p, c.Clear(p.ctx))
		p.reads(c, "k", "new", p.asking)
	})
}

func TestOverflowedBacklogWaitsOutTheLag(t *testing.T) {
	withReplica(t, func(p pair) {
		c, writer := p.cache(options{}), p.store(storeOptions{ReplicaLag: replicaLag, MaxBacklog: 1}).cache(options{})
		p.quiet(c, "k", "old", p.asking)
		p.commit("k", "new")
		is(p, writer.Store.Invalidate(cancelled(p.ctx), keyChanges(writer, "k", "other")), resicache.ErrNotInvalidated)
		writer.awaitRecovery()
		p.reads(c, "k", "new", p.asking)
	})
}

func TestBloomBuildWaitsOutTheLag(t *testing.T) {
	withReplica(t, func(p pair) {
		bloom := p.bloom()
		bloom.Keys = p.replica.keys
		c := p.store(storeOptions{ReplicaLag: replicaLag, MarkTTL: 30 * time.Millisecond}).cache(options{Bloom: bloom})
		ok(p, c.Update(p.ctx, "k", p.committing("k", "created")))
		ok(p, c.RebuildBloom(p.ctx))
		p.reads(c, "k", "created", p.asking)
		c.rejects("never")
	})
}

func TestHitsDoNotConsultSlots(t *testing.T) {
	withReplica(t, func(p pair) {
		c := p.cache(options{})
		c.warm("k", "v")
		equal(p, c.keysSent(func() { c.hits("k", "v") }), []string{id("k")})
	})
}

// mustReadPrimary is what the loader of an absent row is told.
func (c *instance) mustReadPrimary(key string) (must bool) {
	c.w.Helper()
	c.fetch(c.w.ctx, key, func(ctx context.Context, _ string) (string, error) {
		must = resicache.MustReadPrimary(ctx)
		return "", resicache.ErrNotFound
	}).gives(c.w, "")
	return must
}

func TestEvidenceForAReplicaIsInTheSlotOfItsKey(t *testing.T) {
	onTopologies(t, func(w *world) {
		c := w.store(storeOptions{ReplicaLag: time.Millisecond}).cache(options{})
		patient := w.store(storeOptions{ReplicaLag: 10 * time.Minute}).cache(options{})
		for _, key := range []string{"k", "{braces}", "}{"} {
			eventually(w, "a replica will do", func() bool { return !c.mustReadPrimary(key) })
			check(w, patient.mustReadPrimary(key), "a replica will do within the lag")
			slot := w.raw(slotID(key))
			ok(w, c.Update(w.ctx, key, returning(nil)))
			check(w, !slices.Contains([]string{"", slot}, w.raw(slotID(key))), "the write did not renew the slot")
		}
	})
}

func TestYoungPrimaryGivesNoEvidenceForAReplica(t *testing.T) {
	onReal(t, func(w *world) {
		w.promoted()
		c := w.store(storeOptions{ReplicaLag: time.Millisecond, SwitchTime: 10 * time.Minute}).cache(options{})
		for range 3 {
			check(w, c.mustReadPrimary("k"), "a replica will do, though a write may have gone to the old primary")
			time.Sleep(20 * time.Millisecond)
		}
	})
}

// Every 10 ms one of 100,000 rows is written, and one is read. Every twentieth read is of the row just written.
func TestMostLoadsGoToTheReplicaAndNoneIsStale(t *testing.T) {
	expect.Long(t)
	const rows, interval, warmUp, steps = 100_000, 10 * time.Millisecond, 200, 600
	withReplica(t, func(p pair) {
		c := p.store(storeOptions{ReplicaLag: replicaLag, NoLocalTiers: true, NoBloomGuards: true}).cache(options{})
		random := rand.New(rand.NewPCG(1, 2))
		written, read := make([]string, steps), make([]string, steps)
		for i := range steps {
			written[i] = fmt.Sprint(random.IntN(rows))
			read[i] = fmt.Sprint(random.IntN(rows))
			if i%20 == 0 {
				read[i] = written[i]
			}
		}
		// In a steady state every slot has its tag. Only those that will be read need one here.
		_, err := c.GetMany(p.ctx, read[warmUp:], p.askingAll)
		ok(p, err)
		time.Sleep(pastTheLag)

		latest := map[string]string{}
		loads := p.during(func() {
			for i := range steps {
				time.Sleep(interval)
				latest[written[i]] = fmt.Sprint("version ", i)
				ok(p, c.Update(p.ctx, written[i], p.committing(written[i], latest[written[i]])))
				if i >= warmUp {
					p.reads(c, read[i], latest[read[i]], p.asking)
				}
			}
		})
		check(p, loads.replica >= 9*loads.primary && loads.primary > 0, "got %+v", loads)
	})
}
