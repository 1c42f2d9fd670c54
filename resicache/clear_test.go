package resicache_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

func TestClearTouchesOnlyItsOwnCache(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		var others []*instance
		for _, name := range []string{"cc", "c.", "C", "c-1"} {
			other := c.cache(options{Name: name})
			other.warm("k", "v")
			others = append(others, other)
		}
		foreign := []string{"rc:c", "rc", "c:k", "xrc:c:k", "session:1"}
		for _, key := range foreign {
			ok(w, w.redis.Set(w.ctx, key, "theirs", 0).Err())
		}
		keys, _ := w.putMany(1100) // more than one page of a scan
		entries := map[string]any{}
		for _, key := range keys {
			entries[id(key)] = "any entry"
		}
		ok(w, w.redis.MSet(w.ctx, entries).Err())
		ok(w, c.Clear(w.ctx))

		equal(w, len(w.redis.Keys(w.ctx, id("*")).Val()), 0)
		for _, other := range others {
			other.hits("k", "v")
		}
		for _, key := range foreign {
			equal(w, w.raw(key), "theirs")
		}
	})
}

func TestFailedOriginNeverRevivesAnInvalidatedValue(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{Early: resicache.Early{Mode: resicache.EarlyLogical}})
		for name, invalidate := range invalidations {
			c.warm(name, "old")
			invalidate(c, name, "new")
			r := c.fetch(w.ctx, name, failing)
			is(w, r.err, errOrigin)
			equal(w, r.value, "")
		}
	})
}

func TestResharding(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		w.part("gives no wrong answer", func(w *world) {
			a, b := w.cache(options{}), w.cache(options{})
			a.warm("k", "v")
			step := "v"
			round := func() {
				b.reads("k", step)
				step += "+"
				ok(w, a.Update(w.ctx, "k", w.write("k", step)))
				b.reads("k", step)
				a.reads("k", step)
			}
			ok(w, w.servers.Reshard(w.ctx, id("k"), round))
			round()
			eventually(w, "the key is cached on its new primary", func() bool { return b.reads("k", step).Status == resicache.Hit })
		})

		w.part("keeps a writer's mark", func(w *world) {
			a, b := w.cache(options{}), w.cache(options{})
			a.writing("marked", "v")
			ok(w, w.servers.Reshard(w.ctx, id("marked"), func() {
				b.changes("marked", "v")
				b.readsMarked("marked", "v")
			}))
		})

		w.part("takes a key twice in one call", func(w *world) {
			c := w.cache(options{})
			c.warm("twice", "v")
			ok(w, w.servers.Reshard(w.ctx, id("twice"), func() { ok(w, c.Invalidate(w.ctx, "twice", "twice")) }))
		})

		w.part("Clear during a slot migration", func(w *world) {
			// Without the failover fence, which would hide a key that Clear missed.
			c := w.store(storeOptions{NoFailoverFence: true}).cache(options{})
			ok(w, w.servers.Reshard(w.ctx, id("m"), func() {
				ok(w, c.Set(w.ctx, "m", "old"))
				ok(w, c.Clear(w.ctx))
				equal(w, w.entry("m"), "")
			}))
		})

		w.part("Clear finds a key that moves behind its scan", func(w *world) {
			c := w.store(storeOptions{NoFailoverFence: true}).cache(options{})
			for _, key := range []string{"{1}", "{2}", "{3}", "{4}", "{5}", "{6}"} {
				c.warm(key, "old")
				source, err := w.servers.Primary(w.ctx, id(key))
				ok(w, err)
				held := c.fault(proxy.Rule{Fault: proxy.Latency, Delay: time.Hour, Command: "SCAN", Upstream: source.Addr(), Times: 1})
				var cleared <-chan error
				ok(w, w.servers.Reshard(w.ctx, id(key), func() {
					if cleared == nil {
						cleared = async(func() error { return c.Clear(w.ctx) })
						receive(w, held.FirstFired())
						return
					}
					held.Remove()
					ok(w, receive(w, cleared))
				}))
				equal(w, w.entry(key), "")
			}
		})
	})
}

func TestClearFailsWhileTheClusterMapLacksAPrimary(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		reader := w.cache(options{})
		keys, _ := w.putMany(30)
		reader.many(keys...)
		var whole atomic.Bool
		writer := w.mapped(func(slots []redis.ClusterSlot) []redis.ClusterSlot {
			if whole.Load() {
				return slots
			}
			return slots[1:]
		})
		is(w, writer.Clear(w.ctx), resicache.ErrNotInvalidated)
		whole.Store(true)
		eventually(w, "the retry lands", func() bool { return writer.Health().BypassedCaches == 0 })
		for _, key := range keys {
			equal(w, w.entry(key), "")
		}
	})
}
