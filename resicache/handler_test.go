package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var errForbidden = errors.New("forbidden")

// conduct is what a handler does with one key. The first has a refusal that must not stick to the next.
type conduct struct {
	name   string
	handle func(*request) resicache.Verdict
	goesOn bool
	err    error // of a read that has no answer yet
}

var conducts = []conduct{
	{"relents", func(r *request) resicache.Verdict {
		r.Refuse(errForbidden)
		return resicache.Continue
	}, true, nil},
	{"terminates", func(*request) resicache.Verdict { return resicache.Terminate }, false, resicache.ErrRefused},
	{"skips", func(*request) resicache.Verdict { return resicache.Skip }, false, nil},
	{"refuses", func(r *request) resicache.Verdict { return r.Refuse(errForbidden) }, false, errForbidden},
	{"gives no reason", func(r *request) resicache.Verdict { return r.Refuse(nil) }, false, resicache.ErrRefused},
	{"denies the row", func(r *request) resicache.Verdict { return r.Refuse(resicache.ErrNotFound) }, false, resicache.ErrNotFound},
	{"panics", func(*request) resicache.Verdict { panic(errForbidden) }, false, errForbidden},
	{"continues", func(*request) resicache.Verdict { return resicache.Continue }, true, nil},
}

func TestVerdictOnOneKeyDecidesItsLoadAndItsStoreAndNoOthers(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.plainStore(0)
		for _, order := range []int{1, 199, 201, 274, 276, 301, 499} {
			keys := numberedTags(fmt.Sprint(order, "/"), len(conducts))
			o := handlers(handler(order, func(_ context.Context, r *request) resicache.Verdict {
				return conducts[slices.Index(keys, r.Key())].handle(r)
			}))
			o.NotFoundTTL = time.Hour
			c, beforeTheLoad := n.cache(o), order < resicache.OrderLoad
			for _, key := range keys {
				w.put(key, "v")
			}
			w.batches = nil
			found, err := c.GetMany(w.ctx, keys, w.loadAll)
			equal(w, errors.Is(err, resicache.ErrRefused), beforeTheLoad)
			loaded := slices.Concat(w.batches...)
			for i, key := range keys {
				conduct := conducts[i]
				answered := conduct.err == nil || !beforeTheLoad
				got := [3]bool{found[key] == "v", slices.Contains(loaded, key), w.entry(key) != ""}
				check(w, got == [3]bool{answered, answered, conduct.goesOn}, "a handler at %d %s: found, loaded and stored are %v", order, conduct.name, got)
				if !answered {
					mentions(w, fmt.Sprint(c.fetch(w.ctx, key, w.load).err), conduct.err.Error())
				}
			}
		}
	})
}

func TestEachCallMeetsItsOwnPartOfTheChain(t *testing.T) {
	inBubble(t, func(w *world) {
		var trail []string
		o := early(resicache.EarlySync, time.Hour)
		for _, order := range []int{499, 276, 274, 251, 249, 201, 199, 1} {
			o.Handlers = append(o.Handlers, handler(order, func(ctx context.Context, r *request) resicache.Verdict {
				step := fmt.Sprint(order)
				if value, loaded := r.Value(); loaded {
					step += "=" + value
				}
				if ctx.Value(callersValue{}) == nil {
					step += " without the caller's values"
				}
				trail = append(trail, step)
				return resicache.Continue
			}))
		}
		c, ctx := w.plainStore(0).cache(o), context.WithValue(w.ctx, callersValue{}, "kept")
		met := func(want string) {
			w.Helper()
			equal(w, strings.Join(trail, " "), want)
			trail = nil
		}
		c.fetch(ctx, "k", giving[string]("loaded"))
		met("1 199 201 249 251 274 276=loaded 499=loaded")
		c.fetch(ctx, "absent", findingNothing)
		met("1 199 201 249 251 274 276")
		c.fetch(ctx, "failing", failing)
		met("1 199 201 249 251 274")
		ok(w, c.Set(ctx, "k", "set"))
		met("276=set 499=set")
		_, err := c.Refresh(ctx, "k", giving[string]("refreshed"))
		ok(w, err)
		met("201 249 251 274 276=refreshed 499=refreshed")
		w.makeDue("k")
		c.fetch(ctx, "k", giving[string]("reloaded"))
		met("1 199 201 249 251 274 276=reloaded 499=reloaded")
	})
}

func TestHandlerMayTakeAnyOrderThatTheChainHasNot(t *testing.T) {
	inBubble(t, func(w *world) {
		store := w.plainStore(0).Store
		for _, own := range []int{0, 100, 200, 250, 275, 300, 400, 500} {
			for order := own - 1; order <= own+1; order++ {
				o := handlers(answering(7, resicache.Continue), answering(order, resicache.Continue))
				o.Name = "c"
				_, err := resicache.New(store, o)
				check(w, (err == nil) == (order != own && 0 < order && order < 500), "the order %d gave %v", order, err)
			}
		}
	})
}

func TestEachNodeReportsItsOwnKeys(t *testing.T) {
	inBubble(t, func(w *world) {
		var seen recorder
		c := w.store(storeOptions{Observers: seen.only(), NoLocalTiers: true}).cache(early(resicache.EarlyAsync, time.Hour))
		reported := func() (all []string) {
			synctest.Wait()
			spans, _ := seen.take(w)
			for _, s := range spans {
				if r := s.result; !s.chain {
					all = append(all, fmt.Sprint(s.name, r.Verdicts, r.Failed, r.Fenced, r.Followed != nil))
				}
			}
			return all
		}
		c.fetch(w.ctx, "k", failing)
		equal(w, reported(), []string{"single_flight[0 0 1] 1 0 false", "early_expiration[1 0 0] 0 0 false", "load[0 0 1] 1 0 false"})

		keys, _ := w.putMany(2)
		c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
			w.evict(id("k0"))
			return w.loadAll(ctx, keys)
		}, append(keys, "absent")...)
		equal(w, reported(), []string{
			"single_flight[0 0 3] 0 1 false", "early_expiration[3 0 0] 0 0 false", "load[3 0 0] 0 0 false",
			"ttl[3 0 0] 0 0 false", "not_found[2 1 0] 0 0 false", "store[0 0 2] 0 1 false",
		})

		w.makeDue("k1")
		g, _ := c.lead("k0")
		c.beginMany(w.loadAll, keys...)
		synctest.Wait()
		g.open()
		equal(w, slices.DeleteFunc(reported(), func(node string) bool { return !strings.HasSuffix(node, "true") }), []string{"single_flight[1 0 1] 0 0 true"})
	})
}

func TestDueHitKeepsAnAnswerHoweverItsReloadEnds(t *testing.T) {
	inBubble(t, func(w *world) {
		o := early(resicache.EarlySync, time.Hour)
		o.LoadTimeout = 400 * time.Millisecond
		for _, heldAt := range []*lua.Script{lua.Acquire, nil, lua.Fill} { // nil is the loader
			c := w.plainStore(0).cache(o)
			for _, ending := range []string{"deadline", "cancel", "timeout", "Close"} {
				c.awaitRecovery()
				key := ending
				w.evict(id(key))
				c.warm(key, "old")
				w.makeDue(key)
				w.put(key, "new")
				g, want := w.gate(), "old"
				load := g.load
				if heldAt != nil {
					c.wire.holdReply(heldAt.SHA, g)
					load = w.load
				}
				if heldAt == lua.Fill {
					want = "new"
				}
				deadline := time.Hour
				if ending == "deadline" {
					deadline = 100 * time.Millisecond
				}
				ctx, cancel := context.WithTimeout(w.ctx, deadline)
				read := c.begin(ctx, key, load)
				receive(w, g.entered)
				switch ending {
				case "cancel":
					cancel()
				case "Close":
					async(c.Close)
				}
				got := receive(w, read).gives(w, want)
				check(w, got.Err != nil, "after a %s, the outcome has no cause: %+v", ending, got)
				cancel()
				g.open()
				synctest.Sleep(behindAHang)
			}
			ok(w, c.Close())
		}
	})
}

func TestHandlerThatWaitsOnItsContextEndsWithItsCallOrItsStore(t *testing.T) {
	inBubble(t, func(w *world) {
		for name, call := range map[string]func(context.Context, *instance) error{
			"Get": func(ctx context.Context, c *instance) error { return c.fetch(ctx, "k", giving[string]("v")).err },
			"Set": func(ctx context.Context, c *instance) error { return c.Set(ctx, "k", "v") },
			"Refresh": func(ctx context.Context, c *instance) error {
				_, err := c.Refresh(ctx, "k", giving[string]("v"))
				return err
			},
		} {
			n := w.store(storeOptions{LeaseTTL: 30 * time.Millisecond, NoLocalTiers: true})
			for _, closes := range []bool{false, true} {
				entered := make(chan context.Context, 1)
				c := n.cache(handlers(handler(450, func(ctx context.Context, _ *request) resicache.Verdict {
					entered <- ctx
					select {
					case <-ctx.Done():
					case <-w.ctx.Done():
					}
					return resicache.Skip
				})))
				ctx, cancel := context.WithCancel(w.ctx)
				done := async(func() error { return call(ctx, c) })
				ofHandler, want := receive(w, entered), context.Canceled
				if closes {
					ok(w, c.Close())
					want = resicache.ErrClosed
				} else {
					cancel()
				}
				is(w, receive(w, done), want)
				c.isIdle()
				check(w, ofHandler.Err() != nil && w.entry("k") == "", "the handler of %s still waits, or its lease is left", name)
				cancel()
			}
		}
	})
}
