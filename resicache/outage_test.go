package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (c *instance) bypasses(key, want string) {
	c.w.Helper()
	got := c.loads(key, want)
	check(c.w, got.Bypassed && got.Err != nil && !got.Stored, "got %+v, want a bypass", got)
}

func (c *instance) awaitRecovery() {
	c.w.Helper()
	eventually(c.w, "the store is well", func() bool {
		h := c.Health()
		return h.Redis == nil && h.Subscription == nil && h.OpenBreakers+h.Backlog+h.BypassedCaches == 0
	})
}

func TestOutageWithDefaultOptions(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]wireState{"frozen": frozen, "refused": severed} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				var seen recorder
				c := w.store(storeOptions{Observers: seen.only()}).cache(options{Bloom: w.bloom()})
				c.warm("k", "v")
				c.wire.set(state)
				for c.Health().OpenBreakers == 0 {
					between(w, expect.Timed(func() { c.bypasses("k", "v") }), 0, 500*time.Millisecond)
				}
				is(w, c.Health().Redis, resicache.ErrUnavailable)
				for range 10 {
					equal(w, expect.Timed(func() { c.bypasses("k", "v") }), 0)
					time.Sleep(time.Second)
				}
				is(w, c.peek("k").Err, resicache.ErrUnavailable)
				is(w, c.Health().Subscription, resicache.ErrUnavailable)
				between(w, expect.Timed(func() { is(w, c.Update(w.ctx, "other", w.write("k", "x")), resicache.ErrNotRun) }), 0, time.Second)

				c.heal()
				between(w, expect.Timed(c.awaitRecovery), 0, 2*time.Second)
				c.hits("k", "v")
				equal(w, seen.noticed(), []resicache.NoticeKind{resicache.BreakerOpened, resicache.BreakerClosed})
			})
		})
	}
}

func TestFrozenRealServerNeverFailsARead(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.store(storeOptions{Timeout: 500 * time.Millisecond}).cache(options{})
		w.put("k", "v")
		eventually(w, "the value is cached", func() bool { return c.reads("k", "v").Status == resicache.Hit })
		primary := w.servers.Nodes()[0]
		ok(w, primary.Pause(w.ctx))
		eventually(w, "the breaker opens", func() bool {
			c.bypasses("k", "v")
			return c.Health().OpenBreakers == 1
		})
		c.bypasses("k", "v")
		ok(w, primary.Resume(w.ctx))
		eventually(w, "reads hit again", func() bool { return c.reads("k", "v").Status == resicache.Hit })
	})
}

func TestHungRedisKeepsTheCallersDeadline(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{Timeout: time.Minute}).cache(options{})
		c.warm("k", "v")
		c.wire.set(frozen)
		within := func(call func(context.Context)) {
			w.Helper()
			ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
			defer cancel()
			between(w, expect.Timed(func() { call(ctx) }), 0, 100*time.Millisecond)
		}
		within(func(ctx context.Context) { check(w, c.fetch(ctx, "k", w.load).gives(w, "v").Bypassed, "no bypass") })
		within(func(ctx context.Context) { is(w, c.Set(ctx, "a", "v"), context.DeadlineExceeded) })
		within(func(ctx context.Context) { is(w, c.Update(ctx, "b", w.write("b", "v")), resicache.ErrNotRun) })
		within(func(ctx context.Context) { is(w, c.Invalidate(ctx, "c"), resicache.ErrNotInvalidated) })
		within(func(ctx context.Context) { is(w, c.Clear(ctx), resicache.ErrNotInvalidated) })
	})
}

func TestRedisHangsInTheMiddleOfARead(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, order := range map[string]int{"before the Bloom check": 50, "before the lease": 150, "before the fill": 450} {
		for suffix, deadline := range map[string]time.Duration{"": time.Hour, ", with a short deadline": 200 * time.Millisecond} {
			t.Run(name+suffix, func(t *testing.T) {
				inBubble(t, func(w *world) {
					n := w.store(storeOptions{})
					var hangs atomic.Bool
					o := handlers(handler(order, func(context.Context, *request) resicache.Verdict {
						if hangs.Swap(true) {
							time.Sleep(time.Millisecond) // until the first caller has frozen the wire
						} else {
							n.wire.set(frozen)
						}
						return resicache.Continue
					}))
					o.Bloom = w.bloom()
					c := n.cache(o)
					w.put("k", "v")
					ctx, cancel := context.WithTimeout(w.ctx, deadline)
					defer cancel()
					read := func() result { return c.fetch(ctx, "k", w.load) }
					took := expect.Timed(func() {
						for _, caller := range []<-chan result{async(read), async(read), async(read)} { // a leader and its followers
							receive(w, caller).gives(w, "v")
						}
					})
					between(w, took, 0, min(deadline, time.Second))
				})
			})
		}
	}
}

func TestHungRedisCostsOneTimeoutOrHalfTheDeadline(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	const timeout = 100 * time.Millisecond
	for _, step := range []string{"lookup", "bloom_check", "acquire"} {
		for _, deadline := range []time.Duration{timeout / 2, 3 * timeout / 2, 3 * timeout} {
			t.Run(fmt.Sprint(step, " ", deadline), func(t *testing.T) {
				inBubble(t, func(w *world) {
					var o options
					if step == "bloom_check" {
						o.Bloom = w.bloom()
					}
					c, g := w.store(storeOptions{Timeout: timeout, NoLocalTiers: true}).cache(o), w.gate()
					defer g.open()
					c.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
						if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return commandName(cmd) == step }) {
							g.pass(w.ctx)
						}
						return send()
					})
					keys, rows := w.putMany(3)
					ctx, cancel := context.WithTimeout(w.ctx, deadline)
					defer cancel()
					began := time.Now()
					single := c.begin(ctx, "absent", w.load)
					found, err := c.GetMany(ctx, keys, w.loadAll)
					equal(w, batchResult{found, err}, batchResult{found: rows})
					is(w, receive(w, single).gives(w, "").Err, resicache.ErrUnavailable)
					between(w, time.Since(began), min(timeout, deadline/2), min(timeout+5*time.Millisecond, deadline/2))
					equal(w, c.Stats(), resicache.Stats{Loaded: 4, Bypassed: 4, Loads: 2})
				})
			})
		}
	}
}

func TestCallerThatLeavesDuringALookupBypassesNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.wire.set(frozen)
		ctx, cancel := context.WithCancel(w.ctx)
		time.AfterFunc(time.Millisecond, cancel)
		_, got, err := c.Peek(ctx, "k")
		is(w, err, context.Canceled)
		equal(w, got, outcome{Miss: resicache.MissBypassed})
	})
}

func TestRedisHangsAtTheReleaseAndTheAnswerIsKept(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "v")
		ctx, cancel := context.WithTimeout(w.ctx, 200*time.Millisecond)
		defer cancel()
		c.fetch(ctx, "k", func(ctx context.Context, key string) (string, error) {
			c.wire.set(frozen)
			return w.choosing(0)(ctx, key)
		}).gives(w, "v")
	})
}

func TestDeadPrimaryOfAClusterCostsOnlyItsKeys(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(30)
		c.many(keys...)
		dead, lost := w.servers.Nodes()[0], []string{}
		for _, key := range slices.Sorted(slices.Values(keys)) {
			primary, err := w.servers.Primary(w.ctx, id(key))
			if ok(w, err); primary == dead {
				lost = append(lost, key)
			}
		}
		c.fault(proxy.Rule{Fault: proxy.Reset, Upstream: dead.Addr()})
		eventually(w, "its breaker opens", func() bool {
			equal(w, c.many(keys...), rows)
			equal(w, w.batches[len(w.batches)-1], lost)
			return c.Health().OpenBreakers == 1
		})
	})
}

func TestLargeBatchWaitsOutOneTimeout(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(5000)
		c.wire.set(frozen)
		between(w, expect.Timed(func() { equal(w, c.many(keys...), rows) }), 0, time.Second)
		equal(w, w.loads(), 1)
	})
}

func TestStoreStartsWhileRedisIsDown(t *testing.T) {
	onEach(t, func(w *world) {
		primary := w.servers.Nodes()[0]
		ok(w, primary.Kill(w.ctx))
		c := w.cache(options{})
		w.put("k", "v")
		c.bypasses("k", "v")
		is(w, c.Health().Redis, resicache.ErrUnavailable)
		ok(w, primary.Restart(w.ctx))
		eventually(w, "reads hit", func() bool { return c.reads("k", "v").Status == resicache.Hit })
	})
}

func TestServerErrorsNeverFailARead(t *testing.T) {
	onEach(t, func(w *world) {
		w.put("k", "v")
		for _, fault := range []proxy.Fault{proxy.Loading, proxy.ReadOnly, proxy.OOM, proxy.Reset, proxy.CutReply} {
			c := w.cache(options{})
			c.fault(proxy.Rule{Fault: fault, Key: id("k")})
			c.bypasses("k", "v")
		}
	})
}

func TestCallerDuringAnOutageDoesNotJoinAnOlderLoad(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(joinable(options{})), w.cache(options{})
		reader.refuse(lua.Acquire)
		w.put("k", "old")
		g, first := reader.lead("k")
		writer.changes("k", "new")
		second := reader.join(w.ctx, "k", w.load)
		g.open()
		receive(w, first).gives(w, "old")
		check(w, receive(w, second).gives(w, "new").Bypassed, "no bypass")
	})
}
