package resicache_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func (w *world) choosing(ttl time.Duration) loader {
	return func(ctx context.Context, key string) (string, error) {
		resicache.SetTTL(ctx, ttl)
		return w.load(ctx, key)
	}
}

// ttls returns the distinct TTLs of 200 values that were cached together, in order.
func (c *instance) ttls() []time.Duration {
	keys, _ := c.w.putMany(200)
	ok(c.w, c.Clear(c.w.ctx))
	c.many(keys...)
	distinct := map[time.Duration]bool{}
	for _, key := range keys {
		distinct[c.w.ttl(key)] = true
	}
	return slices.Sorted(maps.Keys(distinct))
}

func TestValueExpiresAtItsTTL(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{TTL: 5 * time.Second, NotFoundTTL: time.Second, Disable: resicache.Jitter})
		c.warm("k", "v")
		c.loads("absent", "")
		synctest.Sleep(time.Second - time.Millisecond)
		c.hits("absent", "")
		synctest.Sleep(time.Millisecond)
		c.loads("absent", "")
		synctest.Sleep(4*time.Second - time.Millisecond)
		c.hits("k", "v")
		synctest.Sleep(time.Millisecond)
		c.loads("k", "v")
	})
}

func TestJitterSpreadsAndOnlyShortens(t *testing.T) {
	inBubble(t, func(w *world) {
		for jitter, least := range map[float64]time.Duration{0: 9 * time.Minute, 0.5: 5 * time.Minute} {
			ttls := w.cache(options{Jitter: jitter}).ttls()
			spread := 10*time.Minute - least
			between(w, ttls[0], least, least+spread/4)
			between(w, ttls[len(ttls)-1], 10*time.Minute-spread/4, 10*time.Minute)
			between(w, len(ttls), 150, 200)
		}
		equal(w, w.cache(options{Jitter: 0.5, Disable: resicache.Jitter}).ttls(), []time.Duration{10 * time.Minute})
	})
}

func TestShortTTLStaysPositiveAndNeverGrows(t *testing.T) {
	inBubble(t, func(w *world) {
		for _, ttl := range []time.Duration{time.Millisecond, 1999 * time.Microsecond, 3 * time.Millisecond} {
			for _, got := range w.cache(options{TTL: ttl, Jitter: 0.9}).ttls() {
				between(w, got, time.Millisecond, ttl)
			}
		}
	})
}

func TestLoaderChoosesTheTTL(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{TTL: time.Hour, NotFoundTTL: time.Hour, Disable: resicache.Jitter})
		const forever = 100 * resicache.MaxTTL
		for chosen, want := range map[time.Duration]time.Duration{10 * time.Minute: 10 * time.Minute, 5 * time.Hour: 5 * time.Hour, forever: resicache.MaxTTL} {
			key := chosen.String()
			w.put(key, "v")
			c.fetch(w.ctx, key, w.choosing(chosen)).gives(w, "v")
			between(w, w.ttl(key), want-patience, want)

			// An absence never outlasts NotFoundTTL.
			c.fetch(w.ctx, "no"+key, w.choosing(chosen)).gives(w, "")
			between(w, w.ttl("no"+key), min(want, time.Hour)-patience, min(want, time.Hour))
		}
		resicache.SetTTL(w.ctx, time.Second) // outside a loader it does nothing
	})
}

func TestLoaderKeepsItsValueOutOfTheCache(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		w.put("k", "v")
		uncached := func(ctx context.Context, key string) (string, error) {
			resicache.DoNotCache(ctx)
			return w.load(ctx, key)
		}
		for _, load := range []loader{uncached, w.choosing(-time.Hour), w.choosing(time.Microsecond)} {
			equal(w, c.fetch(w.ctx, "k", load).gives(w, "v"), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty})
			c.fetch(w.ctx, "absent", load).gives(w, "")
			equal(w, w.entry("k")+w.entry("absent"), "")
		}

		c.warm("k", "old")
		w.put("k", "new")
		_, err := c.Refresh(w.ctx, "k", uncached)
		ok(w, err)
		equal(w, w.entry("k"), "")
	})
}

func TestBatchLoaderChoosesEachTTL(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{Disable: resicache.Jitter})
		keys, _ := w.putMany(3)
		_, err := c.GetMany(w.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
			resicache.SetKeyTTL(ctx, "k0", 2*time.Hour)
			resicache.SetKeyTTL(ctx, "k1", 0)
			resicache.SetTTL(ctx, time.Hour)
			return w.loadAll(ctx, keys)
		})
		ok(w, err)
		between(w, w.ttl("k0"), 2*time.Hour-patience, 2*time.Hour)
		equal(w, w.entry("k1"), "")
		between(w, w.ttl("k2"), time.Hour-patience, time.Hour)
	})
}

func TestNestedLoaderChoosesOnlyItsOwnTTL(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{TTL: time.Hour})
		w.put("inner", "v")
		c.fetch(w.ctx, "outer", func(ctx context.Context, _ string) (string, error) {
			return c.Get(ctx, "inner", w.choosing(0))
		}).gives(w, "v")
		equal(w, w.entry("inner"), "")
		between(w, w.ttl("outer"), 50*time.Minute, time.Hour)
	})
}

func TestKeyTTLConvertsItsKeyOrFailsTheLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[int64, string]{Disable: resicache.Jitter})
		getMany := func(choose func(context.Context), keys ...int64) error {
			_, err := c.GetMany(w.ctx, keys, func(ctx context.Context, keys []int64) (map[int64]string, error) {
				choose(ctx)
				return map[int64]string{keys[0]: "v", keys[1]: "v"}, nil
			})
			return err
		}
		ok(w, getMany(func(ctx context.Context) {
			resicache.SetKeyTTL(ctx, 7, 0)
			resicache.SetKeyTTL(ctx, uint8(8), time.Hour)
			resicache.SetKeyTTL(ctx, 99, 0) // as for a row that was not asked for
		}, 7, 8))
		equal(w, w.entry("7"), "")
		equal(w, w.ttl("8"), time.Hour)

		for _, key := range []any{"s3cret", 1.5, uint64(1 << 63), nil, []int64{1}} {
			err := getMany(func(ctx context.Context) { resicache.SetKeyTTL(ctx, key, 0) }, 1, 2)
			is(w, err, resicache.ErrInvalid)
			keepsSecret(w, err.Error())
			equal(w, w.entry("1")+w.entry("2"), "")
		}
	})
}

func TestHandlerOfANestedReadDoesNotChooseTheOuterTTL(t *testing.T) {
	inBubble(t, func(w *world) {
		outer := w.cache(options{TTL: time.Minute, Disable: resicache.Jitter})
		choosing := handlers(handler(1, func(ctx context.Context, _ *request) resicache.Verdict {
			resicache.SetTTL(ctx, time.Hour)
			resicache.SetKeyTTL(ctx, 7, 0)
			return resicache.Continue
		}))
		choosing.Name = "inner"
		inner := outer.cache(choosing)
		w.put("k", "v")
		outer.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) { return inner.Get(ctx, key, w.load) }).gives(w, "v")
		equal(w, w.ttl("k"), time.Minute)
	})
}
