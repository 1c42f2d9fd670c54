package resicache_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func early(mode resicache.EarlyMode, ttl time.Duration) options {
	return options{TTL: ttl, Disable: resicache.Jitter, Early: resicache.Early{Mode: mode}}
}

// makeDue rewrites a value's header as if it were filled 50 minutes ago. Under a TTL of an hour it is then due.
func (w *world) makeDue(key string) {
	entry := w.entry(key)
	now, err := w.redis.Time(w.ctx).Result()
	ok(w, err)
	w.plant(key, entry[:50]+fmt.Sprintf("%016d", now.Add(-50*time.Minute).UnixMicro())+entry[66:])
}

func TestValueIsDueInTheLastShareOfItsTTL(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(early(resicache.EarlySync, 10*time.Second))
		c.warm("k", "old")
		w.put("k", "new")
		time.Sleep(7*time.Second - time.Millisecond)
		equal(w, c.reads("k", "old"), outcome{Status: resicache.Hit})
		time.Sleep(time.Millisecond)
		equal(w, c.peek("k").gives(w, "old"), outcome{Status: resicache.Hit})
		equal(w, c.reads("k", "new"), outcome{Status: resicache.Loaded, Role: resicache.Leader, Due: true, Stored: true})
		equal(w, w.ttl("k"), 10*time.Second)
	})
}

func TestEarlySyncHasOneCallerReload(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(early(resicache.EarlySync, time.Hour)), w.cache(early(resicache.EarlySync, time.Hour))
		a.warm("k", "old")
		w.makeDue("k")
		w.put("k", "new")
		g, reloader := a.lead("k")
		a.hits("k", "old")
		b.hits("k", "old")
		g.open()
		check(w, receive(w, reloader).gives(w, "new").Stored, "not stored")
		equal(w, b.reads("k", "new"), outcome{Status: resicache.Hit})
		equal(w, w.loads(), 2)
		equal(w, a.Stats().Reloads, 1)
	})
}

func TestEarlySyncKeepsTheValueWhenTheOriginFails(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(early(resicache.EarlySync, time.Hour)), w.cache(early(resicache.EarlySync, time.Hour))
		a.warm("k", "v")
		w.makeDue("k")
		is(w, a.fetch(w.ctx, "k", failing).gives(w, "v").Err, errOrigin)
		equal(w, a.Stats().ReloadsFailed, 1)
		b.hits("k", "v") // all instances back off
		time.Sleep(time.Second)
		b.loads("k", "v")
	})
}

func TestReloadThatFindsNoRowDropsTheValue(t *testing.T) {
	onEach(t, func(w *world) {
		for _, mode := range []resicache.EarlyMode{resicache.EarlySync, resicache.EarlyLogical} {
			c := w.cache(early(mode, time.Hour))
			c.warm("k", "v")
			w.makeDue("k")
			w.put("k", "")
			c.fetch(w.ctx, "k", w.load)
			eventually(w, "the value is gone", func() bool { return w.entry("k") == "" })
		}
	})
}

func TestReloadFinishingAfterAnInvalidationIsRefused(t *testing.T) {
	onEach(t, func(w *world) {
		writer := w.cache(options{})
		for _, mode := range []resicache.EarlyMode{resicache.EarlySync, resicache.EarlyLogical} {
			for name, invalidate := range invalidations {
				c, key := w.cache(early(mode, time.Hour)), fmt.Sprint(name, mode)
				c.warm(key, "old")
				w.makeDue(key)
				g, _ := c.lead(key)
				invalidate(writer, key, "new")
				g.open()
				eventually(w, "its fill is refused", func() bool { return c.Stats().FencedFills == 1 })
				c.loads(key, "new")
			}
		}
	})
}

func TestEarlyAsyncShortensAndNeverLoads(t *testing.T) {
	onEach(t, func(w *world) {
		o := early(resicache.EarlyAsync, time.Hour)
		o.Early.Grace = 2 * time.Minute
		c := w.cache(o)
		c.warm("k", "v")
		w.makeDue("k")
		check(w, c.hits("k", "v").Due, "it is not due")
		eventually(w, "the task has run", func() bool { return c.Stats().Shortened == 1 })
		between(w, w.ttl("k"), time.Minute, 2*time.Minute)
		check(w, !c.hits("k", "v").Due, "it is due again")
		equal(w, w.loads(), 1)
	})
}

func TestStaleShorteningSparesANewerValue(t *testing.T) {
	onEach(t, func(w *world) {
		writer := w.cache(early(resicache.EarlyOff, time.Hour))
		for key, meanwhile := range map[string]struct {
			change func(key string)
			ttl    time.Duration
		}{
			"replaced": {func(key string) { ok(w, writer.Set(w.ctx, key, "v")) }, time.Hour},
			"deleted":  {func(key string) { writer.changes(key, "v") }, 0},
			"shorter":  {func(key string) { ok(w, w.redis.PExpire(w.ctx, id(key), time.Minute).Err()) }, time.Minute},
		} {
			o := early(resicache.EarlyAsync, time.Hour)
			o.Early.Grace = 2 * time.Minute
			c := w.cache(o)
			c.warm(key, "v")
			w.makeDue(key)
			held := c.onScript(lua.Shorten, proxy.Latency)
			c.hits(key, "v")
			receive(w, held.FirstFired())
			meanwhile.change(key)
			held.Remove()
			ok(w, c.Close()) // it drains the task
			between(w, w.ttl(key), meanwhile.ttl-patience, meanwhile.ttl)
			equal(w, c.Stats().Shortened, 0)
		}
	})
}

func TestLogicalExpiryServesAtOnceWhileOneInstanceReloads(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(early(resicache.EarlyLogical, 30*time.Minute)), w.cache(early(resicache.EarlyLogical, 30*time.Minute))
		ok(w, a.Set(w.ctx, "k", "old")) // pre-warmed entries outlive their freshness too
		between(w, w.ttl("k"), time.Hour-patience, time.Hour)
		w.makeDue("k")
		w.put("k", "new")

		g := w.gate()
		ctx, cancel := context.WithCancel(w.ctx)
		equal(w, a.fetch(ctx, "k", g.load).gives(w, "old"), outcome{Status: resicache.Hit, Due: true, Stale: true})
		cancel() // the task outlives its caller
		ok(w, receive(w, g.entered).Err())
		equal(w, b.reads("k", "old"), outcome{Status: resicache.Hit, Stale: true})
		g.open()
		eventually(w, "the value is replaced", func() bool { return b.peek("k").value == "new" })
		equal(w, b.reads("k", "new"), outcome{Status: resicache.Hit})
		equal(w, w.loads(), 1)
	})
}

func TestLogicalExpiryBacksOffUntilItsHardLimit(t *testing.T) {
	inBubble(t, func(w *world) {
		o := early(resicache.EarlyLogical, time.Second)
		o.Early.StaleFor = 5 * time.Second
		c := w.cache(o)
		c.warm("k", "v")
		for range 59 {
			time.Sleep(100 * time.Millisecond)
			c.fetch(w.ctx, "k", failing).gives(w, "v")
		}
		between(w, c.Stats().ReloadsFailed, 5, 6)
		time.Sleep(100 * time.Millisecond)
		is(w, c.fetch(w.ctx, "k", failing).err, errOrigin)
	})
}

func TestHotKeyNeverBlocksAcrossTenExpiries(t *testing.T) {
	t.Parallel()
	for name, localEntries := range map[string]int{"from Redis": 0, "with a tier": 10} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				o := early(resicache.EarlyLogical, time.Second)
				o.LocalEntries = localEntries
				instances := []*instance{w.cache(o), w.cache(o)}
				var version atomic.Int64
				slow := func(context.Context, string) (string, error) {
					time.Sleep(500 * time.Millisecond) // it outlasts the value's freshness
					return fmt.Sprint(version.Add(1)), nil
				}
				ok(w, instances[0].Set(w.ctx, "k", "0"))
				for i := range 300 {
					equal(w, expect.Timed(func() { equal(w, instances[i%2].fetch(w.ctx, "k", slow).Status, resicache.Hit) }), 0)
					time.Sleep(43 * time.Millisecond)
				}
				between(w, version.Load(), 10, 11)
			})
		})
	}
}

func TestTasksAreBoundedCountedAndDrained(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{Workers: 2, MaxQueuedTasks: 3}).cache(early(resicache.EarlyLogical, time.Hour))
		keys, _ := w.putMany(7)
		c.many(keys...)
		g := w.gate()
		for _, key := range keys {
			w.makeDue(key)
			c.fetch(w.ctx, key, g.load).gives(w, key)
		}
		c.fetch(w.ctx, "k3", g.load) // it has a task already
		synctest.Wait()
		equal(w, len(g.entered), 2)
		equal(w, c.Stats().TasksDropped, 2)

		closed := async(c.Close)
		synctest.Wait()
		g.open()
		ok(w, receive(w, closed))
		equal(w, c.Stats().Reloads, 5)
	})
}

func TestBackgroundLoaderPanicIsContained(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(early(resicache.EarlyLogical, time.Hour))
		c.warm("k", "v")
		w.makeDue("k")
		c.fetch(w.ctx, "k", func(context.Context, string) (string, error) { panic("boom") }).gives(w, "v")
		eventually(w, "the failure is counted", func() bool { return c.Stats().ReloadsFailed == 1 })
		c.hits("k", "v")
	})
}

// One key of a batch is fresh or is being reloaded already, here or elsewhere. Each of the others is renewed, again and again.
func TestEachDueKeyOfABatchExpiresEarlyOnce(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, mode := range earlyModes {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c, other := w.cache(early(mode, time.Hour)), w.cache(early(mode, time.Hour))
				keys, _ := w.putMany(3)
				for round, reloader := range []*instance{c, other, nil, nil, c, other} {
					exempt := keys[round%3]
					for _, key := range keys {
						time.Sleep(time.Millisecond) // for versions that differ
						ok(w, c.Set(w.ctx, key, "old"))
						if key != exempt || reloader != nil && mode != resicache.EarlyAsync {
							w.makeDue(key)
						}
					}
					g := w.gate()
					if reloader != nil {
						reloader.begin(w.ctx, exempt, g.load)
						synctest.Wait()
					}
					found := c.many(keys...)
					synctest.Wait()
					for _, key := range keys {
						given, cached := "old", "old"
						if key != exempt && mode != resicache.EarlyAsync {
							cached = key
						}
						if mode == resicache.EarlySync {
							given = cached
						}
						equal(w, [2]string{found[key], c.peek(key).value}, [2]string{given, cached})
						equal(w, w.ttl(key) == 5*time.Second, key != exempt && mode == resicache.EarlyAsync)
					}
					g.open()
					c.isIdle()
				}
			})
		})
	}
}

func TestLimitOnATTLAlsoEndsTheTimeOfBeingServedStale(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		for _, order := range []int{50, 260, 450} {
			o := early(resicache.EarlyLogical, time.Hour)
			o.NotFoundTTL = time.Minute
			o.Handlers = append(o.Handlers, handler(order, func(_ context.Context, r *request) resicache.Verdict {
				r.ShortenTTL(70 * time.Minute)
				return resicache.Continue
			}))
			c, key := n.cache(o), fmt.Sprint(order)
			c.loads(key, "")
			equal(w, w.ttl(key), time.Minute) // an absence is never served stale
			c.changes(key, "v")
			c.loads(key, "v")
			equal(w, w.ttl(key), 70*time.Minute)
			w.makeDue(key)
			c.hits(key, "v")
			synctest.Wait()
			equal(w, w.ttl(key), 70*time.Minute)
		}
	})
}

func TestCloseCancelsARunningReloadAndDropsThoseQueued(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{Workers: 1}).cache(early(resicache.EarlyLogical, 30*time.Minute))
		keys, _ := w.putMany(3)
		c.many(keys...)
		for _, key := range keys {
			w.makeDue(key)
			c.fetch(w.ctx, key, taking(time.Hour)).gives(w, key)
		}
		equal(w, expect.Timed(func() { ok(w, c.Close()) }), 2*time.Second)
		equal(w, c.Stats(), resicache.Stats{Loaded: 3, Hits: 3, StaleHits: 3, Loads: 2, ReloadsFailed: 1, TasksDropped: 2})
		check(w, !w.isGranted("k0"), "its grant was not released")
	})
}

func TestBackgroundReloadIsNoPartOfTheLoaderThatCausedIt(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(early(resicache.EarlyLogical, time.Hour))
		c.warm("due", "v")
		w.makeDue("due")
		ofReload := make(chan result, 1)
		c.fetch(w.ctx, "outer", func(ctx context.Context, _ string) (string, error) {
			defer time.Sleep(time.Millisecond)
			return c.Get(ctx, "due", func(ctx context.Context, _ string) (string, error) {
				ofReload <- c.fetch(ctx, "outer", failing)
				return "v", nil
			})
		}).gives(w, "v")
		equal(w, receive(w, ofReload).gives(w, "v").Role, resicache.Follower)
	})
}
