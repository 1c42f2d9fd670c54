package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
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
	expect.Long(t)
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

func TestEverySpellingOfAKeyGetsItsRowFromOneLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Key: strings.ToLower})
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 20 {
			spell := func(letter byte) string { return fmt.Sprint(string(letter+32*byte(random.IntN(2))), round) }
			var asked, loaded []string
			want := map[string]string{}
			for range 2 + random.IntN(8) {
				key := spell("ABCXY"[random.IntN(5)])
				asked = append(asked, key)
				if row := strings.ToLower(key); row < "x" {
					want[key] = row
				}
			}
			equal(w, receive(w, c.beginMany(func(_ context.Context, keys []string) (map[string]string, error) {
				rows := map[string]string{}
				for _, key := range keys {
					row := strings.ToLower(key)
					loaded = append(loaded, row)
					if row < "x" {
						rows[spell(strings.ToUpper(key)[0])] = row
					}
				}
				return rows, nil
			}, asked...)), batchResult{found: want})
			equal(w, len(slices.Compact(slices.Sorted(slices.Values(loaded)))), len(loaded))
		}
	})
}

// A loader makes random choices, for all keys and for single ones. Each key is stored with just those that apply to it.
func TestChoicesOfABatchLoaderAddUpForEachKey(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(withTags(options{TTL: time.Hour, Disable: resicache.Jitter}))
		tags := []string{"<red>", "<green>", "<blue>", "<grey>"}
		c.fetch(w.ctx, "makes the tags", naming(giving[string]("v"), tags...))
		time.Sleep(time.Second)
		random := rand.New(rand.NewPCG(1, 2))
		const all = ""
		for round := range 20 {
			keys := []string{fmt.Sprint("a", round), fmt.Sprint("b", round), fmt.Sprint("c", round)}
			tagsOf, ttlOf := map[string][]string{}, map[string]time.Duration{}
			var loaderCtx context.Context
			ok(w, receive(w, c.beginMany(func(ctx context.Context, _ []string) (map[string]string, error) {
				loaderCtx = ctx
				for range 6 {
					key, ttl := keys[random.IntN(len(keys))], time.Duration(1+random.IntN(120))*time.Minute
					named := []string{tags[random.IntN(len(tags))], tags[random.IntN(len(tags))]}[random.IntN(2):]
					switch random.IntN(6) {
					case 0:
						resicache.SetTTL(ctx, ttl)
						ttlOf[all] = ttl
					case 1:
						resicache.SetKeyTTL(ctx, key, ttl)
						ttlOf[key] = ttl
					case 2:
						resicache.Tag(ctx, named...)
						tagsOf[all] = append(tagsOf[all], named...)
					default:
						resicache.TagKey(ctx, key, named...)
						tagsOf[key] = append(tagsOf[key], named...)
					}
				}
				return oldRows(ctx, keys)
			}, keys...)).err)
			check(w, resicache.MustReadPrimary(loaderCtx), "a loader that has returned may read a replica")
			for _, key := range keys {
				equal(w, w.ttl(key), cmp.Or(ttlOf[key], ttlOf[all], time.Hour))
				entry := w.entry(key)
				for _, tag := range tags {
					want := slices.Contains(tagsOf[key], tag) || slices.Contains(tagsOf[all], tag)
					check(w, strings.Contains(entry, tag) == want, "%s and %s disagree with %v", key, tag, tagsOf)
				}
			}
		}
	})
}

// Any keys of a batch, or tags of theirs, were written lately, and the replica lacks those writes.
func TestBatchNeverKeepsAnOldRowOfAReplica(t *testing.T) {
	const lag = time.Second
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{ReplicaLag: lag, NoLocalTiers: true}).cache(options{Tags: func(key string) []string { return []string{"of " + key} }})
		writes := map[string]func(key string) error{
			"key":          func(key string) error { return c.Invalidate(w.ctx, key) },
			"key's tag":    func(key string) error { return c.InvalidateTags(w.ctx, "of "+key) },
			"loader's tag": func(key string) error { return c.InvalidateTags(w.ctx, "for "+key) },
		}
		loadAll := func(asks bool) batchLoader {
			return func(ctx context.Context, keys []string) (map[string]string, error) {
				for _, key := range keys {
					resicache.TagKey(ctx, key, "for "+key)
				}
				if asks && resicache.MustReadPrimary(ctx) {
					return w.loadAll(ctx, keys)
				}
				return oldRows(ctx, keys)
			}
		}
		type read struct {
			keys, written []string
			write         func(string) error
			asks          bool
		}
		var reads []read
		var everyKey []string
		for name, write := range writes {
			for i, written := range []string{"0", "1", "2", "02", "0", "1", "2"} {
				r := read{write: write, asks: i < 4}
				for _, position := range []string{"0", "1", "2"} {
					key := fmt.Sprint(name, i, " ", position)
					w.put(key, "old "+key)
					r.keys = append(r.keys, key)
					if strings.Contains(written, position) {
						r.written = append(r.written, key)
					}
				}
				reads = append(reads, r)
				everyKey = append(everyKey, r.keys...)
			}
		}
		ok(w, receive(w, c.beginMany(loadAll(true), everyKey...)).err) // it makes the tags
		time.Sleep(2 * lag)

		for _, r := range reads {
			for _, key := range r.keys {
				w.evict(id(key))
			}
			for _, key := range r.written {
				w.put(key, "new "+key)
				ok(w, r.write(key))
			}
			time.Sleep(time.Millisecond)
			got := receive(w, c.beginMany(loadAll(r.asks), r.keys...))
			ok(w, got.err)
			if r.asks {
				want, _ := w.loadAll(w.ctx, r.keys)
				equal(w, got.found, want)
			}
		}
		time.Sleep(lag + lag/10)
		want, _ := w.loadAll(w.ctx, everyKey)
		equal(w, c.many(everyKey...), want)
	})
}

func TestLargeBatchGetsLongerLeases(t *testing.T) {
	inBubble(t, func(w *world) {
		keys, _ := w.putMany(30)
		g := w.gate()
		batch := w.cache(options{}).beginMany(g.loadAll, keys...)
		receive(w, g.entered)
		equal(w, w.ttl("k29"), 2*time.Second+3*time.Millisecond)
		g.open()
		ok(w, receive(w, batch).err)
	})
}
