package resicache_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// loadAtOnce reads n keys at once, and checks that each gives its own name.
func (c *instance) loadAtOnce(n int, load loader) {
	c.w.Helper()
	keys, _ := c.w.putMany(n)
	callers := make([]<-chan result, n)
	for i, key := range keys {
		callers[i] = c.begin(c.w.ctx, key, load)
	}
	for i, key := range keys {
		receive(c.w, callers[i]).gives(c.w, key)
	}
}

func TestLoadLimitHoldsWithAndWithoutRedis(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 3}).cache(options{})
		for _, state := range []wireState{flowing, severed} {
			c.wire.set(state)
			var origin gauge
			c.loadAtOnce(30, func(_ context.Context, key string) (string, error) {
				origin.work(time.Second)
				return key, nil
			})
			equal(w, origin.most(), 3)
		}
	})
}

func TestFullLoadQueueFailsWithOverloaded(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1, MaxQueuedLoads: 1}).cache(options{})
		w.putMany(3)
		g, _ := c.lead("k0")
		queued := c.begin(w.ctx, "k1", w.load)
		synctest.Wait()
		is(w, c.fetch(w.ctx, "k2", w.load).err, resicache.ErrOverloaded)
		g.open()
		receive(w, queued).gives(w, "k1")
		c.loads("k2", "k2")
	})
}

func TestHungLoaderKeepsItsSlot(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{LoadTimeout: time.Second})
		g, hung := c.lead("hung")
		is(w, receive(w, hung).err, resicache.ErrLoadTimeout)
		is(w, c.fetch(w.ctx, "k", w.load).err, resicache.ErrLoadTimeout)
		equal(w, w.loads(), 1)
		g.open()
		c.warm("k", "v")
	})
}

func TestNestedLoadsDoNotDeadlockAtTheLimit(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 2}).cache(options{})
		var origin gauge
		var load loader
		load = func(ctx context.Context, key string) (_ string, err error) {
			origin.work(time.Millisecond)
			if len(key) < 5 {
				_, err = c.Get(ctx, key+"+", load)
			}
			origin.work(time.Millisecond)
			return key, err
		}
		between(w, expect.Timed(func() { c.loadAtOnce(10, load) }), 0, time.Second)
		equal(w, origin.most(), 2)
	})
}

func TestLoaderLendsItsSlotToEachKindOfCallAndTakesItBack(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(early(resicache.EarlySync, time.Hour))
		var origin gauge
		load := func(_ context.Context, key string) (string, error) {
			origin.work(time.Millisecond)
			return key, nil
		}
		for name, call := range map[string]func(ctx context.Context, key string) (string, error){
			"Refresh": func(ctx context.Context, key string) (string, error) { return c.Refresh(ctx, key, load) },
			"reload": func(ctx context.Context, key string) (string, error) {
				err := c.Set(ctx, key, "old")
				w.makeDue(key)
				value, _ := c.Get(ctx, key, load)
				return value, err
			},
			"GetMany": func(ctx context.Context, key string) (string, error) {
				found, err := c.GetMany(ctx, []string{key + " too", key}, func(ctx context.Context, _ []string) (map[string]string, error) {
					value, err := load(ctx, key)
					return map[string]string{key: value}, err
				})
				return found[key], err
			},
		} {
			var reads []<-chan result
			for i := range 3 {
				reads = append(reads, c.begin(w.ctx, name+strconv.Itoa(i), func(ctx context.Context, key string) (string, error) {
					defer origin.work(time.Millisecond)
					return call(ctx, "in "+key)
				}))
			}
			equal(w, expect.Timed(func() {
				for i, read := range reads {
					receive(w, read).gives(w, "in "+name+strconv.Itoa(i))
				}
			}), 6*time.Millisecond)
		}
		equal(w, origin.most(), 1)
	})
}

// The flight of the key that another instance is loading cannot land while this loader runs.
func TestBatchLoaderDoesNotWaitForAnyKeyOfItsOwnCall(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(3)
		g, _ := w.cache(options{}).lead("k1")
		equal(w, expect.Timed(func() {
			equal(w, receive(w, c.beginMany(func(ctx context.Context, _ []string) (map[string]string, error) {
				defer g.open()
				return c.GetMany(ctx, keys, w.loadAll)
			}, keys...)), batchResult{found: rows})
		}), 0)
	})
}

func TestLoaderFansOutWithinTheLimit(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
		keys, _ := w.putMany(20)
		var found atomic.Int64
		c.fetch(w.ctx, "all", func(ctx context.Context, _ string) (string, error) {
			var all sync.WaitGroup
			for _, key := range keys {
				all.Go(func() {
					if _, err := c.Get(ctx, key, w.load); err == nil {
						found.Add(1)
					}
				})
			}
			all.Wait()
			return strconv.Itoa(int(found.Load())), nil
		}).gives(w, "20")
		c.warm("the slot came back", "v")
	})
}

func TestLoaderAsksForItsOwnKey(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1}).cache(options{})
		w.put("k", "inner")
		var inner result
		c.fetch(w.ctx, "k", func(ctx context.Context, _ string) (string, error) {
			// By way of another key, too.
			return c.Get(ctx, "between", func(ctx context.Context, _ string) (string, error) {
				inner = c.fetch(ctx, "k", w.load)
				return "outer", nil
			})
		}).gives(w, "outer")
		equal(w, inner.gives(w, "inner"), outcome{Status: resicache.Loaded, Role: resicache.Reentrant, Miss: resicache.MissLeased})
		c.hits("k", "outer")
	})
}

func TestSameKeyOfAnotherCacheIsNotReentrant(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		other := c.cache(options{Name: "other"})
		w.put("k", "v")
		c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) { return other.Get(ctx, key, w.load) }).gives(w, "v")
		other.hits("k", "v")
	})
}

func TestEndlessRecursionIsAnError(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		var load loader
		load = func(ctx context.Context, key string) (string, error) { return c.Get(ctx, key, load) }
		is(w, c.fetch(w.ctx, "k", load).err, resicache.ErrInvalid)
	})
}

func TestLoadersThatNeedEachOthersKeyBothEnd(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{MaxWait: time.Second})
		w.putMany(2)
		other := map[string]string{"k0": "k1", "k1": "k0"}
		between(w, expect.Timed(func() {
			c.loadAtOnce(2, func(ctx context.Context, key string) (string, error) {
				time.Sleep(time.Millisecond)
				_, err := c.Get(ctx, other[key], w.load)
				return key, err
			})
		}), time.Second, 2*time.Second)
	})
}

func TestLoaderWritesItsOwnKey(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		r := c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
			return "old", c.Update(ctx, key, w.write(key, "new"))
		})
		check(w, r.gives(w, "old").Fenced, "the fill landed")
		c.loads("k", "new")
	})
}

func TestLoaderHoldsItsSlotAgainHoweverItsCallEnds(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 1, NoLocalTiers: true}).cache(options{MaxValueBytes: 100})
		c.writing("marked", "v")
		for name, call := range map[string]func(ctx context.Context, key string){
			"Get":     func(ctx context.Context, key string) { c.fetch(ctx, key, failing) },
			"GetMany": func(ctx context.Context, key string) { _, _ = c.GetMany(ctx, []string{key}, w.loadAll) },
			"Set":     func(ctx context.Context, key string) { _ = c.Set(ctx, key, "v") },
			"Refresh": func(ctx context.Context, key string) { _, _ = c.Refresh(ctx, key, failing) },
			"Update":  func(ctx context.Context, key string) { _ = c.Update(ctx, key, returning(nil)) },
		} {
			c.fetch(w.ctx, "outer "+name, func(ctx context.Context, _ string) (string, error) {
				holdsOneSlot := func(after string) {
					synctest.Wait()
					if held := sizeOf(fieldOf(c.Store, "limit.held")); held != 1 {
						w.Errorf("%d slots are held after a %s with %s", held, name, after)
					}
				}
				call(cancelled(ctx), name)
				holdsOneSlot("an ended context")
				for kind, key := range map[string]string{"a good key": name, "a marked key": "marked", "a bad key": strings.Repeat("k", resicache.MaxKeyBytes+1)} {
					call(ctx, key)
					holdsOneSlot(kind)
				}
				return "v", nil
			}).gives(w, "v")
		}
	})
}

func TestLoaderOwnsNoAbsenceOfANestedReadAndSeesItsFailureAsItIs(t *testing.T) {
	inBubble(t, func(w *world) {
		outer := w.guarded(options{NotFoundTTL: time.Hour})
		inner := outer.cache(options{Name: "inner", NotFoundTTL: time.Hour})
		guard := outer.cache(options{Name: "guard", Bloom: w.bloom()})
		ok(w, guard.RebuildBloom(w.ctx))
		equal(w, guard.Stats().BloomBuilds, 1)
		inner.loads("cached", "")
		for how, read := range map[string]loader{
			"Get":       func(ctx context.Context, _ string) (string, error) { return inner.Get(ctx, "cached", w.load) },
			"Fetch":     func(ctx context.Context, key string) (string, error) { return "", inner.fetch(ctx, key, w.load).err },
			"Refresh":   func(ctx context.Context, key string) (string, error) { return inner.Refresh(ctx, key, w.load) },
			"a filter":  func(ctx context.Context, key string) (string, error) { return guard.Get(ctx, key, w.load) },
			"a sibling": func(ctx context.Context, key string) (string, error) { return outer.Get(ctx, key+"'s", w.load) },
			"a loader that wraps its own": func(ctx context.Context, key string) (string, error) {
				return inner.Refresh(ctx, key, wrapping(w.load))
			},
			"a batch's cached absence": func(ctx context.Context, key string) (string, error) {
				_, _ = inner.GetMany(ctx, []string{key}, w.loadAll)
				return inner.Get(ctx, key, failing)
			},
			"Peek": func(ctx context.Context, _ string) (string, error) {
				value, _, err := inner.Peek(ctx, "cached")
				return value, err
			},
		} {
			isFailure(w, outer.fetch(w.ctx, how, wrapping(read)).err)
			outer.fetch(w.ctx, how, read).gives(w, "")
			equal(w, w.entry(how), "")
		}

		var failure error
		outer.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
			_, failure = inner.Get(ctx, key, failing)
			return "", errors.Join(failure, resicache.ErrNotFound)
		}).gives(w, "")
		equal(w, failure, errOrigin)
		outer.hits("k", "")
	})
}

func TestErrorOfABatchLoaderIsNeverAnAbsence(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(options{NotFoundTTL: time.Hour})
		nestedRead := func(ctx context.Context, _ string) (string, error) { return c.Get(ctx, "other", w.load) }
		ownKey := func(ctx context.Context, key string) (string, error) { return c.Get(ctx, key, w.load) }
		for _, load := range []loader{findingNothing, nestedRead, ownKey, wrapping(findingNothing), wrapping(nestedRead), wrapping(ownKey)} {
			for _, keys := range [][]string{{"a"}, {"a", "b"}} {
				found, err := c.GetMany(w.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
					_, err := load(ctx, keys[0])
					return map[string]string{"b": "half read"}, err
				})
				check(w, len(found) == 0 && err != nil && !errors.Is(err, resicache.ErrNotFound), "got %v and %v", found, err)
				equal(w, w.entry("a")+w.entry("b"), "")
			}
		}
	})
}
