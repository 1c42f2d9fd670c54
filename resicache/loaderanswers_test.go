package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// loadSite is a way in which a call comes to run its loader.
type loadSite struct {
	name    string
	marked  bool
	skips   bool
	reloads bool
}

var loadSites = []loadSite{
	{name: "under a lease"},
	{name: "without one", marked: true},
	{name: "past the chain", skips: true},
	{name: "as a reload", reloads: true},
}

func (site loadSite) stores() bool { return !site.marked && !site.skips }

// on returns a cache that will load these keys in this way.
func (site loadSite) on(n *node, o options, keys ...string) *instance {
	o.TTL, o.NotFoundTTL, o.Early.Mode = time.Hour, time.Hour, resicache.EarlySync
	if site.skips {
		o.Handlers = append(o.Handlers, answering(1, resicache.Skip))
	}
	c := n.cache(o)
	n.w.evictKeys(keys...)
	if site.reloads {
		ok(n.w, receive(n.w, c.beginMany(oldRows, keys...)).err)
	}
	for _, key := range keys {
		if site.marked {
			n.w.plantMark(id(key))
		}
		if site.reloads {
			n.w.makeDue(key)
		}
	}
	return c
}

// What a batch loader does to its slice changes nothing, and beside an error none of its rows counts.
func TestBatchGetsWhatItsLoaderReturnsForTheKeysThatWereAsked(t *testing.T) {
	loaders := map[string]struct {
		alter func([]string)
		rows  int // that it finds, from the first key on
		err   error
	}{
		"reverses its keys":    {alter: slices.Reverse[[]string], rows: 3},
		"clears its keys":      {alter: func(keys []string) { clear(keys) }, rows: 3},
		"sorts and finds some": {alter: slices.Sort[[]string], rows: 1},
		"finds none":           {},
		"fails halfway":        {rows: 2, err: errOrigin},
		"fails at the end":     {rows: 3, err: errOrigin},
		"is cancelled halfway": {rows: 1, err: context.Canceled},
	}
	keys := []string{"c", "a", "b"}
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		for _, site := range loadSites {
			for name, l := range loaders {
				w.Log(site.name, name)
				c := site.on(n, options{}, keys...)
				got := receive(w, c.beginMany(func(_ context.Context, asked []string) (map[string]string, error) {
					if l.alter != nil {
						l.alter(asked)
					}
					return keysAsRows(keys[:l.rows]), l.err
				}, keys...))

				want := batchResult{found: keysAsRows(keys[:l.rows])}
				switch {
				case l.err != nil && site.reloads:
					want.found, _ = oldRows(w.ctx, keys)
				case l.err != nil:
					want = batchResult{found: map[string]string{}, err: l.err}
				}
				is(w, got.err, want.err)
				equal(w, got.found, want.found)
				for _, key := range keys {
					r, isCached := c.peek(key), site.stores() && want.err == nil
					check(w, (r.Status == resicache.Hit) == isCached && (!isCached || r.value == want.found[key]), "%s is cached as %+v", key, r)
				}
			}
		}
	})
}

func TestValueThatALoaderReturnsBesideAnErrorIsNeitherGivenNorStored(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		for _, site := range loadSites {
			for _, err := range []error{errOrigin, context.Canceled, context.DeadlineExceeded, fmt.Errorf("row: %w", resicache.ErrNotFound)} {
				w.Log(site.name, err)
				c, absent := site.on(n, options{}, "k"), errors.Is(err, resicache.ErrNotFound)
				got := c.fetch(w.ctx, "k", func(context.Context, string) (string, error) { return "half a row", err })
				if site.reloads && !absent {
					is(w, got.gives(w, "old k").Err, err)
					c.peek("k").gives(w, "old k")
					continue
				}
				is(w, got.err, err)
				equal(w, got.value, "")
				equal(w, got.Status == resicache.LoadFailed, !absent)
				equal(w, got.Role, resicache.Leader)
				if absent && site.stores() {
					c.peek("k").gives(w, "")
				} else {
					is(w, c.peek("k").err, resicache.ErrMiss)
				}
			}
		}
	})
}

// No write of the missing row would remove such an absence.
func TestAbsenceThatALoaderPassesOnIsNotStoredWhateverTTLItChose(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		inner := n.cache(options{Name: "inner", NotFoundTTL: time.Hour})
		for _, site := range loadSites {
			for _, choose := range []func(context.Context){
				func(context.Context) {},
				func(ctx context.Context) { resicache.SetTTL(ctx, time.Minute) },
				func(ctx context.Context) { resicache.SetKeyTTL(ctx, "k", time.Minute) },
			} {
				c := site.on(n, options{}, "k")
				c.fetch(w.ctx, "k", func(ctx context.Context, _ string) (string, error) {
					choose(ctx)
					return inner.Get(ctx, "missing", w.load)
				}).gives(w, "")
				check(w, c.peek("k").Status == resicache.Missed, "a load %s left %q", site.name, w.entry("k"))
			}
		}
	})
}

// Its time in the queue counts towards its timeout, and it keeps its slot until it returns.
func TestEveryLoadWaitsForASlotAndEndsWithItsTimeoutOrItsCaller(t *testing.T) {
	const queued, limit, lingers = 4 * time.Millisecond, 10 * time.Millisecond, 3 * time.Millisecond
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.MaxLoads = 1
		n := w.store(so)
		blocker := n.cache(options{Name: "blocker"})
		for _, site := range loadSites {
			for _, end := range []struct {
				loadTimeout, deadline time.Duration
				err                   error
			}{{loadTimeout: limit, err: resicache.ErrLoadTimeout}, {deadline: limit, err: context.DeadlineExceeded}} {
				w.Log(site.name, end.err)
				c := site.on(n, options{LoadTimeout: end.loadTimeout}, "k")
				blocker.beginMany(rowsAfter(queued, errOrigin), "k")
				synctest.Wait()

				ran := make(chan time.Duration, 2)
				ctx, cancel := withinIfSet(w.ctx, end.deadline)
				var got result
				equal(w, expect.Timed(func() {
					got = c.fetch(ctx, "k", func(ctx context.Context, _ string) (string, error) {
						ran <- expect.Timed(func() { <-ctx.Done() })
						time.Sleep(lingers)
						return "too late", nil
					})
				}), limit)
				cancel()
				equal(w, receive(w, ran), limit-queued)
				if site.reloads {
					got.err = got.gives(w, "old k").Err
				}
				is(w, got.err, end.err)

				next := func() { is(w, blocker.fetch(w.ctx, "k", failing).err, errOrigin) }
				equal(w, expect.Timed(next), lingers)
				check(w, c.peek("k").value != "too late", "an abandoned load was stored")
				c.isIdle()
			}
		}
	})
}

// Only a value is kept past its TTL, to be served stale, and a handler's limit covers that time too.
func TestEachAnswerOfABatchIsStoredForItsOwnTime(t *testing.T) {
	inBubble(t, func(w *world) {
		const minute = time.Minute
		answers := map[string]struct {
			absent        bool
			chosen, limit time.Duration
			fresh, kept   time.Duration
		}{
			"value":                    {fresh: 10 * minute, kept: 15 * minute},
			"chosen":                   {chosen: 20 * minute, fresh: 20 * minute, kept: 25 * minute},
			"chosen, the longest":      {chosen: resicache.MaxTTL, fresh: resicache.MaxTTL, kept: resicache.MaxTTL + 5*minute},
			"limited while fresh":      {limit: 2 * minute, fresh: 2 * minute, kept: 2 * minute},
			"limited while stale":      {limit: 12 * minute, fresh: 10 * minute, kept: 12 * minute},
			"limited to nothing":       {limit: time.Microsecond},
			"absence":                  {absent: true, fresh: 3 * minute, kept: 3 * minute},
			"absence, chosen":          {absent: true, chosen: minute, fresh: minute, kept: minute},
			"absence, limited":         {absent: true, limit: 2 * minute, fresh: 2 * minute, kept: 2 * minute},
			"absence, limited to none": {absent: true, limit: time.Microsecond},
		}
		n := w.store(entriesOnly)
		for _, order := range []int{1, resicache.OrderLoad - 1, resicache.OrderStore - 1} {
			o := early(resicache.EarlyLogical, 10*minute)
			o.Early.StaleFor, o.NotFoundTTL = 5*minute, 3*minute
			o.Handlers = append(o.Handlers, handler(order, func(_ context.Context, r *request) resicache.Verdict {
				if limit := answers[r.Key()].limit; limit > 0 {
					r.ShortenTTL(limit)
				}
				return resicache.Continue
			}))
			ok(w, receive(w, n.cache(o).beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
				for _, key := range keys {
					if chosen := answers[key].chosen; chosen > 0 {
						resicache.SetKeyTTL(ctx, key, chosen)
					}
				}
				return keysAsRows(slices.DeleteFunc(keys, func(key string) bool { return answers[key].absent })), nil
			}, slices.Sorted(maps.Keys(answers))...)).err)

			for key, want := range answers {
				if want.kept == 0 {
					equal(w, w.entry(key), "")
					continue
				}
				equal(w, w.entry(key)[66:77], fmt.Sprintf("%011d", want.fresh.Milliseconds())) // the header's TTL
				equal(w, w.ttl(key), want.kept)
				w.evict(id(key))
			}
		}
	})
}

// An entry lives no longer than the shape that it carries, so one that has run out must be left behind.
func TestOtherShapeIsCarriedUntilItsLastMillisecond(t *testing.T) {
	inBubble(t, func(w *world) {
		const life, replyTime = 30 * time.Millisecond, 5 * time.Millisecond
		n := w.store(entriesOnly)
		old := n.cache(options{Codec: release("old"), TTL: life, Disable: resicache.Jitter})
		c := n.cache(early(resicache.EarlyOff, time.Hour))
		for _, left := range []time.Duration{time.Millisecond, 0, -time.Millisecond} {
			key := left.String()
			n.tap.watch(func(redis.Cmder) {})
			old.warm(key, "v")
			n.tap.watch(func(cmd redis.Cmder) {
				if commandName(cmd) == "acquire" {
					time.Sleep(replyTime)
				}
			})
			c.fetch(w.ctx, key, taking(life-replyTime-left)).gives(w, key)
			if left > 0 {
				equal(w, w.ttl(key), left)
			} else {
				equal(w, w.ttl(key), time.Hour)
			}
		}
	})
}

// An acquire that follows a wait is likely to be answered with the value, and one of a free key is not.
func TestAcquiresThatMayBringLargeValuesGoInSmallBatches(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		c, holder := n.cache(options{}), n.cache(options{})
		c.warm("large", strings.Repeat("x", 300<<10))
		keys, rows := w.putMany(8)
		holder.beginMany(rowsAfter(time.Millisecond, nil), keys[4:]...)
		synctest.Wait()

		var together atomic.Bool
		n.tap.watch(func(cmd redis.Cmder) {
			if commandName(cmd) == "acquire" && cmd.Args()[2] == any(4) {
				together.Store(true)
			}
		})
		c.many(keys[4:]...)
		check(w, !together.Load(), "four large values may come in one reply")
		equal(w, c.many(keys...), rows)
		check(w, together.Load(), "four free keys took several commands")
	})
}

func TestObserversSeeTheNodesThatAFlightReaches(t *testing.T) {
	inBubble(t, func(w *world) {
		var seen recorder
		so := entriesOnly
		so.Observers = seen.only()
		c := w.store(so).cache(options{})
		w.put("found", "v")
		for _, read := range []struct {
			key   string
			load  loader
			nodes []string
		}{
			{"found", w.load, []string{"load", "ttl", "not_found", "store"}},
			{"absent", w.load, []string{"load", "ttl", "not_found"}},
			{"failed", failing, []string{"load"}},
		} {
			c.fetch(w.ctx, read.key, read.load)
			want := []string{"get", "get/single_flight"}
			for _, name := range read.nodes {
				want = append(want, "get/single_flight/"+name)
			}
			_, paths := seen.take(w)
			equal(w, paths, want)
		}
	})
}
