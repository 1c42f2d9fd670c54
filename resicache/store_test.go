package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestNamespacesShareNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		o := withTags(options{LocalEntries: 10, Bloom: w.bloom()}, "t")
		open := func(namespace string) *instance {
			return w.store(storeOptions{Namespace: namespace, ReplicaLag: time.Millisecond, MarkTTL: 30 * time.Millisecond}).cache(o)
		}
		writer, bystander := open("one"), open("two")
		writer.holds("k", "v")
		bystander.holds("k", "v")
		for _, invalidate := range invalidations {
			invalidate(writer, "k", "v")
		}
		writer.changesTag("k", "v")
		check(w, bystander.hits("k", "v").Local, "the copy is gone")
		open("two").hits("k", "v")
		for _, key := range w.redis.Keys(w.ctx, "*").Val() {
			check(w, strings.HasPrefix(key, "one:") || strings.HasPrefix(key, "two:"), "%q is in no namespace", key)
		}
	})
}

// owingAClear returns a cache whose Clear has failed, and whose retry must wait out a lag.
func (w *world) owingAClear(lag time.Duration) *instance {
	c := w.store(storeOptions{ReplicaLag: lag}).cache(options{})
	c.warm("k", "old")
	is(w, c.Clear(cancelled(w.ctx)), resicache.ErrNotInvalidated)
	equal(w, c.Health().BypassedCaches, 1)
	return c
}

func TestSlowRetryOfAClearHoldsUpNeitherKeysNorClose(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.owingAClear(time.Minute)
		c.unwell = true
		time.Sleep(time.Second)
		neighbour := c.cache(options{Name: "neighbour"})
		is(w, neighbour.Store.Invalidate(cancelled(w.ctx), keyChanges(neighbour, "k", "other")), resicache.ErrNotInvalidated)
		time.Sleep(time.Second)
		equal(w, c.Health().Backlog, 0)

		equal(w, expect.Timed(func() { is(w, c.Close(), resicache.ErrNotInvalidated) }), 3*time.Second) // two timeouts and two leases
		mentions(w, c.Close().Error(), "0 keys and 1 whole caches")
	})
}

func TestCloseGivesAFailedClearItsLastTry(t *testing.T) {
	inBubble(t, func(w *world) {
		ok(w, w.owingAClear(time.Second).Close())
		equal(w, w.entry("k"), "")
	})
}

func TestCloseCountsAllThatItAbandons(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.owingAClear(0)
		c.unwell = true
		c.wire.set(severed)
		is(w, c.cache(options{Name: "neighbour"}).Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		err := c.Close()
		is(w, err, resicache.ErrNotInvalidated)
		mentions(w, err.Error(), "1 keys and 1 whole caches")
	})
}

func TestCloseWaitsALeaseAndThenOneMoreRoundOfAWrite(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.unwell = true
		c.writing("k", "v")
		equal(w, expect.Timed(func() { mentions(w, c.Close().Error(), "1 loaders or writes") }), 3500*time.Millisecond)
	})
}

func TestHealthIsEmptyWhileAllIsWell(t *testing.T) {
	inBubble(t, func(w *world) {
		fenced, unfenced := w.cache(tiered), w.store(storeOptions{NoFailoverFence: true})
		fenced.holds("k", "v")
		equal(w, fenced.Health(), resicache.Health{})
		mentions(w, unfenced.Health().FailoverFence.Error(), "NoFailoverFence")
	})
}

func TestEachStoreSwitchTakesAwayOnlyItsOwnPartOfAWrite(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		guard := w.guarded(options{})
		ok(w, guard.RebuildBloom(w.ctx))
		reader := guard.cache(tiered)
		for i, o := range []storeOptions{
			{NoBloomGuards: true},
			{NoLocalTiers: true, ReplicaLag: time.Millisecond},
			{NoFailoverFence: true, ReplicaLag: time.Millisecond},
			{NoLocalTiers: true, NoBloomGuards: true, NoFailoverFence: true},
		} {
			writer, key := w.store(o).cache(options{}), fmt.Sprint(i)
			reader.holds(key, "old")
			sent := writer.keysSent(func() { writer.changes(key, "new") })
			equal(w, slices.Contains(sent, slotID(key)), o.ReplicaLag > 0)
			equal(w, reader.peek(key).Local, o.NoLocalTiers)
			equal(w, guard.fetch(w.ctx, key, w.load).Status == resicache.Rejected, o.NoBloomGuards)

			// What fails is bypassed at once, and retried on the next beat.
			reader.cache(options{}).reads(key, "new")
			w.put(key, "newer")
			writer.givesUp(func(ctx context.Context) error { return writer.Invalidate(ctx, key) })
			writer.givesUp(writer.cache(options{Name: "cleared"}).Clear)
			writer.bypasses(key, "newer")
			synctest.Sleep(link.Beat)
			equal(w, writer.Health().Backlog+writer.Health().BypassedCaches, 0)
			equal(w, w.entry(key), "")
			ok(w, writer.Close())
		}
	})
}

func TestCachesOfOneStoreShareLoadsEachAsItsOwnOptionsSay(t *testing.T) {
	inBubble(t, func(w *world) {
		n, elsewhere := w.plainStore(0), w.plainStore(0).cache(options{})
		for name, want := range map[string]struct {
			options options
			loads   int
		}{
			"default":        {options{}, 0},
			"in the process": {options{ProcessOnly: true}, 1},
			"never":          {options{Disable: resicache.SingleFlight}, 2},
			"neither":        {options{ProcessOnly: true, Disable: resicache.SingleFlight}, 2},
			"short times":    {options{MaxWait: time.Millisecond, LoadTimeout: time.Millisecond, TTL: time.Millisecond}, 0},
			"all else off":   {options{Disable: resicache.AllProtections &^ resicache.SingleFlight}, 0},
			"all else on":    {withTags(options{NotFoundTTL: time.Hour, Early: resicache.Early{Mode: resicache.EarlyLogical}}, "t"), 0},
		} {
			c := n.cache(want.options)
			g, _ := elsewhere.lead(name)
			for range 2 {
				c.begin(w.ctx, name, g.load)
				synctest.Wait()
			}
			equal(w, len(g.entered), want.loads)
			g.open()
			c.isIdle()
		}
	})
}

// The write that Close waits for fails only after the retries in the background have ended.
func TestCloseServesNothingFromItsStartAndPaysWhatFailsMeanwhile(t *testing.T) {
	inBubble(t, func(w *world) {
		n, stepper := w.steppedStore(storeOptions{})
		c, other := n.cache(tiered), w.cache(tiered)
		c.holds("copied", "v")
		other.holds("k", "old")
		w.put("k", "new")
		g := w.gate()
		stepper.take.Store(new(func(step string, send func() error) error {
			if step != lua.Invalidate.Name {
				return send()
			}
			stepper.take.Store(nil)
			g.pass(w.ctx)
			return refuseStep(nil, send)
		}))
		write := async(func() error { return c.Invalidate(w.ctx, "k") })
		receive(w, g.entered)

		first := async(c.Close)
		synctest.Sleep(behindAHang)
		_, err := resicache.New(c.Store, options{Name: "late"})
		for _, err := range []error{err, c.peek("copied").err, c.Set(w.ctx, "late", "v"), c.InvalidateTags(w.ctx, "t")} {
			is(w, err, resicache.ErrClosed)
		}
		equal(w, w.members(), 1)
		g.open()
		ok(w, c.Close()) // it waits for the first
		other.reads("k", "new")
		is(w, receive(w, write), resicache.ErrNotInvalidated)
		ok(w, receive(w, first))
	})
}

// replaceable returns a cache on a server that a test can have replaced.
func (w *world) replaceable(store storeOptions, o options) (*instance, *memredis.Server) {
	server := memredis.New(w.T)
	server.SetInfo("role:master master_replid:primary1 second_repl_offset:-1")
	return w.over(server.NewClient(&redis.Options{Addr: "127.0.0.1:0"}), store).cache(o), server
}

func TestOnlyNoFailoverFenceSwitchesOffTheFenceAndTheYouth(t *testing.T) {
	inBubble(t, func(w *world) {
		for _, o := range []storeOptions{{}, {NoLocalTiers: true, NoBloomGuards: true}, {NoFailoverFence: true}} {
			o.SwitchTime = 100 * time.Millisecond
			c, server := w.replaceable(o, options{})
			c.warm("k", "v")
			server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
			c.peek("other") // finds the new primary
			synctest.Sleep(o.SwitchTime - time.Millisecond)
			equal(w, c.peek("k").Status == resicache.Hit, o.NoFailoverFence)
			c.warm("young", "v")
			equal(w, server.TTL(id("young")) > time.Second, o.NoFailoverFence)
			synctest.Sleep(behindAHang)
			c.warm("grown", "v")
			check(w, server.TTL(id("grown")) > time.Minute, "the primary is still young")
			ok(w, c.Close())
		}
	})
}

func TestCopiesGoAsSoonAsThePrimaryMayHaveBeenReplaced(t *testing.T) {
	inBubble(t, func(w *world) {
		c, server := w.replaceable(storeOptions{}, tiered)
		c.holds("k", "v")
		server.SetFault(func(context.Context, redis.Cmder) error {
			return memredis.Refusal("READONLY You can't write against a read only replica.")
		})
		defer server.SetFault(nil)
		synctest.Sleep(link.Beat + behindAHang) // which the lease outlasts
		check(w, !c.peek("k").Local, "the copy is still served")
	})
}

// Each option in turn is far above the others, and then far below them, so that none can stand in for another or limit it.
func TestWritesKeepToTheLagAndTheMarkTTLWhateverTheOtherTimes(t *testing.T) {
	const short, long = 30 * time.Millisecond, 30 * time.Minute
	inBubble(t, func(w *world) {
		for _, o := range []storeOptions{
			{ReplicaLag: time.Second, MarkTTL: short, LeaseTTL: short, Timeout: short, SwitchTime: short},
			{ReplicaLag: short, MarkTTL: long, LeaseTTL: short, Timeout: short, SwitchTime: short},
			{ReplicaLag: time.Millisecond, MarkTTL: short, LeaseTTL: long, Timeout: long, SwitchTime: long},
		} {
			o.NoLocalTiers = true
			c := w.store(o).cache(options{})
			equal(w, expect.Timed(func() { ok(w, c.Clear(w.ctx)) }), o.ReplicaLag)
			ok(w, c.Update(w.ctx, "k", func(context.Context) error {
				equal(w, w.ttl("k"), o.MarkTTL*5/3)
				return nil
			}))
			ok(w, c.Close())
		}
	})
}

func TestCloseThatAbandonsAWriteStillPaysTheBacklogAndUnsubscribes(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{LeaseTTL: 30 * time.Millisecond, NoLocalTiers: true}).cache(withTags(options{}, "t"))
		c.unwell = true
		c.warm("k", "old")
		c.writing("hung", "v")
		version := w.raw(tagID("t"))
		c.givesUp(func(ctx context.Context) error { return c.Invalidate(ctx, "k") })
		c.givesUp(func(ctx context.Context) error { return c.InvalidateTags(ctx, "t") })

		mentions(w, c.Close().Error(), "1 loaders or writes")
		synctest.Wait()
		equal(w, w.entry("k"), "")
		check(w, w.raw(tagID("t")) != version, "the tag has kept its version")
		equal(w, len(w.redis.PubSubChannels(w.ctx, "*").Val()), 0)
	})
}
