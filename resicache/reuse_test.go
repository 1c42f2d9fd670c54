package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// A cache reuses the room of one GetMany for the next, which may be smaller or larger.
func TestGetManyInheritsNothingFromTheOneBefore(t *testing.T) {
	inBubble(t, func(w *world) {
		o := handlers(handler(1, func(_ context.Context, r *request) resicache.Verdict {
			if r.Key() == "refused" {
				return resicache.Terminate
			}
			return resicache.Continue
		}))
		o.Tags = func(key string) []string {
			if key == "panics" {
				panic(key)
			}
			return nil
		}
		c := w.plainStore(0).cache(o)
		keys, rows := w.putMany(8)
		c.many(keys...)
		reads := func(ctx context.Context, keys []string) error {
			found, err := c.GetMany(ctx, keys, w.loadAll)
			want := map[string]string{}
			for _, key := range keys {
				want[key] = rows[key]
			}
			if err != nil || !maps.Equal(found, want) {
				return fmt.Errorf("%q gave %v and %w", keys, found, err)
			}
			return nil
		}
		among := func(odd string) []string { return []string{"k0", odd, "k1", "k0", "k2"} }
		for name, before := range map[string]func(){
			"succeeds":      func() { c.many(among("absent")...) },
			"has a bad key": func() { _ = reads(w.ctx, among(strings.Repeat("k", resicache.MaxKeyBytes+1))) },
			"is refused":    func() { _ = reads(w.ctx, among("refused")) },
			"is cancelled":  func() { _ = reads(cancelled(w.ctx), among("absent")) },
			"has no loader": func() { _, _ = c.GetMany(w.ctx, among("absent"), nil) },
			"fails to load": func() {
				found, err := c.GetMany(w.ctx, among("absent"), func(ctx context.Context, _ []string) (map[string]string, error) {
					return nil, cmp.Or(reads(ctx, keys[4:]), errOrigin)
				})
				is(w, err, errOrigin)
				equal(w, found, map[string]string{"k0": "k0", "k1": "k1", "k2": "k2"})
			},
			"panics": func() {
				defer func() { equal(w, recover(), "panics") }()
				_ = reads(w.ctx, among("panics"))
			},
		} {
			for _, size := range []int{1, 4, 5} {
				before()
				err := reads(w.ctx, keys[len(keys)-size:])
				check(w, err == nil, "after one that %s, %v", name, err)
			}
		}
	})
}

// The tier has answered some keys by the time that a user's function panics.
func TestGetManyInheritsNoLocalHitFromOneThatPanicked(t *testing.T) {
	inBubble(t, func(w *world) {
		o := tiered
		o.Tags = func(key string) []string {
			if key == "panics" {
				panic(key)
			}
			return nil
		}
		c := w.cache(o)
		c.holds("copied", "v")
		keys, _ := w.putMany(3)
		for _, key := range keys {
			func() {
				defer func() { equal(w, recover(), "panics") }()
				_, _ = c.GetMany(w.ctx, []string{"copied", "panics"}, w.loadAll)
			}()
			equal(w, c.many(key), map[string]string{key: key})
		}
	})
}

// It is for the race detector. No call here reaches Redis, whose locks would put the calls in an order.
func TestGetManysAtOnceShareNoRoom(t *testing.T) {
	inBubble(t, func(w *world) {
		c, ended := w.plainStore(0).cache(options{}), cancelled(w.ctx)
		keys := numberedTags("k", 10)
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 50 {
					if found, err := c.GetMany(ended, keys, w.loadAll); len(found) > 0 || !errors.Is(err, context.Canceled) {
						w.Errorf("got %v and %v", found, err)
					}
					runtime.Gosched()
				}
			})
		}
		callers.Wait()
	})
}

func TestCallerMayReuseItsOptionsOnceTheCacheIsMade(t *testing.T) {
	inBubble(t, func(w *world) {
		var own, other recorder
		observers := own.only()
		n := w.store(storeOptions{MarkTTL: 30 * time.Millisecond, NoLocalTiers: true, Observers: observers})
		observers[0] = &other
		for i, bloom := range []resicache.Bloom[string]{{}, {FalsePositiveRate: 1e-6, TTL: time.Hour}} {
			bloom.Keys, bloom.ExpectedKeys = w.keys, 1000
			o := handlers(answering(7, resicache.Continue))
			o.Name, o.Bloom = fmt.Sprint(i), &bloom
			c := n.cache(o)
			o.Handlers[0] = answering(7, resicache.Terminate)
			bloom.Keys = newOrigin(w.ctx).keys

			w.put("k", "v")
			ok(w, c.RebuildBloom(w.ctx))
			c.loads("k", "v")
		}
		synctest.Wait()
		spans, _ := other.take(w)
		equal(w, len(spans), 0)
	})
}
