package resicache_test

import (
	"context"
	"testing"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestFailedInvalidationIsBypassedAndRetried(t *testing.T) {
	onEach(t, func(w *world) {
		var seen recorder
		writer, other := w.store(storeOptions{Observers: seen.only()}).cache(options{}), w.cache(options{})
		twin := writer.cache(options{})
		writer.warm("k", "old")
		writer.warm("untouched", "v")
		refusal := writer.refuse(lua.Invalidate)
		w.put("k", "new")
		is(w, writer.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated, resicache.ErrUnavailable)

		other.hits("k", "old") // which is what the error says
		writer.bypasses("k", "new")
		twin.bypasses("k", "new")
		is(w, writer.peek("k").err, resicache.ErrMiss)
		writer.hits("untouched", "v")
		equal(w, writer.Health().Backlog, 1)
		equal(w, seen.noticed(), []resicache.NoticeKind{resicache.InvalidationPostponed})

		refusal.Remove()
		writer.awaitRecovery()
		other.loads("k", "new")
		writer.hits("k", "new")
	})
}

func TestBacklogOverflowBypassesTheCacheUntilAClearLands(t *testing.T) {
	onEach(t, func(w *world) {
		var seen recorder
		c := w.store(storeOptions{MaxBacklog: 2, Observers: seen.only()}).cache(options{})
		neighbour := c.cache(options{Name: "neighbour"})
		neighbour.warm("n", "v")
		keys, _ := w.putMany(4)
		c.many(keys...)
		refusal := c.refuse(lua.Invalidate)
		for _, key := range keys[:3] {
			w.put(key, "new")
			is(w, c.Invalidate(w.ctx, key), resicache.ErrNotInvalidated)
		}
		equal(w, c.Health().BypassedCaches, 1)
		equal(w, seen.noticed()[2], resicache.CacheBypassed)
		c.bypasses("k0", "new")
		c.bypasses("k3", "k3")

		refusal.Remove()
		c.awaitRecovery()
		for _, key := range keys {
			equal(w, w.entry(key), "")
		}
		neighbour.hits("n", "v")
	})
}

func TestInvalidationSentBeforeAFailureDoesNotSettleIt(t *testing.T) {
	onEach(t, func(w *world) {
		writer, reader := w.cache(options{}), w.cache(options{})
		reader.warm("k", "older")
		w.put("k", "old")
		held := writer.onScript(lua.Invalidate, proxy.ReplyLatency)
		first := async(func() error { return writer.Invalidate(w.ctx, "k") })
		eventually(w, "the first one lands", func() bool { return w.entry("k") == "" })
		reader.loads("k", "old")

		writer.refuse(lua.Invalidate)
		w.put("k", "new")
		is(w, writer.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		held.Remove()
		ok(w, receive(w, first))
		writer.bypasses("k", "new")
	})
}

func TestInvalidateWithACancelledContextIsNotForgotten(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		w.put("k", "new")
		held := c.onScript(lua.Invalidate, proxy.Latency)
		is(w, c.Invalidate(cancelled(w.ctx), "k"), resicache.ErrNotInvalidated, context.Canceled)
		c.reads("k", "new")
		held.Remove()
		c.awaitRecovery()
		w.cache(options{}).reads("k", "new")
	})
}

func TestInvalidationIsTriedWithTheBreakerOpen(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		// Probes and heartbeats fail too: each that succeeded would start the count of failures again.
		for _, command := range []string{"GET", "MGET", "TIME"} {
			c.fault(proxy.Rule{Fault: proxy.OOM, Command: command})
		}
		c.refuse(lua.Identify)
		c.refuse(lua.Heartbeat)
		eventually(w, "the breaker opens", func() bool {
			c.bypasses("k", "old")
			return c.Health().OpenBreakers == 1
		})
		_ = c.Invalidate(w.ctx, "k") // its announcement may need a probe, and fail
		eventually(w, "it lands", func() bool { return w.entry("k") == "" })
	})
}

func TestFailedClearBypassesTheCacheUntilItLands(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		w.put("k", "new")
		refusal := c.fault(proxy.Rule{Fault: proxy.OOM, Command: "SCAN"})
		is(w, c.Clear(w.ctx), resicache.ErrNotInvalidated)
		c.bypasses("k", "new")
		refusal.Remove()
		c.awaitRecovery()
		c.loads("k", "new")
	})
}
