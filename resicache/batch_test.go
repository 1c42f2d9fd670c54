package resicache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

type batchLoader = func(context.Context, []string) (map[string]string, error)

type batchResult struct {
	found map[string]string
	err   error
}

func (c *instance) beginMany(loadAll batchLoader, keys ...string) <-chan batchResult {
	return async(func() (r batchResult) {
		r.found, r.err = c.GetMany(c.w.ctx, keys, loadAll)
		return r
	})
}

func TestGetManyLoadsOnlyItsMissesOnce(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		_, rows := w.putMany(3)
		c.loads("k0", "k0")
		for range 2 {
			equal(w, c.many("k2", "k0", "absent", "k1", "k2", "absent"), rows)
		}
		equal(w, w.batches, [][]string{{"absent", "k1", "k2"}})
		equal(w, c.many(), map[string]string{})
	})
}

func TestGetManyIgnoresKeysThatItDidNotAskFor(t *testing.T) {
	onEach(t, func(w *world) {
		r := receive(w, w.cache(options{}).beginMany(func(_ context.Context, keys []string) (map[string]string, error) {
			keys[0] = "scribbled"
			return map[string]string{"k": "v", "extra": "v"}, nil
		}, "k"))
		equal(w, r, batchResult{found: map[string]string{"k": "v"}})
		equal(w, w.entry("extra"), "")
	})
}

func TestBatchMatchesRowsByEncodedKey(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Key: strings.ToLower, NotFoundTTL: time.Hour})
		w.put("ab12", "v")
		var asked []string
		r := receive(w, c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
			asked = keys
			resicache.SetKeyTTL(ctx, "ab12", time.Minute)
			return map[string]string{"ab12": "v"}, nil
		}, "AB12", "absent", "Ab12"))
		equal(w, r, batchResult{found: map[string]string{"AB12": "v", "Ab12": "v"}})
		equal(w, asked, []string{"AB12", "absent"})
		between(w, w.ttl("ab12"), time.Second, time.Minute)
		c.hits("aB12", "v")
		c.hits("absent", "")
	})
}

func TestUnaskedKeysBesideMissingOnesAreAnError(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		r := receive(w, c.beginMany(func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"s3cret": "v", "k": "v"}, nil
		}, "S3CRET", "k"))
		is(w, r.err, resicache.ErrInvalid)
		keepsSecret(w, strings.ToLower(r.err.Error()))
		equal(w, r.found, map[string]string{"k": "v"})
		equal(w, w.entry("S3CRET")+w.entry("s3cret"), "")
		c.hits("k", "v")
	})
}

func TestFailedBatchLoaderStillReturnsTheHits(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		c.warm("hit", "v")
		for _, failure := range []error{errOrigin, resicache.ErrNotFound, nil} {
			r := receive(w, c.beginMany(func(context.Context, []string) (map[string]string, error) {
				if failure == nil {
					panic("boom")
				}
				return map[string]string{"a": "partial"}, failure
			}, "a", "hit", "b"))
			equal(w, r.found, map[string]string{"hit": "v"})
			check(w, r.err != nil && !errors.Is(r.err, resicache.ErrNotFound), "error %v", r.err)
			equal(w, w.entry("a")+w.entry("b"), "")
		}
	})
}

func TestOverlappingBatchesOnTwoInstancesLoadEachKeyOnce(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(joinable(options{})), w.cache(options{})
		w.putMany(3)
		g := w.gate()
		first := a.beginMany(g.loadAll, "k0", "k1")
		receive(w, g.entered)
		second := b.beginMany(w.loadAll, "k1", "k2")
		single := a.join(w.ctx, "k0", failing)
		// The second fills the key that it won before it waits for the other.
		eventually(w, "k2 is filled", func() bool { return a.peek("k2").err == nil })
		g.open()
		equal(w, receive(w, first), batchResult{found: map[string]string{"k0": "k0", "k1": "k1"}})
		equal(w, receive(w, second), batchResult{found: map[string]string{"k1": "k1", "k2": "k2"}})
		equal(w, receive(w, single).gives(w, "k0").Role, resicache.Follower)
		equal(w, w.batches, [][]string{{"k0", "k1"}, {"k2"}})
	})
}

func TestBatchesInOppositeOrdersDoNotDeadlock(t *testing.T) {
	onTopologies(t, func(w *world) {
		keys, rows := w.putMany(200)
		reversed := slices.Clone(keys)
		slices.Reverse(reversed)
		a, b := w.cache(options{}), w.cache(options{})
		for _, batch := range []<-chan batchResult{
			a.beginMany(w.loadAll, keys...), b.beginMany(w.loadAll, reversed...), a.beginMany(w.loadAll, reversed...), b.beginMany(w.loadAll, keys...),
		} {
			equal(w, receive(w, batch), batchResult{found: rows})
		}
		equal(w, len(slices.Concat(w.batches...)), len(keys))
	})
}

func TestBatchLoadsAKeyWhoseLeaderGivesUp(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		keys, rows := w.putMany(2)
		g := w.gate()
		a.begin(w.ctx, "k0", g.then(failing))
		receive(w, g.entered)
		batch := b.beginMany(w.loadAll, keys...)
		w.awaitWaiter("k0")
		g.open()
		equal(w, receive(w, batch), batchResult{found: rows})
	})
}

func TestEachKeyOfABatchIsFenced(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		keys, rows := w.putMany(3)
		b.writing("k2", "k2")
		g := w.gate()
		batch := a.beginMany(g.loadAll, keys...)
		receive(w, g.entered)
		b.changes("k1", "new")
		g.open()
		equal(w, receive(w, batch), batchResult{found: rows})
		a.hits("k0", "k0")
		a.loads("k1", "new")
		a.readsMarked("k2", "k2")
	})
}

func TestBatchReloadsItsDueKeysTogether(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(early(resicache.EarlyLogical, time.Hour))
		keys, rows := w.putMany(3)
		c.many(keys...)
		w.makeDue("k0")
		w.makeDue("k2")
		equal(w, c.many(keys...), rows)
		ok(w, c.Close())
		equal(w, w.batches, [][]string{keys, {"k0", "k2"}})
	})
}

func TestBatchLoaderAsksForOneOfItsKeys(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(2)
		equal(w, receive(w, c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
			return c.GetMany(ctx, keys, w.loadAll)
		}, keys...)), batchResult{found: rows})
	})
}

func TestLargeBatchIsChunked(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(5000)
		var oversize atomic.Bool
		c.tap.watch(func(cmd redis.Cmder) {
			named := 0
			for _, arg := range cmd.Args() {
				if text, _ := arg.(string); len(text) > 5 && text[:5] == id("") {
					named++
				}
			}
			oversize.CompareAndSwap(false, named > 512)
		})
		equal(w, c.many(keys...), rows)
		equal(w, c.many(keys...), rows)
		equal(w, w.loads(), 1)
		check(w, !oversize.Load(), "a command named over 512 keys")
	})
}

func TestConcurrentLookupsShareRoundTrips(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, _ := w.putMany(200)
		c.many(keys...)
		var commands atomic.Int64
		c.tap.watch(func(cmd redis.Cmder) {
			if cmd.Name() == "get" || cmd.Name() == "mget" {
				commands.Add(1)
			}
		})
		c.wire.set(frozen)
		time.AfterFunc(time.Millisecond, c.heal)
		c.loadAtOnce(200, failing)
		between(w, commands.Load(), 1, 20)
	})
}
