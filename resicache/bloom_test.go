package resicache_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// guarded is an instance with a Bloom guard, whose builds hardly wait.
func (w *world) guarded(o options) *instance {
	if o.Bloom == nil {
		o.Bloom = w.bloom()
	}
	return w.store(storeOptions{MarkTTL: 30 * time.Millisecond}).cache(o)
}

func (c *instance) rejects(key string) {
	c.w.Helper()
	c.readsAs(resicache.Rejected, key, "")
}

func (w *world) awaitFilter() {
	w.Helper()
	eventually(w, "the filter is ready", func() bool { return strings.HasPrefix(w.raw(filterKey), "1R") })
}

// building begins a build, and returns once it has listed the origin's keys and is held.
func (w *world) building() (*gate, <-chan error) {
	g, bloom := w.gate(), w.bloom()
	bloom.Keys = func(ctx context.Context) iter.Seq2[string, error] {
		defer g.pass(ctx)
		return w.keys(ctx)
	}
	builder := w.guarded(options{Bloom: bloom})
	done := async(func() error { return builder.RebuildBloom(w.ctx) })
	receive(w, g.entered)
	return g, done
}

func TestBloomRejectsWithoutALoadOrAnEntry(t *testing.T) {
	onTopologies(t, func(w *world) {
		keys, rows := w.putMany(50)
		c := w.guarded(options{NotFoundTTL: time.Hour})
		ok(w, c.RebuildBloom(w.ctx))
		equal(w, c.reads("never", ""), outcome{Status: resicache.Rejected, Miss: resicache.MissEmpty})
		equal(w, w.entry("never"), "")
		equal(w, w.loads(), 0)

		equal(w, c.many(append(keys, "never", "nor this")...), rows)
		equal(w, len(w.batches[0]), 50)
		equal(w, c.Stats(), resicache.Stats{Rejected: 3, Loaded: 50, Loads: 1, BloomBuilds: 1})
	})
}

func TestEveryWriteReachesTheFilter(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.guarded(options{}), w.cache(options{}) // the writer has no Bloom option
		ok(w, reader.RebuildBloom(w.ctx))
		for key, announce := range map[string]func(key string) error{
			"Invalidate": func(key string) error { return writer.Invalidate(w.ctx, key) },
			"Update":     func(key string) error { return writer.Update(w.ctx, key, w.write(key, "v")) },
			"Set":        func(key string) error { return writer.Set(w.ctx, key, "v") },
			"Refresh": func(key string) error {
				_, err := writer.Refresh(w.ctx, key, w.load)
				return err
			},
		} {
			reader.rejects(key)
			w.put(key, "v")
			ok(w, announce(key))
			w.evict(id(key))
			reader.loads(key, "v")
		}

		writer.writing("uncommitted", "v")
		w.evict(id("uncommitted"))
		reader.loads("uncommitted", "v")
	})
}

func TestGoAndLuaSetTheSameBits(t *testing.T) {
	onEach(t, func(w *world) {
		// The large filter is merged in several chunks.
		for _, expected := range []int{1, 997, 100_003} {
			empty := newOrigin(w.ctx)
			keys, _ := w.putMany(20)
			bits := func(source *origin, announced []string) string {
				c := w.guarded(options{Bloom: &resicache.Bloom[string]{Keys: source.keys, ExpectedKeys: expected, FalsePositiveRate: 0.001}})
				ok(w, c.RebuildBloom(w.ctx))
				ok(w, c.Invalidate(w.ctx, announced...))
				return w.raw(filterKey)[64:]
			}
			inGo, inLua := bits(w.origin, nil), bits(empty, keys)
			check(w, inGo == inLua && strings.Trim(inGo, "\x00") != "", "the bits differ for %d expected keys", expected)
		}
		equal(w, w.redis.Keys(w.ctx, filterKey+"*").Val(), []string{filterKey})
	})
}

func TestFalsePositiveRateIsAsConfigured(t *testing.T) {
	expect.Long(t)
	onReal(t, func(w *world) {
		w.putMany(10_000)
		c := w.guarded(options{Bloom: &resicache.Bloom[string]{Keys: w.keys, ExpectedKeys: 10_000}})
		ok(w, c.RebuildBloom(w.ctx))
		absent := make([]string, 20_000)
		for i := range absent {
			absent[i] = fmt.Sprint("absent", i)
		}
		equal(w, len(c.many(absent...)), 0)
		between(w, len(w.batches[0]), 100, 300) // 1% is 200
	})
}

func TestEverythingPassesDuringARebuild(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		g, built := w.building()
		c.loads("never", "")
		c.changes("created after the scan", "v")
		g.open()
		ok(w, receive(w, built))
		c.rejects("never")
		c.loads("created after the scan", "v")
	})
}

func TestLostFilterPassesEverythingAndIsRebuiltOnce(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.guarded(options{}), w.guarded(options{})
		ok(w, a.RebuildBloom(w.ctx))
		for name, lose := range map[string]func(){
			"evicted":   func() { w.evict(filterKey) },
			"cleared":   func() { ok(w, a.Clear(w.ctx)) },
			"truncated": func() { ok(w, w.redis.Set(w.ctx, filterKey, w.raw(filterKey)[:100], time.Hour).Err()) },
			"a list": func() {
				w.evict(filterKey)
				ok(w, w.redis.LPush(w.ctx, filterKey, "x").Err())
			},
		} {
			builds := func() uint64 { return a.Stats().BloomBuilds + b.Stats().BloomBuilds }
			before := builds()
			w.put(name, "unannounced")
			lose()
			a.loads(name, "unannounced")
			eventually(w, "it is rebuilt", func() bool {
				return a.reads("never", "").Status == resicache.Rejected && b.reads("never", "").Status == resicache.Rejected && builds() > before
			})
			equal(w, builds(), before+1)
			w.evict(id(name))
			b.loads(name, "unannounced")
		}
	})
}

func TestWriteDoesNotRecreateAnEvictedFilter(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		w.evict(filterKey)
		c.changes("k", "v")
		equal(w, w.raw(filterKey), "")
	})
}

func TestLateFinishLeavesTheNextFilterUnready(t *testing.T) {
	onEach(t, func(w *world) {
		w.put("k", "v")
		c := w.guarded(options{})
		held := c.onScript(lua.BloomFinish, proxy.Latency)
		first := async(func() error { return c.RebuildBloom(w.ctx) })
		receive(w, held.FirstFired())
		g, second := w.building() // its filter is still empty
		held.Remove()
		is(w, receive(w, first), resicache.ErrFenced)
		c.loads("k", "v")
		g.open()
		ok(w, receive(w, second))
	})
}

func TestOvertakenBuildNeverBecomesReady(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		for key, overtake := range map[string]func(){
			"evicted": func() { w.evict(filterKey) },
			"cleared": func() { ok(w, c.Clear(w.ctx)) },
			"rebuilt": func() { ok(w, c.RebuildBloom(w.ctx)) },
		} {
			g, built := w.building()
			c.changes(key, "v")
			overtake()
			g.open()
			is(w, receive(w, built), resicache.ErrFenced)
			c.loads(key, "v")
		}
	})
}

func TestBuildWaitsForAWriteThatBeganBeforeIt(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{Bloom: w.bloom()}), w.cache(options{})
		is(w, writer.Update(w.ctx, "k", func(context.Context) error { return errOrigin }), resicache.ErrWriteFailed)
		time.AfterFunc(4900*time.Millisecond, func() { w.put("k", "landed late") })
		ok(w, reader.RebuildBloom(w.ctx))
		time.Sleep(time.Second)
		reader.loads("k", "landed late")
	})
}

func TestLongWriteAddsItsKeyToALaterFilter(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{Bloom: w.bloom()}), w.cache(options{})
		writer.writing("k", "")
		ok(w, reader.RebuildBloom(w.ctx))
		w.put("k", "v")
		writer.wire.set(severed) // it crashes after its commit
		writer.unwell = true
		time.Sleep(6 * time.Second)
		reader.loads("k", "v")
	})
}

func TestUnfinishedScanLeavesNoFilter(t *testing.T) {
	onEach(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		for _, scan := range []struct {
			keys iter.Seq2[string, error]
			want string
		}{
			{func(yield func(string, error) bool) { _ = yield("a", nil) && yield("", errOrigin) }, errOrigin.Error()},
			{func(func(string, error) bool) { panic("boom") }, "boom"},
			{func(func(string, error) bool) { cancel() }, context.Canceled.Error()},
		} {
			bloom := w.bloom()
			bloom.Keys = func(context.Context) iter.Seq2[string, error] { return scan.keys }
			mentions(w, fmt.Sprint(w.guarded(options{Bloom: bloom}).RebuildBloom(ctx)), scan.want)
			equal(w, w.raw(filterKey), "")
		}
	})
}

func TestCrashedBuilderIsReplaced(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(options{Bloom: w.bloom()}), w.cache(options{Bloom: w.bloom()})
		a.loads("never", "")
		time.Sleep(time.Second)
		a.wire.set(severed)
		b.loads("never", "")
		time.Sleep(2 * time.Second)
		b.loads("never", "")
		w.awaitFilter()
		b.rejects("never")
	})
}

// A builder of the first release skips such keys, so a filter may lack them.
func TestKeyThatIsCachedUnderADigestPassesTheGuard(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		c.rejects("short")
		c.warm(strings.Repeat("long", 302), "v")
	})
}

func TestKeyThatCouldNotBeAddedPassesTheGuard(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		c.refuse(lua.BloomAdd)
		w.put("k", "created")
		is(w, c.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		c.loads("k", "created")
		c.hits("k", "created")
		c.rejects("never")
	})
}

func TestBuildListsTheKeysAroundOneThatHasNoID(t *testing.T) {
	inBubble(t, func(w *world) {
		keys, rows := w.putMany(3)
		bloom := w.bloom()
		bloom.Keys = func(context.Context) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) {
				for _, key := range keys {
					if !yield(strings.Repeat("x", resicache.MaxKeyBytes+1), nil) || !yield(key, nil) {
						return
					}
				}
			}
		}
		c := w.guarded(options{Bloom: bloom})
		ok(w, c.RebuildBloom(w.ctx))
		equal(w, c.many(keys...), rows)
		c.rejects("never")
	})
}
