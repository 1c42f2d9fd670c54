package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// overwriteCall is a Set or a Refresh, and what comes of it if nothing goes wrong.
type overwriteCall struct {
	options options
	load    loader // nil for Set
	err     error
	leaves  string // what a Peek then says; nothing if that is as before
}

const peekedAbsence, peekedMiss = "an absence", "a miss"

func findingNothing(context.Context, string) (string, error) { return "", resicache.ErrNotFound }

func uncached(ctx context.Context, _ string) (string, error) {
	resicache.DoNotCache(ctx)
	return "new", nil
}

var (
	fillingCalls = map[string]overwriteCall{
		"Set":                   {leaves: "new"},
		"Refresh":               {load: giving[string]("new"), leaves: "new"},
		"Refresh of an absence": {options: options{NotFoundTTL: time.Hour}, load: findingNothing, err: resicache.ErrNotFound, leaves: peekedAbsence},
	}
	unstoredCalls = map[string]overwriteCall{
		"Set that is skipped":            {options: handlers(answering(450, resicache.Skip)), leaves: peekedMiss},
		"Set that is terminated":         {options: handlers(answering(450, resicache.Terminate)), leaves: peekedMiss},
		"Refresh that is skipped":        {options: handlers(answering(260, resicache.Skip)), load: giving[string]("new"), leaves: peekedMiss},
		"Refresh that is too large":      {options: options{MaxValueBytes: 1}, load: giving[string]("new"), err: resicache.ErrTooLarge, leaves: peekedMiss},
		"Refresh of an unkept absence":   {load: findingNothing, err: resicache.ErrNotFound, leaves: peekedMiss},
		"Refresh that is not cached":     {load: uncached, leaves: peekedMiss},
		"Refresh that fails":             {load: failing, err: errOrigin},
		"Refresh that a handler refuses": {options: handlers(answering(260, resicache.Terminate)), load: giving[string]("new"), err: resicache.ErrRefused},
	}
)

// overwriteFault happens in place of sending one step.
type overwriteFault struct {
	step             *lua.Script
	ofSet, ofRefresh error
	strike           func(s *overwriteScene, send func() error) error
}

func (s *overwriteScene) refused(send func() error) error { return refuseStep(nil, send) }

// late lets the reader copy what is still in Redis, after all that the call does without waiting for this step.
func (s *overwriteScene) late(send func() error) error {
	time.Sleep(overtaken)
	s.reader.peek(s.key)
	return send()
}

func (s *overwriteScene) abandoned(send func() error) error {
	s.cancel()
	return s.late(send)
}

var overwriteFaults = map[string]overwriteFault{
	"the acquire is refused":   {lua.Acquire, resicache.ErrUnavailable, resicache.ErrUnavailable, (*overwriteScene).refused},
	"the acquire is abandoned": {lua.Acquire, context.Canceled, context.Canceled, (*overwriteScene).abandoned},
	"the acquire meets a mark": {lua.Acquire, resicache.ErrFenced, resicache.ErrFenced, func(s *overwriteScene, send func() error) error {
		return s.guard.Update(s.ctx, s.key, func(context.Context) error { return send() })
	}},
	"the fill is refused":   {lua.Fill, resicache.ErrUnavailable, resicache.ErrUnavailable, (*overwriteScene).refused},
	"the fill is late":      {lua.Fill, nil, nil, (*overwriteScene).late},
	"the fill is abandoned": {lua.Fill, resicache.ErrNotInvalidated, resicache.ErrNotInvalidated, (*overwriteScene).abandoned},
	"the fill loses its reply": {lua.Fill, resicache.ErrUnavailable, resicache.ErrUnavailable, func(s *overwriteScene, send func() error) error {
		return errors.Join(send(), refuseStep(nil, send))
	}},
	"the fill is overtaken": {lua.Fill, resicache.ErrFenced, resicache.ErrFenced, func(s *overwriteScene, send func() error) error {
		return errors.Join(s.guard.Invalidate(s.ctx, s.key), send())
	}},
	"the fill meets Close": {lua.Fill, nil, resicache.ErrClosed, func(s *overwriteScene, send func() error) error {
		async(s.writer.Close)
		return s.late(send)
	}},
	"the fill and all after it are refused": {lua.Fill, resicache.ErrNotInvalidated, resicache.ErrNotInvalidated, func(s *overwriteScene, send func() error) error {
		s.stepper.take.Store(new(func(_ string, send func() error) error { return s.refused(send) }))
		return s.refused(send)
	}},
	"the fill and the filter are refused": {lua.Fill, resicache.ErrNotInvalidated, resicache.ErrNotInvalidated, func(s *overwriteScene, send func() error) error {
		s.stepper.take.Store(new(func(step string, send func() error) error {
			if step == lua.BloomAdd.Name {
				return s.refused(send)
			}
			return send()
		}))
		return s.refused(send)
	}},
	"the filter refuses":          {lua.BloomAdd, resicache.ErrNotInvalidated, resicache.ErrNotInvalidated, (*overwriteScene).refused},
	"the announcement is refused": {lua.Announce, resicache.ErrNotInvalidated, resicache.ErrNotInvalidated, (*overwriteScene).refused},
}

// overwriteScene has a reader with a local copy of the key, and one with a filter that lacks it.
type overwriteScene struct {
	*world
	reader, guard *instance
	writer        *node
	stepper       *stepper
	key           string
	cancel        context.CancelFunc
}

func (w *world) overwriteScene() *overwriteScene {
	s := &overwriteScene{world: w, guard: w.guarded(options{NotFoundTTL: time.Hour})}
	ok(w, s.guard.RebuildBloom(w.ctx))
	s.reader = s.guard.cache(tiered)
	s.writer, s.stepper = w.steppedStore(storeOptions{})
	return s
}

func peeked(r result) string {
	switch {
	case errors.Is(r.err, resicache.ErrNotFound):
		return peekedAbsence
	case r.err != nil:
		return peekedMiss
	}
	return r.value
}

func (s *overwriteScene) run(call overwriteCall) (string, error) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.cancel = cancel
	c := s.writer.cache(call.options)
	if call.load == nil {
		return "", c.Set(ctx, s.key, "new")
	}
	return c.Refresh(ctx, s.key, call.load)
}

// agreed returns what Redis has, once it has checked that the copy and the filter go with it.
func (s *overwriteScene) agreed() string {
	s.Helper()
	inRedis, copied := peeked(s.guard.peek(s.key)), peeked(s.reader.peek(s.key))
	check(s, copied == inRedis, "%s: the tier has %s, and Redis %s", s.key, copied, inRedis)
	check(s, !strings.HasPrefix(s.entry(s.key), "1L"), "%s: the lease is left", s.key)
	return inRedis
}

func (s *overwriteScene) isInFilter() {
	s.Helper()
	s.evict(id(s.key))
	check(s, s.guard.fetch(s.ctx, s.key, failing).Status != resicache.Rejected, "%s: the filter lacks it", s.key)
}

func TestSetAndRefreshTellTiersAndFilterWhateverTheyStore(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.overwriteScene()
		for _, group := range []struct {
			calls map[string]overwriteCall
			over  []string
		}{{fillingCalls, []string{"old", ""}}, {unstoredCalls, []string{"old"}}} {
			for name, call := range group.calls {
				for _, old := range group.over {
					s.key = fmt.Sprintf("%s over %q", name, old)
					s.reader.holds(s.key, old)
					before := s.agreed()
					_, err := s.run(call)
					check(w, errors.Is(err, call.err), "%s: got %v", s.key, err)
					if call.leaves == "" {
						equal(w, s.agreed(), before)
						continue
					}
					equal(w, s.key+": "+s.agreed(), s.key+": "+call.leaves)
					s.isInFilter()
				}
			}
		}
	})
}

func TestSetAndRefreshSayWhatFailedAndLeaveNoTierBehind(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		s := w.overwriteScene()
		for name, call := range fillingCalls {
			for what, fault := range overwriteFaults {
				if call.err != nil && fault.step != lua.Fill {
					continue // an absence takes the other steps as a value does
				}
				s.key = name + ", where " + what
				s.reader.holds(s.key, "old")
				var struck atomic.Bool
				landed := make(chan struct{})
				s.stepper.take.Store(new(func(step string, send func() error) error {
					if step != fault.step.Name || struck.Swap(true) {
						return send()
					}
					defer close(landed)
					return fault.strike(s, send)
				}))
				value, err := s.run(call)
				want := fault.ofRefresh
				if call.load == nil {
					want = fault.ofSet
				}
				check(w, errors.Is(err, cmp.Or(want, call.err)), "%s: got %v", s.key, err)
				if loaded := fault.step != lua.Acquire; loaded && call.load != nil && call.err == nil {
					equal(w, value, "new")
				}

				receive(w, landed)
				synctest.Wait()
				s.stepper.take.Store(nil)
				if s.writer.Health().Closed {
					ok(w, s.writer.Close())
					s.writer, s.stepper = w.steppedStore(storeOptions{})
				}
				s.writer.cache(options{}).awaitRecovery()
				synctest.Sleep(behindAHang)
				if fault.step == lua.Acquire {
					check(w, peeked(s.guard.peek(s.key)) != call.leaves, "%s: it was stored with no grant", s.key)
					continue
				}
				left := s.agreed()
				check(w, want != nil || left == call.leaves, "%s: it left %s", s.key, left)
				check(w, left != "old" || !errors.Is(err, resicache.ErrNotInvalidated), "%s: the retry left the old value", s.key)
				s.isInFilter()
			}
		}
	})
}

func TestSetAndRefreshThatAreRefusedAtOnceSendNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{MaxValueBytes: 100, Tags: func(key string) []string { return []string{strings.TrimPrefix(key, "untaggable")} }})
		c.warm("k", "old")
		both := func(ctx context.Context, key string, want error) {
			_, err := c.Refresh(ctx, key, w.load)
			is(w, err, want)
			is(w, c.Set(ctx, key, "new"), want)
		}
		equal(w, c.keysSent(func() {
			both(cancelled(w.ctx), "k", context.Canceled)
			both(w.ctx, "untaggable", resicache.ErrInvalid)
			both(w.ctx, strings.Repeat("k", resicache.MaxKeyBytes+1), resicache.ErrTooLarge)
			// It is given up before it is encoded, so the error has no size.
			mentions(w, c.Set(w.ctx, "k", strings.Repeat("v", 1000)).Error(), "a value is over Options.MaxValueBytes")
			synctest.Wait()
		}), nil)
		c.hits("k", "old")
		equal(w, w.loads(), 1)
	})
}

func TestSetCopiesItsValueOnlyForHandlers(t *testing.T) {
	inBubble(t, func(w *world) {
		n, given := w.store(storeOptions{}), &shop{Tags: []string{"given"}}
		counting := countingJSON{customJSON{codec.JSON[*shop]()}, new(atomic.Int64)}
		ok(w, newCache(n, shopOptions{Codec: counting}).Set(w.ctx, "k", given))
		equal(w, counting.decoded.Load(), 0)

		var seen *shop
		ok(w, newCache(n, shopOptions{Handlers: []resicache.Handler[string, *shop]{{
			Order: 450,
			Handle: func(_ context.Context, r *resicache.Request[string, *shop]) resicache.Verdict {
				seen, _ = r.Value()
				return resicache.Continue
			},
		}}}).Set(w.ctx, "k", given))
		given.Tags[0] = "scribbled"
		equal(w, seen.Tags, []string{"given"})
	})
}

func TestValueIsRefreshingUntilItsBackoffIsOver(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Early: resicache.Early{Backoff: 10 * time.Millisecond}})
		c.warm("k", "v")
		_, err := c.Refresh(w.ctx, "k", failing)
		is(w, err, errOrigin)
		time.Sleep(9 * time.Millisecond)
		for _, want := range []bool{true, false} {
			found, err := c.Inspect(w.ctx, "k")
			ok(w, err)
			equal(w, found.Refreshing, want)
			time.Sleep(time.Millisecond)
		}
	})
}
