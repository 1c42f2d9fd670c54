package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var earlyModes = map[string]resicache.EarlyMode{"sync": resicache.EarlySync, "async": resicache.EarlyAsync, "logical": resicache.EarlyLogical}

// reloadEnding is a way for the reload of the value "old" to end.
type reloadEnding struct {
	name    string
	load    loader // by default it gives "new"
	refused string // the name of a script

	gives   string  // to a caller that reloads; none for an absence
	outcome outcome // of that caller, but for Due and Role
	cached  string  // afterwards: "absent", or none for a miss
	fails   bool
}

var oversizeRow = strings.Repeat("v", 101)

var reloadEndings = []reloadEnding{
	{name: "stored", gives: "new", cached: "new", outcome: outcome{Status: resicache.Loaded, Stored: true}},
	{
		name: "deleted", cached: "absent", outcome: outcome{Status: resicache.Loaded, Stored: true},
		load: func(context.Context, string) (string, error) { return "", resicache.ErrNotFound },
	},
	{name: "failed", load: failing, gives: "old", cached: "old", fails: true, outcome: outcome{Status: resicache.Hit, Err: errOrigin}},
	{name: "too slow", load: taking(time.Hour), gives: "old", cached: "old", fails: true, outcome: outcome{Status: resicache.Hit, Err: resicache.ErrLoadTimeout}},
	{name: "no grant", refused: lua.Acquire.Name, gives: "old", cached: "old", outcome: outcome{Status: resicache.Hit, Bypassed: true, Err: resicache.ErrUnavailable}},
	{name: "no pin", refused: lua.TagPin.Name, gives: "new", outcome: outcome{Status: resicache.WriteBackFailed, Err: resicache.ErrUnavailable}},
	{name: "no fill", refused: lua.Fill.Name, gives: "new", outcome: outcome{Status: resicache.WriteBackFailed, Err: resicache.ErrUnavailable}},
	{name: "oversize", load: giving[string](oversizeRow), gives: oversizeRow, outcome: outcome{Status: resicache.WriteBackFailed, Err: resicache.ErrTooLarge}},
	{name: "overtaken", gives: "new", outcome: outcome{Status: resicache.Loaded, Fenced: true}},
	{name: "skipped", gives: "new", outcome: outcome{Status: resicache.Loaded}},
	{name: "replaced since the hit", gives: "old", cached: "newer", outcome: outcome{Status: resicache.Hit}},
}

// reloadLog notes how each background reload has ended.
type reloadLog struct {
	resicache.NopObserver
	ends chan error
}

func (l reloadLog) ChainEnd(_ context.Context, chain resicache.Chain, _ []outcome, err error) {
	if chain.Op == resicache.OpReload {
		l.ends <- err
	}
}

// reloadingCache brings about the endings that need a handler. Each key is the name of its ending.
func (w *world) reloadingCache(mode resicache.EarlyMode, log reloadLog) (c, other *instance) {
	o := withTags(early(mode, time.Hour), "t")
	o.NotFoundTTL, o.MaxValueBytes, o.LoadTimeout = time.Hour, len(oversizeRow)-1, 10*time.Millisecond
	other = w.store(storeOptions{NoLocalTiers: true}).cache(o)
	o.Handlers = append(o.Handlers,
		handler(resicache.OrderEarlyExpiration-1, func(_ context.Context, r *request) resicache.Verdict {
			if r.Key() == "replaced since the hit" {
				ok(w, other.Set(w.ctx, r.Key(), "newer"))
			}
			return resicache.Continue
		}),
		handler(resicache.OrderLoad+1, func(_ context.Context, r *request) resicache.Verdict {
			switch r.Key() {
			case "overtaken":
				w.evict(id(r.Key()))
			case "skipped":
				return resicache.Skip
			}
			return resicache.Continue
		}))
	return w.store(storeOptions{NoLocalTiers: true, Observers: []resicache.Observer{log}}).cache(o), other
}

func TestNoEndOfAReloadCostsItsCallerAnAnswer(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sync", "logical"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				log := reloadLog{ends: make(chan error, len(reloadEndings))}
				c, other := w.reloadingCache(earlyModes[name], log)
				for _, e := range reloadEndings {
					ok(w, other.Set(w.ctx, e.name, "old"))
					w.makeDue(e.name)
					c.turnsDown(e.refused)
					before := c.Stats()
					if name == "sync" {
						e.checkInline(w, c.fetch(w.ctx, e.name, e.loader()))
					} else {
						equal(w, c.fetch(w.ctx, e.name, e.loader()).gives(w, "old"), outcome{Status: resicache.Hit, Due: true})
						e.checkReported(w, receive(w, log.ends))
					}
					c.isIdle()
					e.checkLeft(other, before, c.Stats())
				}
			})
		})
	}
}

func (e reloadEnding) loader() loader {
	if e.load == nil {
		return giving[string]("new")
	}
	return e.load
}

func (e reloadEnding) checkInline(t checker, r result) {
	got, want := r.gives(t, e.gives), e.outcome
	is(t, got.Err, want.Err)
	want.Err, want.Due = got.Err, true
	if e.gives != "old" || e.fails {
		want.Role = resicache.Leader
	}
	check(t, got == want, "%s: got %+v, want %+v", e.name, got, want)
}

func (e reloadEnding) checkReported(t checker, err error) {
	if e.fails {
		is(t, err, e.outcome.Err)
	} else {
		ok(t, err)
	}
}

func (e reloadEnding) checkLeft(c *instance, before, after resicache.Stats) {
	left := c.peek(e.name)
	if left.Status == resicache.Hit && left.err != nil {
		left.value = "absent"
	}
	check(c.w, left.value == e.cached, "%s left %+v", e.name, left)
	check(c.w, !c.w.isGranted(e.name) || e.fails, "%s left a grant", e.name)
	equal(c.w, after.Reloads-before.Reloads == 1, e.gives != "old")
	equal(c.w, after.ReloadsFailed-before.ReloadsFailed == 1, e.fails)
}

// In the batch, each state follows each: due, missing, fresh and without a row.
func TestDueHitsDisturbNoOtherKeyOfTheirBatch(t *testing.T) {
	t.Parallel()
	for name, mode := range earlyModes {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{NoLocalTiers: true}).cache(early(mode, time.Hour))
				var keys, cached []string
				for i, state := range "ddmdfdwmmfmwffwwd" {
					key := fmt.Sprint(string(state), i)
					keys = append(keys, key)
					if state == 'd' || state == 'f' {
						cached = append(cached, key)
					}
				}
				ok(w, receive(w, c.beginMany(oldRows, cached...)).err)
				given, left := map[string]string{}, map[string]string{}
				for _, key := range keys {
					if key[0] == 'w' {
						continue
					}
					w.put(key, "new "+key)
					given[key], left[key] = "old "+key, "old "+key
					if key[0] == 'd' {
						w.makeDue(key)
					}
					if key[0] == 'm' || key[0] == 'd' && mode != resicache.EarlyAsync {
						left[key] = "new " + key
					}
					if key[0] == 'm' || mode == resicache.EarlySync {
						given[key] = left[key]
					}
				}
				equal(w, c.many(keys...), given)
				c.isIdle()
				for _, key := range keys {
					equal(w, c.peek(key).value, left[key])
				}
			})
		})
	}
}

// Every option of Early is set, and the tier has a copy of each value.
func TestEachModeGoesByItsOwnOptionsAtEachAge(t *testing.T) {
	const ms = time.Millisecond
	const ttl, due, grace, staleFor = 100 * ms, 60 * ms, 10 * ms, 30 * ms
	ages := []time.Duration{due - ms, due, ttl - grace - ms, ttl - grace, ttl - ms, ttl, ttl + staleFor - ms, ttl + staleFor}
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		for mode := range resicache.EarlyLogical + 1 {
			o := early(mode, ttl)
			o.Early.Threshold, o.Early.Grace, o.Early.StaleFor = 0.4, grace, staleFor
			peeker := n.cache(o)
			o.LocalEntries = 100
			c := n.cache(o)
			c.awaitTierLease()
			keys, _ := w.putMany(len(ages))
			c.many(keys...)
			c.many(keys...)
			filled := time.Now()
			for i, age := range ages {
				time.Sleep(age - time.Since(filled))
				stale := mode == resicache.EarlyLogical && age >= ttl
				if age >= ttl+staleFor || age >= ttl && !stale {
					is(w, c.fetch(w.ctx, keys[i], failing).err, errOrigin)
					continue
				}
				equal(w, peeker.peek(keys[i]).gives(w, keys[i]), outcome{Status: resicache.Hit, Stale: stale})
				got := c.fetch(w.ctx, keys[i], failing).gives(w, keys[i])
				copied := mode == resicache.EarlyOff || age < due
				inGrace := mode == resicache.EarlyAsync && age >= ttl-grace
				want := []bool{copied, !copied && !inGrace, stale}
				check(w, slices.Equal([]bool{got.Local, got.Due, got.Stale}, want), "mode %d at %v: got %+v, want Local, Due and Stale %v", mode, age, got, want)
				synctest.Wait()
				if got.Due && mode == resicache.EarlyAsync {
					equal(w, w.ttl(keys[i]), grace)
				}
			}
		}
	})
}

func TestBackgroundReloadHasItsCallersValuesAndNothingElseOfItsCall(t *testing.T) {
	inBubble(t, func(w *world) {
		type ofTheCaller struct{}
		c := w.store(storeOptions{Workers: 1, NoLocalTiers: true}).cache(early(resicache.EarlyLogical, time.Hour))
		keys, rows := w.putMany(3)
		ok(w, receive(w, c.beginMany(oldRows, keys...)).err)
		g := w.gate()
		for _, key := range keys { // the later tasks wait for the worker, while their calls' memory is used again
			w.makeDue(key)
			ctx, cancel := context.WithTimeout(context.WithValue(w.ctx, ofTheCaller{}, key), time.Millisecond)
			asked := []string{key}
			_, err := c.GetMany(ctx, asked, g.loadAll)
			ok(w, err)
			cancel()
			clear(asked)
		}
		time.Sleep(2 * time.Millisecond)
		g.open()
		c.isIdle()
		for _, key := range keys {
			equal(w, receive(w, g.entered).Value(ofTheCaller{}), any(key))
		}
		equal(w, slices.Concat(w.batches...), keys)
		equal(w, c.many(keys...), rows)
	})
}
