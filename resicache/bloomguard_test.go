package resicache_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// quickBuilds is a store whose builds wait for 50 ms.
var quickBuilds = storeOptions{MarkTTL: 30 * time.Millisecond, NoLocalTiers: true}

func bloomOf[K comparable](keys iter.Seq2[K, error]) *resicache.Bloom[K] {
	return &resicache.Bloom[K]{Keys: func(context.Context) iter.Seq2[K, error] { return keys }, ExpectedKeys: 10_000}
}

func TestAnyErrorAnywhereInAScanLeavesNoFilter(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(quickBuilds)
		failures := []error{errOrigin, context.Canceled, context.DeadlineExceeded, io.EOF, resicache.ErrNotFound, resicache.ErrTooLarge, resicache.ErrInvalid}
		for _, failure := range failures {
			keys := []string{"", "a", overlongKey}
			for failsAt := range keys {
				c := n.cache(options{Bloom: bloomOf(func(yield func(string, error) bool) {
					for i, key := range keys {
						var err error
						if i == failsAt {
							err = failure
						}
						if !yield(key, err) {
							return
						}
					}
				})})
				mentions(w, fmt.Sprint(c.RebuildBloom(w.ctx)), failure.Error())
				equal(w, w.raw(filterKey), "")
			}
		}
	})
}

// passesGuard is false only if the key is rejected. It caches nothing.
func passesGuard[K comparable](w *world, c *resicache.Cache[K, string], key K) bool {
	_, got, _ := c.Fetch(w.ctx, key, giving[K]("v"))
	return got.Status != resicache.Rejected
}

func endsAfterTheGuard[K comparable]() []resicache.Handler[K, string] {
	return []resicache.Handler[K, string]{{
		Order:  resicache.OrderBloom + 1,
		Handle: func(context.Context, *resicache.Request[K, string]) resicache.Verdict { return resicache.Terminate },
	}}
}

func TestEveryKeyOfAScanIsInTheFilter(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(quickBuilds)
		longest := strings.Repeat("x", 1024) // that is not stored under a digest
		texts := []string{"", "b", "b", "a", "{a}", id("a"), longest, "last"}
		var reused string
		byText := newCache(n, resicache.Options[query, string]{
			Key: queryText, Handlers: endsAfterTheGuard[query](),
			Bloom: bloomOf(func(yield func(query, error) bool) {
				for _, reused = range texts {
					if !yield(query{&reused}, nil) {
						return
					}
				}
			}),
		})
		const numbers = 10_001 // more than expected
		byNumber := newCache(n, resicache.Options[int, string]{
			Name: "numbers", Handlers: endsAfterTheGuard[int](),
			Bloom: bloomOf(func(yield func(int, error) bool) {
				for i := range numbers {
					if !yield(-i, nil) {
						return
					}
				}
			}),
		})
		ok(w, byText.RebuildBloom(w.ctx))
		check(w, passesGuard(w, byNumber, 1), "a filter that is yet to be built rejects")
		eventually(w, "it is built in the background", func() bool { return byNumber.Stats().BloomBuilds == 1 })

		for _, text := range texts {
			check(w, passesGuard(w, byText, query{&text}), "%.20q is rejected", text)
		}
		for _, number := range []int{0, -1, 2 - numbers, 1 - numbers} {
			check(w, passesGuard(w, byNumber, number), "%d is rejected", number)
		}
		check(w, !passesGuard(w, byText, query{new(strings.ToUpper(longest))}) && !passesGuard(w, byNumber, 1), "an absent key passes")
	})
}

func TestBuildGoesByTheOptionsOfItsStoreAndCache(t *testing.T) {
	inBubble(t, func(w *world) {
		type ofTheCaller struct{}
		const markTTL, lease, ttl = 90 * time.Millisecond, 3 * time.Second, 7 * time.Minute
		filterTTL := func() time.Duration { return w.redis.PTTL(w.ctx, filterKey).Val() }
		for _, lag := range []time.Duration{0, 70 * time.Millisecond} {
			g, bloom := w.gate(), w.bloom()
			bloom.TTL = ttl
			bloom.Keys = func(ctx context.Context) iter.Seq2[string, error] {
				g.pass(ctx)
				return w.keys(ctx)
			}
			c := w.store(storeOptions{MarkTTL: markTTL, LeaseTTL: lease, ReplicaLag: lag}).cache(options{Bloom: bloom})
			built := async(func() error { return c.RebuildBloom(context.WithValue(w.ctx, ofTheCaller{}, true)) })
			waited := expect.Timed(func() { equal(w, receive(w, g.entered).Value(ofTheCaller{}), true) })
			equal(w, waited, markTTL*5/3+lag)
			equal(w, filterTTL(), lease-waited)
			g.open()
			ok(w, receive(w, built))
			equal(w, filterTTL(), ttl)

			is(w, c.cache(options{}).RebuildBloom(w.ctx), resicache.ErrInvalid)
			is(w, c.cache(options{Bloom: bloom, Disable: resicache.BloomGuard}).RebuildBloom(w.ctx), resicache.ErrInvalid)
		}
	})
}

// The filter lacks every key. Its word counts only for a miss that nobody is about to end.
func TestGuardRejectsOnlyMissesThatNobodyIsLoadingOrWriting(t *testing.T) {
	inBubble(t, func(w *world) {
		o := early(resicache.EarlySync, time.Hour)
		o.Tags = func(key string) []string { return []string{key[:min(len(key), 20)]} }
		other := w.store(quickBuilds).cache(o)
		var passed []string
		o.Bloom = w.bloom()
		o.Handlers = append(o.Handlers, handler(resicache.OrderBloom+1, func(_ context.Context, r *request) resicache.Verdict {
			passed = append(passed, r.Key())
			return resicache.Terminate
		}))
		c := w.store(quickBuilds).cache(o)
		ok(w, c.RebuildBloom(w.ctx))

		ok(w, receive(w, other.beginMany(oldRows, "hit", "due", "outdated")).err)
		w.makeDue("due")
		ok(w, other.InvalidateTags(w.ctx, "outdated"))
		w.plant("foreign", "someone else's")
		w.plantMark(id("marked"))
		w.plantMark(tagID("under a marked tag"))
		g, leader := other.lead("leased")

		digested := strings.Repeat("x", 1025)
		keys := []string{"due", "missing", "leased", "foreign", "marked", "hit", "under a marked tag", "outdated", digested}
		for range 2 {
			passed = nil
			found := receive(w, c.beginMany(w.loadAll, keys...)).found
			equal(w, found, map[string]string{"hit": "old hit", "due": "old due"})
			equal(w, slices.Sorted(slices.Values(passed)), []string{"due", "leased", "marked", "under a marked tag", digested})
			slices.Reverse(keys)
		}
		equal(w, c.Stats(), resicache.Stats{Hits: 4, Rejected: 6, Refused: 8, Unusable: 2, BloomBuilds: 1})
		g.open()
		receive(w, leader)

		c.turnsDown("lookup") // so that it may be any of these
		equal(w, c.fetch(w.ctx, "missing", w.load).Status, resicache.Refused)
	})
}

// Else every instance would load the key, each time, for as long as the filter is out of reach.
func TestKeyKeepsItsLeaseIfOnlyTheFiltersPrimaryIsDown(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		dead := w.primaryOf(filterKey)
		key := w.keyOn(dead, false)
		c := w.store(storeOptions{NoLocalTiers: true}).cache(options{Bloom: w.bloom()})
		c.cache(options{}).loads(key, "") // for the Cluster's map

		c.refuse(lua.BloomCheck)
		beside := w.keyOn(dead, true)
		for _, keys := range [][]string{{beside, key}, {key, beside}} {
			ok(w, receive(w, c.beginMany(newRowsOf, keys...)).err)
			check(w, w.entry(key) != "" && w.entry(beside) == "", "in %v, a key went by the primary of the other", keys)
			w.evict(id(key))
		}

		c.fault(proxy.Rule{Fault: proxy.Reset, Upstream: dead.Addr()})
		c.warm(key, "v")
		c.hits(key, "v")
	})
}

func TestScanIsCancelledAsSoonAsItsBuildHasToEnd(t *testing.T) {
	inBubble(t, func(w *world) {
		for _, ending := range []string{"the caller leaves", "Close", "Close, in the background"} {
			g, bloom := w.gate(), w.bloom()
			bloom.Keys = func(ctx context.Context) iter.Seq2[string, error] {
				g.entered <- ctx
				select {
				case <-ctx.Done():
				case <-w.ctx.Done():
				}
				return w.keys(ctx)
			}
			c := w.store(quickBuilds).cache(options{Bloom: bloom})
			ctx, cancel := context.WithCancel(w.ctx)
			if ending == "Close, in the background" {
				c.loads("never", "")
			} else {
				async(func() error { return c.RebuildBloom(ctx) })
			}
			scan := receive(w, g.entered)
			if ending == "the caller leaves" {
				cancel()
			} else {
				equal(w, expect.Timed(func() { ok(w, c.Close()) }), 0)
			}
			synctest.Wait()
			check(w, scan.Err() != nil, "%s, and the scan goes on", ending)
			equal(w, w.raw(filterKey), "")
			cancel()
		}
	})
}

// The scan stops without an error once its context ends, as one that forgets rows.Err does.
func TestScanMayOutlastEveryTimeLimitOfItsStoreAndCache(t *testing.T) {
	inBubble(t, func(w *world) {
		const limit = 30 * time.Millisecond
		n := w.store(storeOptions{Timeout: limit, LeaseTTL: limit, MarkTTL: limit, NoLocalTiers: true})
		keys := []string{"first", "last"}
		bloom := w.bloom()
		bloom.Keys = func(ctx context.Context) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) {
				for _, key := range keys {
					time.Sleep(limit * 2 / 3)
					if _, limited := ctx.Deadline(); limited || ctx.Err() != nil || !yield(key, nil) {
						return
					}
				}
			}
		}
		for _, name := range []string{"requested", "background"} {
			c := n.cache(options{Name: name, LoadTimeout: limit, MaxWait: limit, Bloom: bloom, Handlers: endsAfterTheGuard[string]()})
			if name == "requested" {
				ok(w, c.RebuildBloom(w.ctx))
			} else {
				c.fetch(w.ctx, "absent", w.load)
			}
			eventually(w, "it is built", func() bool { return c.Stats().BloomBuilds == 1 })
			for _, key := range []string{"first", "last", "absent"} {
				equal(w, passesGuard(w, c.Cache, key), key != "absent")
			}
		}
	})
}
