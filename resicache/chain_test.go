package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func answering(order int, verdict resicache.Verdict) resicache.Handler[string, string] {
	return handler(order, func(context.Context, *request) resicache.Verdict { return verdict })
}

func TestHandlersRunInOrderAndOnlyOnAMiss(t *testing.T) {
	onEach(t, func(w *world) {
		var trail []string
		var o options
		for _, order := range []int{450, 50, 260, 280, 150} {
			o.Handlers = append(o.Handlers, handler(order, func(_ context.Context, r *request) resicache.Verdict {
				value, _ := r.Value()
				trail = append(trail, fmt.Sprint(order, " ", r.Key(), "=", value))
				return resicache.Continue
			}))
		}
		c := w.cache(o)
		c.warm("k", "v")
		c.hits("k", "v")
		c.peek("cold")
		equal(w, trail, []string{"50 k=", "150 k=", "260 k=", "280 k=v", "450 k=v"})
	})
}

func TestVerdicts(t *testing.T) {
	onEach(t, func(w *world) {
		n := w.store(storeOptions{})
		for _, order := range []int{50, 260, 280, 450} {
			for _, verdict := range []resicache.Verdict{resicache.Continue, resicache.Skip, resicache.Terminate, 99} {
				key := fmt.Sprint(order, verdict)
				var reached atomic.Bool
				c := n.cache(handlers(answering(order, verdict), handler(499, func(context.Context, *request) resicache.Verdict {
					reached.Store(true)
					return resicache.Continue
				})))
				w.put(key, "v")
				before := w.loads()
				r := c.fetch(w.ctx, key, w.load)
				if beforeTheLoad := order < 275; beforeTheLoad && verdict >= resicache.Terminate {
					is(w, r.err, resicache.ErrRefused)
					equal(w, r.Status, resicache.Refused)
					equal(w, w.loads(), before)
				} else {
					equal(w, r.gives(w, "v").Status, resicache.Loaded) // the origin's answer is never lost
				}
				continued := verdict == resicache.Continue
				equal(w, [3]bool{reached.Load(), r.Stored, w.entry(key) != ""}, [3]bool{continued, continued, continued})
			}
		}
	})
}

func TestHandlerRefusesOneKeyOfABatch(t *testing.T) {
	onEach(t, func(w *world) {
		forbidden := errors.New("forbidden")
		c := w.cache(handlers(handler(260, func(_ context.Context, r *request) resicache.Verdict {
			if r.Key() == "k1" {
				return r.Refuse(forbidden)
			}
			return resicache.Continue
		})))
		keys, rows := w.putMany(3)
		found, err := c.GetMany(w.ctx, keys, w.loadAll)
		is(w, err, forbidden)
		delete(rows, "k1")
		equal(w, found, rows)
		equal(w, w.batches, [][]string{{"k0", "k2"}})
		equal(w, c.Stats().Refused, 1)
	})
}

func TestHandlerShortensButNeverLengthensTheTTL(t *testing.T) {
	onEach(t, func(w *world) {
		n := w.store(storeOptions{})
		for _, order := range []int{50, 260, 450} {
			for asked, want := range map[time.Duration]time.Duration{0: 0, 5 * time.Minute: 5 * time.Minute, time.Hour: 10 * time.Minute} {
				o := handlers(handler(order, func(_ context.Context, r *request) resicache.Verdict {
					r.ShortenTTL(asked)
					r.ShortenTTL(24 * time.Hour)
					return resicache.Continue
				}))
				o.Disable = resicache.Jitter
				key := fmt.Sprint(order, asked)
				w.put(key, "v")
				equal(w, n.cache(o).loads(key, "v").Stored, want > 0)
				between(w, w.ttl(key), want-patience, want)
			}
		}
	})
}

func TestHandlerPanicFailsItsKeyAndFreesIt(t *testing.T) {
	onEach(t, func(w *world) {
		n := w.store(storeOptions{})
		w.put("k", "v")
		boom := func() { panic("boom") }
		for _, c := range []struct {
			order int
			end   func()
		}{{50, boom}, {260, boom}, {260, runtime.Goexit}, {450, boom}, {450, runtime.Goexit}} {
			r := n.cache(handlers(handler(c.order, func(context.Context, *request) resicache.Verdict {
				c.end()
				return resicache.Continue
			}))).fetch(w.ctx, "k", w.load)
			if c.order == 450 {
				r.err = r.gives(w, "v").Err
			}
			_, panicked := errors.AsType[*resicache.PanicError](r.err)
			check(w, panicked, "order %d: %+v", c.order, r)
			equal(w, w.entry("k"), "")
		}
	})
}

func TestHandlersBelowSingleFlightRunPerCallerAndAbovePerFlight(t *testing.T) {
	onEach(t, func(w *world) {
		var below, above atomic.Int64
		counting := func(n *atomic.Int64) func(context.Context, *request) resicache.Verdict {
			return func(context.Context, *request) resicache.Verdict {
				n.Add(1)
				return resicache.Continue
			}
		}
		c := w.cache(joinable(handlers(handler(150, counting(&below)), handler(210, counting(&above)))))
		w.put("k", "v")
		g, leader := c.lead("k")
		callers := []<-chan result{leader, c.join(w.ctx, "k", failing), c.join(w.ctx, "k", failing)}
		g.open()
		for _, caller := range callers {
			receive(w, caller).gives(w, "v")
		}
		equal(w, [2]int64{below.Load(), above.Load()}, [2]int64{3, 1})
	})
}

func TestSwitchesTurnOffAllButTheFence(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{
			Disable: resicache.AllProtections, TTL: time.Hour, NotFoundTTL: time.Hour,
			Bloom: w.bloom(), Early: resicache.Early{Mode: resicache.EarlyLogical},
		})
		is(w, c.RebuildBloom(w.ctx), resicache.ErrInvalid)
		c.loads("absent", "")
		c.loads("absent", "")
		equal(w, w.raw(filterKey), "")

		w.put("k", "old")
		g, slow := c.lead("k")
		c.loads("k", "old") // it waits for nobody
		c.changes("k", "new")
		g.open()
		check(w, receive(w, slow).Fenced, "the fence was off")
		c.loads("k", "new")
		between(w, w.ttl("k"), time.Hour-patience, time.Hour)
	})
}

func TestEachSwitchLeavesTheOthersOn(t *testing.T) {
	inBubble(t, func(w *world) {
		for off := resicache.BloomGuard; off <= resicache.NotFoundCaching; off <<= 1 {
			n := w.store(storeOptions{Namespace: fmt.Sprint(off), MarkTTL: 30 * time.Millisecond})
			c := n.cache(options{
				Disable: off, TTL: 2 * time.Second, Jitter: 0.2, NotFoundTTL: time.Hour,
				Bloom: w.bloom(), Early: resicache.Early{Mode: resicache.EarlySync, Threshold: 0.9},
			})
			var on resicache.Protection
			note := func(p resicache.Protection, works bool) {
				if works {
					on |= p
				}
			}
			w.put("k", "v")
			note(resicache.BloomGuard, c.RebuildBloom(w.ctx) == nil && c.reads("never", "").Status == resicache.Rejected)
			c.changes("deleted", "")
			note(resicache.NotFoundCaching, c.loads("deleted", "").Stored)

			g, _ := c.lead("k")
			second := c.begin(w.ctx, "k", w.load)
			time.Sleep(time.Millisecond)
			g.open()
			note(resicache.SingleFlight, receive(w, second).Role == resicache.Follower)
			time.Sleep(500 * time.Millisecond)
			note(resicache.EarlyExpiration, c.reads("k", "v").Due)

			for key := range 5 {
				ok(w, c.Set(w.ctx, fmt.Sprint(key), "v"))
				note(resicache.Jitter, w.redis.PTTL(w.ctx, fmt.Sprintf("%d:c:%d", off, key)).Val() < 2*time.Second)
			}
			equal(w, on, resicache.AllProtections&^off)
		}
	})
}

func (w *world) bloom() *resicache.Bloom[string] {
	return &resicache.Bloom[string]{Keys: w.keys, ExpectedKeys: 1000, FalsePositiveRate: 1e-6}
}
