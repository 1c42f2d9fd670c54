package resicache_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var tiered = options{LocalEntries: 1000, NotFoundTTL: time.Hour}

// holds commits a row, and reads it until the local tier serves it.
func (c *instance) holds(key, value string) {
	c.w.Helper()
	c.w.put(key, value)
	eventually(c.w, "the tier serves "+key, func() bool { return c.reads(key, value).Local })
}

func (w *world) members() (n int) {
	for _, field := range w.redis.HKeys(w.ctx, rosterKey).Val() {
		if strings.HasPrefix(field, "@") {
			n++
		}
	}
	return n
}

// storeWithFilter makes a store in a bubble, where each read from Redis is a whole
// reply or message. The store gets only those that the filter passes, and when it does.
func (w *world) storeWithFilter(passes func(received string) bool) *node {
	return w.store(storeOptions{}, func(o *redis.UniversalOptions) {
		dial := o.Dialer
		o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return filteredConn{conn, passes}, nil
		}
	})
}

type filteredConn struct {
	net.Conn
	passes func(received string) bool
}

func (c filteredConn) Read(into []byte) (int, error) {
	for {
		n, err := c.Conn.Read(into)
		if err != nil || c.passes(string(into[:n])) {
			return n, err
		}
	}
}

func isMessage(received, channel string) bool {
	return strings.Contains(received, "\r\nmessage\r\n") && strings.Contains(received, channel)
}

func TestLocalTierIsNeverStale(t *testing.T) {
	changes := map[string]func(c *instance, key, value string){
		"Set": func(c *instance, key, value string) {
			c.w.put(key, value)
			ok(c.w, c.Set(c.w.ctx, key, value))
		},
		"Refresh": func(c *instance, key, value string) {
			c.w.put(key, value)
			_, err := c.Refresh(c.w.ctx, key, c.w.load)
			ok(c.w, err)
		},
		"a batch too large to list": func(c *instance, key, value string) {
			c.w.put(key, value)
			ok(c.w, c.Invalidate(c.w.ctx, append(make([]string, 1024), key)...))
		},
	}
	maps.Copy(changes, invalidations)
	onTopologies(t, func(w *world) {
		reader := w.cache(tiered)
		for who, writer := range map[string]*instance{"no tier": w.cache(options{}), "a tier": w.cache(tiered), "itself": reader} {
			for how, change := range changes {
				if strings.Contains(how, "batch") && who != "no tier" {
					continue // once is enough, as it is slow
				}
				key := fmt.Sprint(how, " by ", who)
				reader.holds(key, "")
				change(writer, key, "created")
				reader.reads(key, "created")

				reader.holds(key, "created")
				change(writer, key, "changed")
				equal(w, reader.many(key), map[string]string{key: "changed"})
			}
		}
	})
}

func TestUpdateEmptiesTiersBeforeItsWrite(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("k", "old")
		writer.writing("k", "new")
		for range 3 {
			reader.readsMarked("k", "new")
		}
	})
}

func TestLookupInFlightDuringAnAnnouncementKeepsNoCopy(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("other", "v")
		writer.warm("k", "old")
		g := reader.holdReply("k")
		early := reader.begin(w.ctx, "k", w.load)
		receive(w, g.entered)
		writer.changes("k", "new")
		g.open()
		receive(w, early).gives(w, "old")
		reader.reads("k", "new")
	})
}

func TestTierSharesARosterButNotCopies(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		twin, neighbour := reader.cache(tiered), reader.cache(options{Name: "neighbour", LocalEntries: 10})
		for _, c := range []*instance{reader, twin, neighbour} {
			c.holds("k", "old")
			c.holds("other", "v")
		}
		equal(w, expect.Timed(func() { writer.changes("k", "new") }), 0) // an acknowledgement, not a lease, ends the wait
		reader.reads("k", "new")
		twin.reads("k", "new")
		check(w, neighbour.reads("k", "old").Local && reader.reads("other", "v").Local, "other copies went too")
	})
}

func TestCutOffMemberStopsServingAndDelaysWritersByOneLease(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]wireState{"paused": frozen, "dead": severed} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				reader, writer := w.cache(tiered), w.cache(options{})
				reader.holds("k", "old")
				reader.holds("unannounced", "old")
				reader.wire.set(state)
				between(w, expect.Timed(func() { writer.changes("k", "new") }), 750*time.Millisecond, time.Second)
				reader.bypasses("k", "new")
				check(w, reader.Health().LocalTier != nil, "Health is silent")
				equal(w, expect.Timed(func() { writer.changes("unannounced", "new") }), 0)

				// After a reconnect, the tier is emptied before it serves again.
				reader.heal()
				reader.awaitRecovery()
				reader.holds("fresh", "v")
				reader.reads("unannounced", "new")
			})
		})
	}
}

func TestMemberThatHearsNothingIsNeverStale(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]proxy.Rule{
		"lost announcements":    {Fault: proxy.BlackholePubSub},
		"a silent subscription": {Fault: proxy.BlackholeReplies, Subscribed: true},
		"lost acknowledgements": {Fault: proxy.OOM, ScriptSHA: lua.Acknowledge.SHA},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(w *world) {
				reader, writer := w.cache(tiered), w.cache(options{})
				reader.holds("k", "old")
				fault := reader.fault(rule)
				writer.changes("k", "new")
				reader.reads("k", "new")
				if rule.Subscribed {
					eventually(w, "the silence is noticed", func() bool { return reader.Health().Subscription != nil })
				}
				fault.Remove()
				reader.holds("k", "new")
			})
		})
	}
}

// Without a subscription a member leaves no sign for a writer, should the roster be lost.
func TestHeartbeatThatOverlapsABreakGivesNoLease(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(tiered)
		c.holds("k", "v")
		reply := w.gate()
		c.wire.holdReply(lua.Heartbeat.SHA, reply)
		receive(w, reply.entered)
		c.wire.set(severed)
		synctest.Wait()
		reply.open()
		synctest.Wait()
		check(w, c.Health().LocalTier != nil, "the tier has a lease")
		c.heal()
		c.awaitRecovery()
	})
}

func TestFreshWriterWaitsOutALostRoster(t *testing.T) {
	onEach(t, func(w *world) {
		reader := w.cache(tiered)
		reader.holds("k", "old")
		// It keeps serving to the end of its lease, and knows of no loss.
		reader.fault(proxy.Rule{Fault: proxy.Latency, Delay: time.Hour, ScriptSHA: lua.Heartbeat.SHA})
		reader.fault(proxy.Rule{Fault: proxy.BlackholePubSub})
		ok(w, w.servers.FlushAll(w.ctx))
		w.cache(options{}).changes("k", "new")
		reader.reads("k", "new")
	})
}

func TestWriterThatSawMembersWaitsOutAnEvictedRoster(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("k", "old")
		reader.wire.set(frozen)
		w.evict(rosterKey)
		between(w, expect.Timed(func() { writer.changes("k", "new") }), time.Second, 1100*time.Millisecond)
		reader.reads("k", "new")
	})
}

func TestNewMemberKeepsNoCopyWhileWritersMayNotKnowIt(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		writer := w.cache(options{})
		time.Sleep(time.Second + time.Millisecond)
		reader := w.cache(tiered)
		for step := range 60 {
			value := fmt.Sprint(step)
			writer.changes("k", value)
			for range 3 {
				reader.reads("k", value)
			}
			time.Sleep(33 * time.Millisecond)
		}
		check(w, reader.Stats().LocalHits > 0, "the tier never served")
	})
}

func TestClosedMemberServesNothingAndDelaysNobody(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("k", "old")
		ok(w, reader.Close())
		is(w, reader.fetch(w.ctx, "k", w.load).err, resicache.ErrClosed)
		equal(w, expect.Timed(func() { writer.changes("k", "new") }), 0)
	})
}

// The announcement lists the member, and reaches it only after it has left the roster.
func TestClosingMemberAcknowledgesWhatWasAnnouncedBeforeItLeft(t *testing.T) {
	inBubble(t, func(w *world) {
		var holding atomic.Bool
		delivery := w.gate()
		reader := w.storeWithFilter(func(received string) bool {
			if holding.Load() && isMessage(received, "changes") {
				delivery.pass(w.ctx)
			}
			return true
		}).cache(tiered)
		writer := w.cache(options{})
		reader.holds("k", "old")

		holding.Store(true)
		written := async(func() error { return writer.Invalidate(w.ctx, "k") })
		receive(w, delivery.entered)
		closed := async(reader.Close)
		synctest.Wait()
		delivery.open()
		equal(w, expect.Timed(func() { ok(w, receive(w, written)) }), 0)
		equal(w, expect.Timed(func() { ok(w, receive(w, closed)) }), 0)
		equal(w, w.members(), 0)
	})
}

func TestClosingMemberWaitsOneLeaseAtMostToHearThatItLeft(t *testing.T) {
	inBubble(t, func(w *world) {
		reader := w.storeWithFilter(func(received string) bool { return !isMessage(received, "acks:") }).cache(tiered)
		reader.holds("k", "v")
		equal(w, expect.Timed(func() { ok(w, reader.Close()) }), time.Second)
	})
}

// A process that is killed in the middle of a slow Close then delays nobody either.
func TestMemberLeavesWhenCloseBegins(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(tiered), w.cache(options{})
		reader.holds("k", "old")
		write, written := reader.writing("slow", "v")
		closed := async(reader.Close)
		synctest.Sleep(500 * time.Millisecond)
		reader.wire.set(frozen)
		equal(w, expect.Timed(func() { writer.changes("k", "new") }), 0)

		reader.heal()
		write.open()
		ok(w, receive(w, written))
		ok(w, receive(w, closed))
	})
}

func TestFailedInvalidationDropsTheWritersOwnCopy(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(tiered)
		c.holds("k", "old")
		c.refuse(lua.Invalidate)
		w.put("k", "new")
		is(w, c.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		c.bypasses("k", "new")
	})
}

func TestCopyLastsNoLongerThanItsEntry(t *testing.T) {
	inBubble(t, func(w *world) {
		store, o := w.store(storeOptions{}), options{LocalEntries: 10, TTL: 2 * time.Second, NotFoundTTL: time.Second}
		for name, c := range map[string]*instance{"plain": store.cache(o), "tagged": store.cache(withTags(o, "t"))} {
			for _, old := range []string{"old", ""} {
				key := name + old
				c.holds(key, old)
				w.put(key, "new")
				time.Sleep(w.ttl(key) - time.Millisecond)
				check(w, c.hits(key, old).Local, "the copy went early")
				time.Sleep(time.Millisecond)
				c.loads(key, "new")
			}
		}
	})
}

// A key that is not self-contained finds its copy by its id, which is a path of its own.
func TestTierOfKeysThatMustBeEncodedObeysKeysAndTags(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[any, string]{
			Key: func(key any) string { return key.(string) }, Tags: func(any) []string { return []string{"t"} }, LocalEntries: 10,
		})
		writer := w.cache(options{})
		load := func(ctx context.Context, key any) (string, error) { return w.load(ctx, key.(string)) }
		writer.changes("k", "first")
		for i, write := range []func(key, value string){writer.changes, writer.changesTag, writer.changesTag, writer.changes} {
			awaitLocal[any](w, c, "k", load)
			write("k", fmt.Sprint(i))
			value, err := c.Get(w.ctx, "k", load)
			ok(w, err)
			equal(w, value, fmt.Sprint(i))
		}
		awaitLocal[any](w, c, "k", load)
	})
}

func TestTierIsBoundedByEntriesAndBytes(t *testing.T) {
	inBubble(t, func(w *world) {
		value := strings.Repeat("v", 1000)
		for name, o := range map[string]options{"entries": {LocalEntries: 10}, "bytes": {LocalEntries: 1000, LocalBytes: 11_000}} {
			o.Name = name
			c := w.cache(o)
			c.holds("warm", "v")
			keys, _ := w.putMany(100)
			for _, key := range keys {
				w.put(key, value)
			}
			for range 3 {
				c.many(keys...)
			}
			before := c.Stats().LocalHits
			c.many(keys...)
			between(w, c.Stats().LocalHits-before, 1, 10)
		}
	})
}

func TestNoExtraRoundTripWithoutATier(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		time.Sleep(time.Second + time.Millisecond)
		announcements := 0
		c.tap.watch(func(cmd redis.Cmder) {
			if cmd.Name() == "evalsha" && cmd.Args()[1] == lua.Announce.SHA {
				announcements++
			}
		})
		writeEveryWay := func() {
			for _, invalidate := range invalidations {
				invalidate(c, "k", "v")
			}
			ok(w, c.Set(w.ctx, "k", "v"))
		}
		writeEveryWay()
		equal(w, announcements, 0)

		w.cache(tiered).holds("k", "v")
		writeEveryWay()
		equal(w, announcements, 5) // Update makes two
	})
}

// The member notices nothing, and the restarted server has no sign of it.
func TestFreshWriterWaitsOutTheTiersOfAServerThatRestarted(t *testing.T) {
	inBubble(t, func(w *world) {
		reader := w.cache(tiered)
		reader.holds("k", "old")
		reader.wire.set(frozen)
		ok(w, w.redis.FlushAll(w.ctx).Err())
		ok(w, w.redis.ScriptFlush(w.ctx).Err())
		between(w, expect.Timed(func() { w.cache(options{}).changes("k", "new") }), time.Second, 1100*time.Millisecond)
		reader.reads("k", "new")
	})
}
