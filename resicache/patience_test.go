package resicache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// rowsAfter is a batch loader whose rows are their keys.
func rowsAfter(d time.Duration, failure error) batchLoader {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		select {
		case <-time.After(d):
			return keysAsRows(keys), failure
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func keysAsRows(keys []string) map[string]string {
	rows := map[string]string{}
	for _, key := range keys {
		rows[key] = key
	}
	return rows
}

// A follower joins one key each of two calls, once their flights are under way. Then those calls leave.
func TestFlightBelongsToItsFollowerAsMuchAsToItsFirstCaller(t *testing.T) {
	const (
		lease, maxWait    = 90 * time.Millisecond, 70 * time.Millisecond
		joins, leaves     = 2 * time.Millisecond, 10 * time.Millisecond
		blocked, loadTime = 45 * time.Millisecond, 95 * time.Millisecond
		pinTime           = time.Millisecond
	)
	scenes := []struct {
		name            string
		elsewhere, here batchLoader // that is in the way
		tags            []string    // that the loader names

		takes  time.Duration
		loads  uint64
		stored bool
	}{
		{name: "a slow load", takes: loadTime, loads: 2, stored: true},
		{name: "a load that names a tag", tags: []string{"t"}, takes: loadTime, loads: 2, stored: true},
		{name: "a load elsewhere", elsewhere: rowsAfter(blocked, nil), takes: blocked, stored: true},
		{name: "one that fails", elsewhere: rowsAfter(blocked, errOrigin), takes: blocked + loadTime, loads: 2, stored: true},
		{name: "one that outlasts the wait", elsewhere: rowsAfter(maxWait+loadTime/2, errOrigin), takes: maxWait + loadTime, loads: 1},
		{name: "a load that has its turn", here: rowsAfter(blocked, errOrigin), takes: blocked + loadTime, loads: 2},
	}
	keys, followed := []string{"a", "b", "c", "d"}, []string{"a", "c"}
	inBubble(t, func(w *world) {
		n := w.store(leasing(lease, 0))
		o := withTags(options{MaxWait: maxWait})
		c, other := n.cache(o), n.cache(o) // they share no flights
		c.fetch(w.ctx, "makes the tag", naming(w.load, "t"))
		n.tap.watch(func(cmd redis.Cmder) {
			if commandName(cmd) == "tag_pin" {
				time.Sleep(pinTime)
			}
		})
		for _, scene := range scenes {
			for _, deadline := range []time.Duration{leaves, 0} {
				w.Log(scene.name, "with the deadline", deadline)
				w.evictKeys(keys...)
				if scene.elsewhere != nil {
					other.beginMany(scene.elsewhere, keys...)
				}
				if scene.here != nil {
					for _, key := range keys {
						w.plantMark(id(key))
					}
					c.beginMany(scene.here, keys...)
				}
				synctest.Wait()

				load := func(ctx context.Context, keys []string) (map[string]string, error) {
					resicache.Tag(ctx, scene.tags...)
					return rowsAfter(loadTime, nil)(ctx, keys)
				}
				began, before := time.Now(), c.Stats().Loads
				ctx, cancel := withinIfSet(w.ctx, deadline)
				time.AfterFunc(leaves+time.Millisecond, cancel)
				c.beginManyIn(ctx, load, keys[:1]...)
				c.beginManyIn(ctx, load, keys[1:]...)
				time.Sleep(joins)

				equal(w, receive(w, c.beginMany(load, followed...)), batchResult{found: keysAsRows(followed)})
				between(w, time.Since(began), scene.takes, scene.takes+4*pinTime)
				equal(w, c.Stats().Loads-before, scene.loads)
				for _, key := range followed {
					equal(w, c.peek(key).err == nil, scene.stored)
				}
				c.isIdle()
			}
		}
	})
}

// beginParked returns a read that has looked its keys up, and that goes on when the gate opens.
func (c *instance) beginParked(deadline time.Duration, loadAll batchLoader, keys ...string) (*gate, <-chan batchResult) {
	parked := c.w.gate()
	ctx, cancel := withinIfSet(context.WithValue(c.w.ctx, parkedKey{}, parked), deadline)
	c.w.Cleanup(cancel)
	read := c.beginManyIn(ctx, loadAll, keys...)
	receive(c.w, parked.entered)
	return parked, read
}

// parkable lets a cache's tests use beginParked.
func parkable(o options) options {
	o.Handlers = append(o.Handlers, handler(resicache.OrderSingleFlight-1, park))
	return o
}

func TestHungAcquiresCostACallHalfOfAShortDeadlineInAll(t *testing.T) {
	const deadline, loadTime = 100 * time.Millisecond, 40 * time.Millisecond
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		for _, call := range []struct{ keys, ledByOthers int }{{1, 0}, {1, 1}, {2, 0}, {9, 0}, {9, 2}} {
			w.Logf("%+v", call)
			c, hung := n.cache(parkable(options{})), w.gate()
			keys, rows := w.putMany(call.keys)
			w.evictKeys(keys...)
			steps.take.Store(new(func(_ string, send func() error) error {
				hung.pass(w.ctx)
				return send()
			}))
			parked, read := c.beginParked(deadline, rowsAfter(loadTime, nil), keys...)
			for _, key := range keys[:call.ledByOthers] {
				c.begin(w.ctx, key, w.load)
			}
			synctest.Wait()
			parked.open()
			equal(w, expect.Timed(func() { equal(w, receive(w, read), batchResult{found: rows}) }), deadline/2+loadTime)
			equal(w, c.Stats().Bypassed, uint64(call.keys))

			hung.open()
			c.isIdle()
			for _, key := range keys {
				check(w, !w.isGranted(key), "%s is left with a lease", key)
			}
		}

		w.Log("one key is granted, and the other has a value whose tags hang")
		c, hung := n.cache(parkable(withTags(options{}, "t"))), w.gate()
		keys := []string{"filled", "granted"}
		first, leader := c.beginParked(deadline, rowsAfter(loadTime, nil), keys...)
		second, follower := c.beginParked(deadline, rowsAfter(loadTime, nil), keys...)
		n.cache(withTags(options{}, "t")).warm("filled", "v")
		n.wire.holdReply(tagID("t"), hung)
		first.open()
		receive(w, hung.entered)
		second.open()
		equal(w, expect.Timed(func() {
			equal(w, receive(w, leader), batchResult{found: keysAsRows(keys)})
			equal(w, receive(w, follower), batchResult{found: keysAsRows(keys)})
		}), deadline/2+loadTime)
		equal(w, c.Stats().Loads, 1)
		hung.open()
	})
}

func TestRedisThatHangsFromAnyScriptOnCostsABatchOneTimeout(t *testing.T) {
	const timeout = 20 * time.Millisecond
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.Timeout = timeout
		n, steps := w.steppedStore(so)
		c := n.cache(options{})
		keys, rows := w.putMany(4)
		for _, first := range []string{"acquire", "fill", "release"} {
			w.Log(first)
			w.evictKeys(keys...)
			hung := w.gate()
			steps.take.Store(new(func(step string, send func() error) error {
				if step == first || len(hung.entered) > 0 {
					hung.pass(w.ctx)
				}
				return send()
			}))
			read := c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
				if first == "release" {
					resicache.DoNotCache(ctx)
				}
				return w.loadAll(ctx, keys)
			}, keys...)
			equal(w, expect.Timed(func() { equal(w, receive(w, read), batchResult{found: rows}) }), timeout)
			hung.open()
			time.Sleep(timeout)
			c.isIdle()
		}
	})
}

// Whatever Redis says of another key, it has answered.
func TestShortDeadlineLeavesASlowLoadAloneOnceRedisHasAnswered(t *testing.T) {
	const deadline, loadTime = 100 * time.Millisecond, 75 * time.Millisecond
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		elsewhere := n.cache(options{})
		for _, other := range []struct {
			name                string
			before, afterLookup func()
		}{
			{name: "missing"},
			{name: "marked", before: func() { w.plantMark(id("other")) }},
			{name: "filled meanwhile", afterLookup: func() { elsewhere.warm("other", "other") }},
			{name: "leased meanwhile", afterLookup: func() { elsewhere.beginMany(rowsAfter(loadTime/2, nil), "other") }},
		} {
			for _, keys := range [][]string{{"other"}, {"other", "k"}, {"k", "other"}} {
				w.Log(other.name, keys)
				w.evictKeys(keys...)
				if other.before != nil {
					other.before()
				}
				c := n.cache(parkable(options{}))
				parked, read := c.beginParked(deadline, rowsAfter(loadTime, nil), keys...)
				if other.afterLookup != nil {
					other.afterLookup()
				}
				synctest.Wait()
				parked.open()
				equal(w, receive(w, read), batchResult{found: keysAsRows(keys)})
				between(w, c.Stats().Loads, 0, 1)
				equal(w, c.Stats().Bypassed, 0)
			}
		}
	})
}

// A loader stops waiting for someone else's load, since that may be waiting for it. Nobody else does.
func TestOnlyALoaderThatFollowsStopsWaitingForALoadOfItsProcess(t *testing.T) {
	inBubble(t, func(w *world) {
		const lease, maxWait, loadTime = 45 * time.Millisecond, 50 * time.Millisecond, 55 * time.Millisecond
		c := w.store(leasing(lease, 0)).cache(options{MaxWait: maxWait})
		outer := c.cache(options{Name: "outer"})
		for _, caller := range []struct {
			key               string
			isLoader, follows bool
			marked            bool
			takes             time.Duration
			loads             uint64
		}{
			{key: "follower", follows: true, takes: loadTime, loads: 1},
			{key: "leading loader", isLoader: true, takes: loadTime, loads: 1},
			{key: "following loader", isLoader: true, follows: true, takes: maxWait + loadTime, loads: 2},
			{key: "queued loader", isLoader: true, follows: true, marked: true, takes: maxWait + loadTime, loads: 2},
		} {
			before := c.Stats().Loads
			if caller.marked {
				w.plantMark(id(caller.key))
			}
			if caller.follows {
				c.begin(w.ctx, caller.key, taking(loadTime))
				synctest.Wait()
			}
			read := func(ctx context.Context, key string) (string, error) { return c.Get(ctx, key, taking(loadTime)) }
			equal(w, expect.Timed(func() {
				if caller.isLoader {
					outer.fetch(w.ctx, caller.key, read).gives(w, caller.key)
				} else {
					c.fetch(w.ctx, caller.key, taking(loadTime)).gives(w, caller.key)
				}
			}), caller.takes)
			equal(w, c.Stats().Loads-before, caller.loads)
			equal(w, c.peek(caller.key).err == nil, !caller.marked)
		}
	})
}

// A caller that has to leave while Redis is told of the load keeps what the load gave.
func TestCallerThatLeavesAfterTheLoadKeepsItsAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		c := n.cache(early(resicache.EarlySync, time.Hour))
		c.warm("due", "old")
		w.makeDue("due")
		due := w.entry("due")
		for _, last := range []struct {
			name, step string
			loading    func(ctx context.Context, key string)
			lost       bool
		}{
			{name: "stored", step: "fill", loading: func(context.Context, string) {}},
			{name: "never sent", step: "fill", loading: func(context.Context, string) {}, lost: true},
			{name: "kept out", step: "release", loading: func(ctx context.Context, _ string) { resicache.DoNotCache(ctx) }},
			{name: "fenced", step: "release", loading: func(_ context.Context, key string) { w.redis.Del(w.ctx, id(key)) }},
		} {
			w.plant("due", due)
			w.evictKeys("missing")
			for _, key := range []string{"due", "missing"} {
				w.Log(last.name, key)
				ctx, leave := context.WithCancel(w.ctx)
				steps.take.Store(new(func(step string, send func() error) error {
					if step != last.step {
						return send()
					}
					leave()
					time.Sleep(time.Millisecond)
					if last.lost {
						return errSevered
					}
					return send()
				}))
				load := func(ctx context.Context, key string) (string, error) {
					last.loading(ctx, key)
					return "new", nil
				}
				equal(w, expect.Timed(func() {
					check(w, !c.fetch(ctx, key, load).gives(w, "new").Stored, "it cannot know that yet")
				}), 0)
				leave()
				time.Sleep(2 * time.Millisecond)
				check(w, !w.isGranted(key), "it is left with a grant")
				c.isIdle()
			}
		}
	})
}
