package resicache_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// Each test here breaks one assumption of the package comment, and shows the stale read that follows.

func TestAssumptionLoaderReadsCurrentData(t *testing.T) {
	onEach(t, func(w *world) {
		c, replica := w.cache(options{}), newOrigin(w.ctx)
		replica.put("k", "old")
		ok(w, c.Update(w.ctx, "k", w.write("k", "new")))
		c.fetch(w.ctx, "k", replica.load).gives(w, "old")
		replica.put("k", "new")
		c.hits("k", "old")
	})
}

func TestAssumptionWriteHasCommittedWhenItReturns(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		for key, insideTransaction := range map[string]func(key string) error{
			"Invalidate": func(key string) error { return c.Invalidate(w.ctx, key) },
			"Update":     func(key string) error { return c.Update(w.ctx, key, func(context.Context) error { return nil }) },
		} {
			c.warm(key, "old")
			ok(w, insideTransaction(key))
			c.loads(key, "old")
			w.put(key, "new") // the commit
			c.hits(key, "old")
		}
	})
}

func TestAssumptionCommitInDoubtLandsWithinMarkTTL(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		for delay, want := range map[time.Duration]string{5*time.Second - time.Millisecond: "new", 5*time.Second + time.Millisecond: "old"} {
			w.put("k", "old")
			is(w, c.Update(w.ctx, "k", func(context.Context) error { return errOrigin }), resicache.ErrWriteFailed)
			time.Sleep(delay)
			c.reads("k", "old")
			w.put("k", "new")
			c.reads("k", want)
		}
	})
}

func TestAssumptionRedisClockDoesNotJump(t *testing.T) {
	t.Parallel()
	bubble(t, func(w *world, mini *miniredis.Miniredis) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("k", "old")
		reader.wire.set(frozen)
		mini.SetTime(time.Now().Add(2 * time.Second)) // the member's lease now looks over, but not to it
		writer.changes("k", "new")
		check(w, reader.hits("k", "old").Local, "not a local hit")
		time.Sleep(time.Second)
		reader.reads("k", "new")
	})
}

func TestInstanceWallClockDoesNotMatter(t *testing.T) {
	t.Parallel()
	bubble(t, func(w *world, mini *miniredis.Miniredis) {
		mini.SetTime(time.Now().AddDate(30, 0, 0))
		reader, writer := w.cache(early(resicache.EarlySync, time.Hour)), w.cache(options{})
		reader.warm("k", "old")
		equal(w, reader.reads("k", "old"), outcome{Status: resicache.Hit})
		w.makeDue("k")
		check(w, reader.loads("k", "old").Due, "it is not due")
		writer.writing("k", "new")
		reader.readsMarked("k", "new")
	})
}

func TestAssumptionOldPrimaryStopsWithinSwitchTime(t *testing.T) {
	onReal(t, func(w *world) {
		lateWriter := w.promoted()
		c := w.store(storeOptions{SwitchTime: time.Millisecond}).cache(options{})
		c.awaitWholeTTL("k", "old")
		lateWriter.changes("k", "new")
		c.hits("k", "old")
	})
}

func TestWithoutTheFailoverFenceRevivedEntriesAreServed(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		w.rollBack(func() { c.changes("k", "new") })
		optedOut := w.store(storeOptions{NoFailoverFence: true}).cache(options{})
		optedOut.hits("k", "old")
		check(w, optedOut.Health().FailoverFence != nil, "Health is silent")
		c.settles("k", "new")
	})
}

func TestAssumptionRedisKeepsTheMark(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "old")
		ok(w, c.Update(w.ctx, "k", func(context.Context) error {
			w.evict(id("k"))
			c.loads("k", "old")
			w.put("k", "new")
			c.hits("k", "old") // after the commit, so P2 is gone
			return nil
		}))
		c.loads("k", "new") // P1 remains
	})
}

func TestAssumptionRosterOrSubscriptionRemains(t *testing.T) {
	inBubble(t, func(w *world) {
		reader := w.store(storeOptions{}, noticeBreaksLate).cache(tiered)
		reader.holds("k", "old")
		reader.wire.set(severed)
		synctest.Wait() // for Redis to drop the subscription
		w.evict(rosterKey)
		w.cache(options{}).changes("k", "new") // a new store, which has never seen the member
		check(w, reader.hits("k", "old").Local, "not a local hit")
		time.Sleep(time.Second)
		reader.reads("k", "new")
	})
}

// noticeBreaksLate has a client learn of a broken connection a second after Redis does.
func noticeBreaksLate(o *redis.UniversalOptions) {
	dial := o.Dialer
	o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return slowToFailConn{conn}, nil
	}
}

type slowToFailConn struct{ net.Conn }

func (c slowToFailConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if errors.Is(err, io.ErrClosedPipe) {
		time.Sleep(time.Second)
	}
	return n, err
}

func TestAssumptionBloomKeysAreComplete(t *testing.T) {
	onEach(t, func(w *world) {
		bloom := w.bloom()
		bloom.Keys = newOrigin(w.ctx).keys // a replica that has yet to get the row
		c := w.guarded(options{Bloom: bloom})
		c.changes("k", "v")
		ok(w, c.RebuildBloom(w.ctx))
		c.rejects("k")
	})
}

func TestAssumptionClearIsToldOfEachMigration(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		// Without the failover fence, which would hide the entry until its slot moves back.
		c := w.store(storeOptions{NoFailoverFence: true}).cache(options{})
		c.warm("k", "old")
		source := w.primaryOf(id("k")).Admin()
		slot := source.ClusterKeySlot(w.ctx, id("k")).Val()
		ok(w, w.servers.Reshard(w.ctx, id("k"), func() {
			if source.ClusterCountKeysInSlot(w.ctx, int(slot)).Val() > 0 {
				return // the key has yet to move
			}
			// The source forgets the migration, as its replica would on taking over.
			ok(w, source.Do(w.ctx, "CLUSTER", "SETSLOT", slot, "STABLE").Err())
			w.put("k", "new")
			ok(w, c.Clear(w.ctx))
		}))
		c.hits("k", "old")
	})
}

func TestAssumptionDemotionIsNoticedWithoutInfo(t *testing.T) {
	on(t, server.Options{Config: []string{"user app on >test " + users["without INFO"]}}, func(w *world) {
		first, second := w.servers.Nodes()[0], server.ForTest(w.T, server.Options{}).Nodes()[0]
		w.replicate(second, first)
		before := w.store(storeOptions{}, asApp).cache(options{})
		before.warm("k", "old")
		eventually(w, "the replica has the entry", func() bool { return second.Admin().Exists(w.ctx, id("k")).Val() == 1 })
		w.replicate(second, nil)
		before.changes("k", "new")
		ok(w, before.Close())

		// No store is running while the server is a replica, and gets its old entry back.
		w.replicate(first, second)
		w.replicate(first, nil)
		w.store(storeOptions{}, asApp).cache(options{}).hits("k", "old")
	})
}

func TestCommitThenInvalidateIsNotLinearizable(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{ProcessOnly: true})
		w.put("k", "old")
		g, slow := a.lead("k")
		w.put("k", "new")
		b.loads("k", "new")
		g.open()
		receive(w, slow)
		b.hits("k", "old") // a later read goes back in time
		ok(w, a.Invalidate(w.ctx, "k"))
		b.loads("k", "new")
	})
}

func TestSetStandsOutsideThePromise(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		ok(w, c.Update(w.ctx, "k", w.write("k", "new")))
		ok(w, c.Set(w.ctx, "k", "old"))
		c.hits("k", "old")
	})
}

func TestUnannouncedRowStaysRejectedByTheBloomGuard(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		w.put("k", "v")
		c.rejects("k")
	})
}
