package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestBasicOperations(t *testing.T) {
	onTopologies(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		keys, rows := w.putMany(50) // on a Cluster, these span its primaries
		for _, key := range keys {
			equal(w, a.reads(key, key), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty, Stored: true})
			equal(w, b.reads(key, key), outcome{Status: resicache.Hit})
		}
		equal(w, w.loads(), 50)

		ok(w, a.Update(w.ctx, "k1", w.write("k1", "updated")))
		a.loads("k1", "updated") // an instance reads its own write
		b.changes("k1", "invalidated")
		b.loads("k1", "invalidated")
		ok(w, a.Set(w.ctx, "k1", "set"))
		b.hits("k1", "set")
		w.put("k1", "k1")
		value, err := a.Refresh(w.ctx, "k1", w.load)
		ok(w, err)
		equal(w, value, "k1")
		b.peek("k1").gives(w, "k1")

		for _, drop := range []func() error{
			func() error { return a.Invalidate(w.ctx, keys...) },
			func() error { return a.UpdateMany(w.ctx, keys, w.write("other", "v")) },
			func() error { return a.Clear(w.ctx) },
		} {
			ok(w, drop())
			w.batches = nil
			equal(w, b.many(keys...), rows)
			equal(w, a.many(keys...), rows)
			equal(w, len(w.batches), 1)
			equal(w, len(w.batches[0]), len(keys))
		}
	})
}

func TestStatsCountEachKeyOnce(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "v")
		c.hits("k", "v")
		c.hits("k", "v")
		is(w, c.peek("cold").err, resicache.ErrMiss)
		is(w, c.fetch(w.ctx, "cold", failing).err, errOrigin)
		equal(w, c.Stats(), resicache.Stats{Hits: 2, Missed: 1, Loaded: 1, LoadFailed: 1, Loads: 2})
	})
}

func TestPeekNeverLoadsOrLeaves(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		w.put("k", "v")
		equal(w, c.peek("k"), result{Miss: resicache.MissEmpty, err: resicache.ErrMiss})
		equal(w, w.entry("k"), "")

		g, done := c.lead("k")
		equal(w, c.peek("k").Miss, resicache.MissLeased)
		g.open()
		receive(w, done).gives(w, "v")
		equal(w, c.peek("k").gives(w, "v").Status, resicache.Hit)

		c.loads("absent", "")
		equal(w, c.peek("absent").gives(w, "").Status, resicache.Hit)
	})
}

func TestFailedLoadIsNotCached(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		r := c.fetch(w.ctx, "k", func(context.Context, string) (string, error) { return "half a value", errOrigin })
		equal(w, r, result{Status: resicache.LoadFailed, Role: resicache.Leader, Miss: resicache.MissEmpty, err: errOrigin})
		equal(w, w.entry("k"), "")
		c.warm("k", "v")
	})
}

func TestValueSurvivesFailedWriteBack(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "v")
		refusal := c.refuse(lua.Fill)
		got := c.readsAs(resicache.WriteBackFailed, "k", "v")
		is(w, got.Err, resicache.ErrUnavailable)
		check(w, !got.Stored, "outcome %+v", got)
		eventually(w, "the lease is released", func() bool { return w.entry("k") == "" })

		value, err := c.Refresh(w.ctx, "k", w.load)
		is(w, err, resicache.ErrUnavailable)
		equal(w, value, "v")
		refusal.Remove()
		c.loads("k", "v")
	})
}

func TestDoubleCheckUnderTheLeaseFindsTheValue(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		held := a.onScript(lua.Acquire, proxy.Latency)
		late := a.begin(w.ctx, "k", failing)
		receive(w, held.FirstFired())
		b.warm("k", "v")
		held.Remove()
		equal(w, receive(w, late).gives(w, "v"), outcome{Status: resicache.Hit, Role: resicache.Follower, Miss: resicache.MissEmpty})
	})
}

func TestNotFoundIsRememberedOnlyOnRequest(t *testing.T) {
	onEach(t, func(w *world) {
		forgetful := w.cache(options{})
		forgetful.loads("k", "")
		forgetful.loads("k", "")
		equal(w, w.entry("k"), "")

		c := w.cache(options{TTL: 24 * time.Hour, NotFoundTTL: time.Hour})
		wrapped := fmt.Errorf("no such shop: %w", resicache.ErrNotFound)
		r := c.fetch(w.ctx, "k", func(context.Context, string) (string, error) { return "ignored", wrapped })
		check(w, r.gives(w, "").Stored && errors.Is(r.err, wrapped), "result %+v", r)
		c.hits("k", "")
		between(w, w.ttl("k"), 50*time.Minute, time.Hour)
		forgetful.loads("k", "")
	})
}

func TestInsertAfterCachedNotFound(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{NotFoundTTL: time.Hour}), w.cache(options{})
		reader.loads("a", "")
		reader.loads("b", "")
		ok(w, writer.Update(w.ctx, "a", w.write("a", "new")))
		writer.changes("b", "new")
		reader.loads("a", "new")
		reader.loads("b", "new")
	})
}

func TestCancelledCallDoesNotLoad(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		ctx := cancelled(w.ctx)
		is(w, c.fetch(ctx, "k", w.load).err, context.Canceled)
		_, err := c.Refresh(ctx, "k", w.load)
		is(w, err, context.Canceled)
		is(w, c.Set(ctx, "k", "v"), context.Canceled)
		equal(w, w.loads(), 0)
		equal(w, w.entry("k"), "")
	})
}

func TestLoaderSeesTheFirstCallersValues(t *testing.T) {
	onEach(t, func(w *world) {
		type tenant struct{}
		w.cache(options{}).fetch(context.WithValue(w.ctx, tenant{}, "acme"), "k", func(ctx context.Context, _ string) (string, error) {
			return fmt.Sprint(ctx.Value(tenant{})), nil
		}).gives(w, "acme")
	})
}

func TestNamespacesKeepStoresApart(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.store(storeOptions{Namespace: "a"}).cache(options{}), w.store(storeOptions{Namespace: "b"}).cache(options{})
		a.warm("k", "one")
		b.warm("k", "two")
		ok(w, b.Clear(w.ctx))
		a.hits("k", "one")
		check(w, w.raw("a:c:k") != "", "the entry is not under its namespace")
	})
}

func (c *instance) many(keys ...string) map[string]string {
	c.w.Helper()
	found, err := c.GetMany(c.w.ctx, keys, c.w.loadAll)
	ok(c.w, err)
	return found
}

// With one slot, a rival load shows who has it: one that is queued before the loader's read, and one after.
func TestLoaderLendsItsSlotOnlyDuringAReadThatMayWaitHoweverThatEnds(t *testing.T) {
	inBubble(t, func(w *world) {
		o := early(resicache.EarlySync, time.Hour)
		o.Handlers = append(o.Handlers, handler(1, func(_ context.Context, r *request) resicache.Verdict {
			return map[string]resicache.Verdict{"refused": resicache.Terminate, "skipped": resicache.Skip}[r.Key()]
		}))
		c := w.store(storeOptions{MaxLoads: 1, NoLocalTiers: true}).cache(o)
		c.warm("hit", "hit")
		c.warm("due", "old")
		w.makeDue("due")
		w.plantMark(id("marked"))
		var origin gauge
		quick := origin.around(taking(time.Millisecond))
		for _, nested := range []struct {
			key  string
			load loader
			err  error
		}{
			{"hit", quick, nil},
			{"missing", quick, nil},
			{"due", quick, nil},
			{"marked", quick, nil},
			{"skipped", quick, nil},
			{"refused", quick, resicache.ErrRefused},
			{"absent", w.load, resicache.ErrNotFound},
			{"failing", failing, errOrigin},
			{"slow", taking(time.Hour), context.DeadlineExceeded},
		} {
			var got result
			var rivals []<-chan result
			var lent bool
			c.fetch(w.ctx, "around "+nested.key, func(ctx context.Context, _ string) (string, error) {
				rivals = append(rivals, c.begin(w.ctx, "before "+nested.key, quick))
				synctest.Wait()
				ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
				defer cancel()
				got = c.fetch(ctx, nested.key, nested.load)
				synctest.Wait()
				lent = len(rivals[0]) == 1
				rivals = append(rivals, c.begin(w.ctx, "after "+nested.key, quick))
				origin.work(2 * time.Millisecond)
				return "v", nil
			}).gives(w, "v")
			for _, rival := range rivals {
				ok(w, receive(w, rival).err)
			}
			is(w, got.err, nested.err)
			check(w, got.err != nil || got.value == nested.key, "%s gave %q", nested.key, got.value)
			check(w, lent == (nested.key != "hit"), "%s: the slot was lent: %v", nested.key, lent)
			check(w, origin.most() == 1, "after %s, the loader went on without a slot", nested.key)
		}
	})
}
