package resicache_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// failsEach fails the commands of this name at once, and sends none of them.
func (n *node) failsEach(name string) {
	n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		if commandName(cmds[0]) != name {
			return send()
		}
		for _, cmd := range cmds {
			cmd.SetErr(errSevered)
		}
		return errSevered
	})
}

// leaseObstacles each make a cache that gets no lease for these keys.
var leaseObstacles = map[string]func(w *world, o options, keys ...string) *instance{
	"a write of the key": func(w *world, o options, keys ...string) *instance {
		for _, key := range keys {
			w.plantMark(id(key))
		}
		return w.store(entriesOnly).cache(o)
	},
	"a write of its tag": func(w *world, o options, _ ...string) *instance {
		w.plantMark(tagID("t"))
		return w.store(entriesOnly).cache(withTags(o, "t"))
	},
	"lookups that fail": func(w *world, o options, _ ...string) *instance {
		n := w.store(entriesOnly)
		n.failsEach("lookup")
		return n.cache(o)
	},
	"acquires that fail": func(w *world, o options, _ ...string) *instance {
		n := w.store(entriesOnly)
		n.failsEach("acquire")
		return n.cache(o)
	},
}

// The origin changes all the time: a row is the time at which it was read.
func TestCallerWithoutALeaseGetsTheFirstLoadThatBeginsAfterIt(t *testing.T) {
	t.Parallel()
	const loadTime, callers, apart = 10 * time.Millisecond, 10, 3 * time.Millisecond
	for name, obstruct := range leaseObstacles {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := obstruct(w, options{MaxWait: loadTime / 2}, "a", "b", "c") // which is no limit on this wait
				for _, keys := range [][]string{{"a"}, {"a", "b", "c"}} {
					began, before := time.Now(), c.Stats().Loads
					clock := func(_ context.Context, keys []string) (map[string]string, error) {
						defer time.Sleep(loadTime)
						return sameRow(keys, time.Since(began).String()), nil
					}
					var reads []<-chan batchResult
					for range callers {
						reads = append(reads, c.beginMany(clock, keys...))
						time.Sleep(apart)
					}
					for i, read := range reads {
						nextLoad := (time.Duration(i)*apart + loadTime - 1).Truncate(loadTime)
						equal(w, receive(w, read), batchResult{found: sameRow(keys, nextLoad.String())})
					}
					equal(w, c.Stats().Loads-before, 4)
					equal(w, c.Stats().WaitTimeouts, 0)
					c.isIdle()
				}
			})
		})
	}
}

func sameRow(keys []string, row string) map[string]string {
	rows := map[string]string{}
	for _, key := range keys {
		rows[key] = row
	}
	return rows
}

type exitsKey struct{}

func exitIfAsked(ctx context.Context, _ *request) resicache.Verdict {
	if ctx.Value(exitsKey{}) != nil {
		runtime.Goexit()
	}
	return resicache.Continue
}

// The load that ends was queued itself, and the key is in each place of the batches.
func TestQueuedLoadBeginsAsSoonAsTheOneBeforeItEndsInAnyWay(t *testing.T) {
	const takes = 7 * time.Millisecond
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		keys, rows := w.putMany(3)
		for _, key := range keys {
			w.plantMark(id(key))
		}
		for _, ending := range []struct {
			name                  string
			end                   func(context.Context) error
			deadline, loadTimeout time.Duration
			handlerExits          bool
		}{
			{name: "it returns", end: returning(nil)},
			{name: "it fails", end: returning(errOrigin)},
			{name: "it panics", end: func(context.Context) error { panic("boom") }},
			{name: "it times out", end: hangUntilCancelled, loadTimeout: takes},
			{name: "its caller leaves", end: hangUntilCancelled, deadline: takes},
			{name: "its handler exits", end: returning(nil), handlerExits: true},
		} {
			o := handlers(handler(resicache.OrderLoad+1, exitIfAsked))
			o.LoadTimeout = ending.loadTimeout
			c := n.cache(o)
			for _, key := range keys {
				w.Log(ending.name, key)
				g := w.gate()
				c.beginMany(g.loadAll, keys...)
				receive(w, g.entered)

				ctx, cancel := withinIfSet(w.ctx, ending.deadline)
				if ending.handlerExits {
					ctx = context.WithValue(ctx, exitsKey{}, true)
				}
				ended := c.begin(ctx, key, func(ctx context.Context, _ string) (string, error) {
					time.Sleep(takes)
					return "v", ending.end(ctx)
				})
				synctest.Wait()
				g.open()
				synctest.Wait()
				equal(w, expect.Timed(func() {
					equal(w, c.many(keys...), rows)
					receive(w, ended)
				}), takes)
				cancel()
				c.isIdle()
			}
		}
	})
}

func TestQueuedLoadThatNobodyWaitsForEndsAtOnce(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{})
		w.plantMark(id("k"))
		running := c.begin(w.ctx, "k", taking(time.Hour))
		synctest.Wait()
		busy := sizeOf(fieldOf(c.Store, "pool.running"))

		ctx, leave := context.WithCancel(w.ctx)
		queued := c.begin(ctx, "k", w.load)
		synctest.Wait()
		leave()
		is(w, receive(w, queued).err, context.Canceled)
		synctest.Wait()
		equal(w, sizeOf(fieldOf(c.Store, "pool.running")), busy)
		equal(w, w.loads(), 0)

		queued = c.begin(w.ctx, "k", taking(time.Hour))
		synctest.Wait()
		equal(w, expect.Timed(func() { ok(w, c.Close()) }), 0)
		is(w, receive(w, running).err, resicache.ErrClosed)
		is(w, receive(w, queued).err, resicache.ErrClosed)
		c.isIdle()
	})
}

// Each write takes the lease away, so each read finds the key free.
func TestKeyThatIsWrittenDuringEveryLoadRunsFewLoadsAndNoneIsStale(t *testing.T) {
	inBubble(t, func(w *world) {
		const leaders, readers = 3, 7
		c, g := w.store(entriesOnly).cache(options{}), w.gate()
		var reads []<-chan result
		for version := range readers {
			c.changes("k", strconv.Itoa(version))
			reads = append(reads, c.begin(w.ctx, "k", g.load))
			synctest.Wait()
			equal(w, w.loads(), min(version, leaders)+1)
			check(w, w.isGranted("k") == (version < leaders), "read %d left %q", version, w.entry("k"))
		}
		g.open()
		for version, read := range reads {
			if version > leaders { // it was queued
				version = readers - 1
			}
			check(w, !receive(w, read).gives(w, strconv.Itoa(version)).Stored, "read %d was stored", version)
		}
		equal(w, w.loads(), leaders+2)
		equal(w, w.entry("k"), "")
		c.isIdle()
	})
}
