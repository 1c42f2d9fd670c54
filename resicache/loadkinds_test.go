package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// loadKind is a site at which the key "k" is loaded, and the call that gets there.
type loadKind struct {
	loadSite
	inBatch    bool
	background bool
	refreshes  bool
	reenters   bool // the loader is that of a nested read of the same key
	repeats    bool // the load is the second of its call
}

func everyLoadKind() []loadKind {
	kinds := []loadKind{
		{name: "of a Refresh", refreshes: true},
		{name: "that a Refresh repeats", refreshes: true, repeats: true},
	}
	for _, inBatch := range []bool{false, true} {
		for _, site := range loadSites {
			kinds = append(kinds, loadKind{loadSite: site, inBatch: inBatch})
		}
		kinds = append(kinds,
			loadKind{name: "in the background", reloads: true, background: true, inBatch: inBatch},
			loadKind{name: "within its own", reenters: true, inBatch: inBatch})
	}
	return kinds
}

func (kind loadKind) on(n *node) *instance {
	n.w.Logf("a load %s, in a batch: %v", kind.name, kind.inBatch)
	n.w.evict(tagID("new"))
	c := kind.loadSite.on(n, withTags(options{}), "k")
	if kind.background {
		o := withTags(early(resicache.EarlyLogical, time.Hour))
		o.NotFoundTTL = time.Hour
		return n.cache(o)
	}
	return c
}

func (kind loadKind) begin(ctx context.Context, c *instance, load loader) <-chan result {
	return async(func() (r result) {
		r.value, r.err = kind.call(ctx, c, load)
		return r
	})
}

func (kind loadKind) call(ctx context.Context, c *instance, load loader) (string, error) {
	switch {
	case kind.reenters:
		return c.Get(ctx, "k", func(ctx context.Context, _ string) (string, error) {
			return loadKind{inBatch: kind.inBatch}.call(ctx, c, load)
		})
	case kind.repeats:
		var ran atomic.Bool
		return c.Refresh(ctx, "k", func(ctx context.Context, key string) (string, error) {
			if ran.Swap(true) {
				return load(ctx, key)
			}
			resicache.Tag(ctx, "new")
			return "of no use", nil
		})
	case kind.refreshes:
		return c.Refresh(ctx, "k", load)
	case kind.inBatch:
		found, err := c.GetMany(ctx, []string{"k"}, func(ctx context.Context, keys []string) (map[string]string, error) {
			value, err := load(ctx, keys[0])
			return map[string]string{keys[0]: value}, err
		})
		return found["k"], err
	}
	return c.Get(ctx, "k", load)
}

func TestEveryKindOfLoadHoldsASlotExceptDuringANestedRead(t *testing.T) {
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.MaxLoads = 1
		n := w.store(so)
		other := n.cache(options{Name: "other"})
		for _, kind := range everyLoadKind() {
			for _, nests := range []bool{false, true} {
				c, loading, rival := kind.on(n), w.gate(), w.gate()
				read := kind.begin(w.ctx, c, func(ctx context.Context, _ string) (string, error) {
					if nests {
						if _, err := other.Get(ctx, "nested", failing); !errors.Is(err, errOrigin) {
							w.Errorf("the nested read gave %v", err)
						}
					}
					loading.pass(ctx)
					return "new", nil
				})
				receive(w, loading.entered)
				queued := other.begin(w.ctx, "queued", rival.then(failing))
				synctest.Wait()
				check(w, len(rival.entered) == 0, "two loads run in one slot")
				rival.open()
				loading.open()
				ok(w, receive(w, read).err)
				is(w, receive(w, queued).err, errOrigin)
				c.isIdle()
			}
		}
	})
}

func TestEveryKindOfLoadThatEndsWithoutAnAnswerSaysWhyAndStoresNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		inner := n.cache(options{Name: "inner", NotFoundTTL: time.Hour})
		for _, kind := range everyLoadKind() {
			for _, why := range []error{errOrigin, context.Canceled, resicache.ErrNotFound} {
				if kind.background && errors.Is(why, context.Canceled) || kind.inBatch && errors.Is(why, resicache.ErrNotFound) {
					continue // the first outlasts its caller, and in a batch only a missing row is an absence
				}
				c, loading := kind.on(n), w.gate()
				ctx, leave := context.WithCancel(w.ctx)
				read := kind.begin(ctx, c, loading.then(func(ctx context.Context, _ string) (string, error) {
					if errors.Is(why, resicache.ErrNotFound) { // but of another row
						return inner.Get(ctx, "missing", w.load)
					}
					return "beside an error", why
				}))
				loaderCtx := receive(w, loading.entered)
				if errors.Is(why, context.Canceled) {
					leave()
					synctest.Wait()
					is(w, loaderCtx.Err(), context.Canceled)
					check(w, !w.isGranted("k"), "its grant outlasts its caller")
				}
				loading.open()
				got := receive(w, read)
				c.isIdle()
				leave()

				keepsOld := kind.reloads && !errors.Is(why, resicache.ErrNotFound)
				if keepsOld || kind.background {
					got.gives(w, "old k")
				} else {
					is(w, got.err, why)
				}
				if keepsOld {
					c.peek("k").gives(w, "old k")
				} else {
					is(w, c.peek("k").err, resicache.ErrMiss)
				}
			}
		}
	})
}

func TestNoKindOfLoadStoresWhatAReplicaSaidOfATagThatWasJustWritten(t *testing.T) {
	const lag = 10 * time.Millisecond
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.ReplicaLag = lag
		n := w.store(so)
		time.Sleep(2 * time.Second) // a young primary gives no evidence
		for _, kind := range everyLoadKind() {
			if !kind.stores() || kind.refreshes || kind.reenters {
				continue // those never read a replica
			}
			n.cache(withTags(options{})).fetch(w.ctx, "k", naming(w.load, "t")) // makes the tag and the slot
			c := kind.on(n)
			time.Sleep(2 * lag)
			ok(w, c.InvalidateTags(w.ctx, "t"))
			time.Sleep(lag / 2)
			before := c.Stats().Loads
			ok(w, receive(w, kind.begin(w.ctx, c, func(ctx context.Context, _ string) (string, error) {
				resicache.Tag(ctx, "t")
				if resicache.MustReadPrimary(ctx) {
					return "primary's", nil
				}
				return "replica's", nil
			})).err)
			c.isIdle()
			c.peek("k").gives(w, "primary's")
			equal(w, c.Stats().Loads-before, 2)
		}
	})
}

// Stored without one of its tags, it would outlive a write of that tag.
func TestNoKindOfLoadStoresAnAnswerWhoseTagItCouldNotPin(t *testing.T) {
	const timeout = 10 * time.Millisecond
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.Timeout = timeout
		n := w.store(so)
		var failsAfter atomic.Pointer[time.Duration] // for the next pin
		n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
			if commandName(cmds[0]) != "tag_pin" {
				return send()
			}
			delay := failsAfter.Swap(nil)
			if delay == nil {
				return send()
			}
			time.Sleep(*delay)
			cmds[0].SetErr(errSevered)
			return errSevered
		})
		for _, kind := range everyLoadKind() {
			if !kind.stores() || kind.repeats || kind.reenters {
				continue
			}
			for _, delay := range []time.Duration{0, 2 * timeout} {
				c := kind.on(n)
				got := receive(w, kind.begin(w.ctx, c, func(ctx context.Context, _ string) (string, error) {
					resicache.Tag(ctx, "t")
					failsAfter.Store(&delay)
					return "untagged", nil
				}))
				check(w, (got.err != nil) == kind.refreshes, "got the error %v", got.err)
				time.Sleep(3 * timeout)
				check(w, !strings.Contains(w.entry("k"), "untagged"), "it was stored after a pin that failed in %v", delay)
				c.isIdle()
			}
		}
	})
}

func TestNoAnswerIsStoredForAKeyThatChangesUnderItsLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(entriesOnly), resicache.Options[query, string]{Key: queryText, NotFoundTTL: time.Hour})
		type queryLoader = func(context.Context, query) (string, error)
		calls := map[string]func(context.Context, query, queryLoader) (string, error){
			"Get":     func(ctx context.Context, q query, load queryLoader) (string, error) { return c.Get(ctx, q, load) },
			"Refresh": func(ctx context.Context, q query, load queryLoader) (string, error) { return c.Refresh(ctx, q, load) },
			"GetMany": func(ctx context.Context, q query, load queryLoader) (string, error) {
				found, err := c.GetMany(ctx, []query{q}, func(ctx context.Context, _ []query) (map[query]string, error) {
					value, err := load(ctx, q)
					if errors.Is(err, resicache.ErrNotFound) {
						return nil, nil
					}
					return map[query]string{q: value}, err
				})
				return found[q], err
			},
		}
		for name, call := range calls {
			for _, changed := range []string{"other", "", "K", strings.Repeat("k", resicache.MaxKeyBytes+1)} {
				for _, absence := range []error{nil, resicache.ErrNotFound} {
					w.Logf("%s of a key that becomes %.10q: %v", name, changed, absence)
					_, err := call(w.ctx, query{new("k")}, func(_ context.Context, q query) (string, error) {
						*q.text = changed
						return "the row of another key", absence
					})
					is(w, err, resicache.ErrInvalid)
					equal(w, w.entry("k"), "")
				}
			}
		}
	})
}

func TestRowThatSetOrRefreshAnnouncesPassesTheGuardThoughItIsNotStored(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{NoLocalTiers: true, MarkTTL: 30 * time.Millisecond})
		guard := &resicache.Bloom[string]{Keys: w.keys, ExpectedKeys: 1000}
		reader := n.cache(options{Bloom: guard})
		ok(w, reader.RebuildBloom(w.ctx))
		for i, o := range []options{
			handlers(answering(resicache.OrderLoad+1, resicache.Skip)),
			handlers(answering(resicache.OrderStore-1, resicache.Skip)),
			handlers(answering(resicache.OrderStore-1, resicache.Terminate)),
		} {
			o.Bloom = guard
			c := n.cache(o)
			set, refreshed := fmt.Sprint("set ", i), fmt.Sprint("refreshed ", i)
			w.put(set, "row")
			w.put(refreshed, "row")
			reader.readsAs(resicache.Rejected, set, "")
			ok(w, c.Set(w.ctx, set, "row"))
			_, err := c.Refresh(w.ctx, refreshed, w.load)
			ok(w, err)
			reader.loads(set, "row")
			reader.loads(refreshed, "row")
		}
	})
}
