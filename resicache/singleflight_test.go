package resicache_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestStampedeOfFourInstancesRunsOneLoad(t *testing.T) {
	onTopologies(t, func(w *world) {
		w.put("k", "v")
		g := w.gate()
		var callers []<-chan result
		var joins []*joining
		for range 4 {
			c := w.cache(joinable(options{}))
			for range 64 {
				j := newJoining(w.ctx)
				callers, joins = append(callers, c.begin(j, "k", g.load)), append(joins, j)
			}
		}
		for _, j := range joins {
			receive(w, j.joined)
		}
		g.open()
		roles := map[resicache.Role]int{}
		for _, caller := range callers {
			roles[receive(w, caller).gives(w, "v").Role]++
		}
		equal(w, w.loads(), 1)
		equal(w, roles, map[resicache.Role]int{resicache.Leader: 1, resicache.Follower: 255})
	})
}

func TestLeaderCancelsAndOthersGetTheValue(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(joinable(options{}))
		w.put("k", "v")
		g := w.gate()
		ctx, cancel := context.WithCancel(w.ctx)
		leader := c.begin(ctx, "k", g.load)
		loading := receive(w, g.entered)
		follower := c.join(w.ctx, "k", failing)

		cancel()
		r := receive(w, leader)
		is(w, r.err, context.Canceled)
		equal(w, r.Status, resicache.LoadFailed)
		ok(w, loading.Err())
		g.open()
		equal(w, receive(w, follower).gives(w, "v"), outcome{Status: resicache.Loaded, Role: resicache.Follower, Miss: resicache.MissLeased, Stored: true})
	})
}

func TestLastCallerLeavingCancelsTheLoadAndFreesTheKey(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "abandoned")
		g := w.gate()
		ctx, cancel := context.WithCancel(w.ctx)
		leader := c.begin(ctx, "k", g.load)
		loading := receive(w, g.entered)
		cancel()
		is(w, receive(w, leader).err, context.Canceled)
		receive(w, loading.Done())
		c.warm("k", "v")
	})
}

func TestWaiterKeepsItsDeadline(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		w.put("k", "v")
		g, leader := a.lead("k")
		for _, c := range []*instance{a, b} {
			ctx, cancel := context.WithTimeout(w.ctx, 3*time.Second)
			equal(w, expect.Timed(func() { is(w, c.fetch(ctx, "k", failing).err, context.DeadlineExceeded) }), 3*time.Second)
			cancel()
		}
		g.open()
		check(w, receive(w, leader).gives(w, "v").Stored, "the load did not go on")
	})
}

func TestLoaderFailureReachesEveryWaiterAndFreesTheKey(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(joinable(options{}))
		for key, end := range map[string]func(){"error": func() {}, "panic": func() { panic("boom") }, "goexit": runtime.Goexit} {
			g := w.gate()
			leader := c.begin(w.ctx, key, g.then(func(context.Context, string) (string, error) {
				end()
				return "", errOrigin
			}))
			receive(w, g.entered)
			waiters := []<-chan result{leader, c.join(w.ctx, key, w.load), c.join(w.ctx, key, w.load)}
			g.open()
			for _, waiter := range waiters {
				r := receive(w, waiter)
				equal(w, r.Status, resicache.LoadFailed)
				if key == "error" {
					is(w, r.err, errOrigin)
					continue
				}
				panicked, found := errors.AsType[*resicache.PanicError](r.err)
				check(w, found && strings.Contains(r.err.Error(), "singleflight_test.go"), "no stack in %v", r.err)
				equal(w, panicked.Value == "boom", key == "panic")
			}
			equal(w, w.entry(key), "")
			c.warm(key, "v")
		}
	})
}

func TestWaiterIsWokenNotPolled(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		for key, end := range map[string]func(*gate){
			"filled":      (*gate).open,
			"invalidated": func(*gate) { ok(w, a.Invalidate(w.ctx, "invalidated")) },
		} {
			w.put(key, "v")
			g, _ := a.lead(key)
			// Caches of one name share no flights, but do share their store's wake-ups.
			ctx, leave := context.WithCancel(w.ctx)
			first := b.begin(w.ctx, key, w.load)
			b.cache(options{}).begin(ctx, key, w.load)
			synctest.Wait()
			last := b.cache(options{}).begin(w.ctx, key, w.load)
			time.Sleep(time.Second + 7*time.Millisecond) // between two polls
			leave()
			synctest.Wait()
			equal(w, expect.Timed(func() {
				end(g)
				receive(w, first).gives(w, "v")
				receive(w, last).gives(w, "v")
			}), 0)
		}
	})
}

func TestWaiterPollsWhenItsWakeUpIsLost(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		b.fault(proxy.Rule{Fault: proxy.BlackholePubSub})
		w.put("k", "v")
		g, _ := a.lead("k")
		waiter := b.begin(w.ctx, "k", failing)
		w.awaitWaiter("k")
		g.open()
		receive(w, waiter).gives(w, "v")
	})
}

func TestWaiterPollsFasterWhileNothingCanWakeIt(t *testing.T) {
	inBubble(t, func(w *world) {
		deaf := w.store(storeOptions{}, func(o *redis.UniversalOptions) {
			dial := o.Dialer
			o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
				if bytes.Contains(debug.Stack(), []byte("(*PubSub)")) {
					return nil, errSevered
				}
				return dial(ctx, network, address)
			}
		}).cache(options{})
		w.put("k", "v")
		g, _ := w.cache(options{}).lead("k")
		time.AfterFunc(30*time.Millisecond, g.open)
		equal(w, expect.Timed(func() { deaf.hits("k", "v") }), 40*time.Millisecond)
	})
}

// The slow caller is held between its lookup and its choice of a flight.
func TestSlowCallerSharesALoadThatBeganAfterItsLookup(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(handlers(handler(resicache.OrderSingleFlight-1, park)))
		beginSlowly := func(key string) (*gate, <-chan result) {
			parked := w.gate()
			done := c.begin(context.WithValue(w.ctx, parkedKey{}, parked), key, failing)
			receive(w, parked.entered)
			return parked, done
		}
		sharesLoad := func(parked, loading *gate, slow <-chan result) {
			receive(w, loading.entered)
			parked.open()
			synctest.Wait()
			loading.open()
			got := receive(w, slow).gives(w, "v")
			equal(w, [2]any{got.Status, got.Role}, [2]any{resicache.Loaded, resicache.Follower})
		}

		// The other flight had begun, and did not have its lease yet.
		w.put("leased", "v")
		asking, loading := w.gate(), w.gate()
		c.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
			if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return commandName(cmd) == "acquire" }) {
				asking.pass(w.ctx)
			}
			return send()
		})
		c.begin(w.ctx, "leased", loading.load)
		receive(w, asking.entered)
		parked, slow := beginSlowly("leased")
		asking.open()
		sharesLoad(parked, loading, slow)

		// The other flight has no lease, and was waiting for its turn.
		w.put("marked", "v")
		w.plantMark(id("marked"))
		first, _ := c.lead("marked")
		loading = w.gate()
		c.begin(w.ctx, "marked", loading.load)
		synctest.Wait()
		parked, slow = beginSlowly("marked")
		first.open()
		sharesLoad(parked, loading, slow)
	})
}

func TestRemoteWaiterTakesOverFromAFailedLeader(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		w.put("k", "v")
		g := w.gate()
		leader := a.begin(w.ctx, "k", g.then(failing))
		receive(w, g.entered)
		waiter := b.begin(w.ctx, "k", w.load)
		w.awaitWaiter("k")
		g.open()
		is(w, receive(w, leader).err, errOrigin)
		equal(w, receive(w, waiter).gives(w, "v"), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissLeased, Stored: true})
	})
}

func TestCrashedLeaderCostsOneLease(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		w.put("k", "v")
		a.lead("k")
		a.wire.set(severed)
		between(w, expect.Timed(func() { check(w, b.loads("k", "v").Stored, "not stored") }), 2*time.Second, 2300*time.Millisecond)
	})
}

func TestTenSecondLoaderRunsOnceAndFills(t *testing.T) {
	inBubble(t, func(w *world) {
		w.put("k", "v")
		slow := func(ctx context.Context, key string) (string, error) {
			defer time.Sleep(10 * time.Second)
			return w.load(ctx, key)
		}
		instances := []*instance{w.cache(options{}), w.cache(options{})}
		var callers []<-chan result
		for i := range 9 {
			callers = append(callers, instances[i%2].begin(w.ctx, "k", slow))
			time.Sleep(time.Second)
		}
		for _, caller := range callers {
			receive(w, caller).gives(w, "v")
		}
		instances[1].hits("k", "v")
		equal(w, w.loads(), 1)
	})
}

func TestHungLoaderLosesItsLeaseAndItsResult(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{LoadTimeout: 5 * time.Second})
		w.put("k", "late")
		g, leader := c.lead("k")
		equal(w, expect.Timed(func() { is(w, receive(w, leader).err, resicache.ErrLoadTimeout) }), 5*time.Second)
		equal(w, w.entry("k"), "")
		g.open()
		time.Sleep(5 * time.Second)
		equal(w, w.entry("k"), "")
		c.warm("k", "v")
	})
}

func TestHungHandlerKeepsItsLeaseNoLongerThanALoad(t *testing.T) {
	inBubble(t, func(w *world) {
		n, g := w.store(storeOptions{LeaseTTL: 300 * time.Millisecond}), w.gate()
		defer g.open()
		for _, order := range []int{260, 450} {
			o := handlers(handler(order, func(ctx context.Context, _ *request) resicache.Verdict {
				g.pass(ctx)
				return resicache.Continue
			}))
			o.LoadTimeout = 500 * time.Millisecond
			key := strconv.Itoa(order)
			w.put(key, "v")
			n.cache(o).begin(w.ctx, key, w.load)
			time.Sleep(o.LoadTimeout)
			check(w, w.isGranted(key), "the lease was not renewed")
			time.Sleep(300 * time.Millisecond)
			equal(w, w.entry(key), "")
		}
	})
}

func TestWaitRunsOutAndLoadsWithoutFilling(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{MaxWait: 3 * time.Second})
		w.put("k", "v")
		g, leader := a.lead("k")
		equal(w, expect.Timed(func() { check(w, !b.loads("k", "v").Stored, "it stored without a lease") }), 3*time.Second)
		equal(w, b.Stats().WaitTimeouts, 1)
		g.open()
		check(w, receive(w, leader).Stored, "the leader lost its lease")
	})
}

func TestCancelledAcquireLandsLateAndIsReleased(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		held, released := a.onScript(lua.Acquire, proxy.Latency), a.onScript(lua.Release, proxy.Latency)
		ctx, cancel := context.WithCancel(w.ctx)
		caller := a.begin(ctx, "k", w.load)
		receive(w, held.FirstFired())
		cancel()
		is(w, receive(w, caller).err, context.Canceled)
		held.Remove()
		receive(w, released.FirstFired())
		released.Remove()
		b.warm("k", "v") // long before that lease would have run out
		equal(w, w.loads(), 1)
	})
}

func TestProcessOnlyNeverWaitsForAnotherInstance(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(joinable(options{ProcessOnly: true}))
		w.put("k", "v")
		a.lead("k")
		g, first := b.lead("k")
		second := b.join(w.ctx, "k", failing)
		g.open()
		check(w, !receive(w, first).gives(w, "v").Stored, "it stored without a lease")
		equal(w, receive(w, second).gives(w, "v").Role, resicache.Follower)
		b.warm("other", "v")
	})
}

func TestLoadsWithoutALeaseTakeTurns(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.writing("k", "v1")
		g, first := c.lead("k")
		w.put("k", "v2")
		var later []<-chan result
		for range 20 {
			later = append(later, c.begin(w.ctx, "k", w.load))
			synctest.Wait()
		}
		equal(w, w.loads(), 1)
		g.open()
		receive(w, first).gives(w, "v1")
		for _, caller := range later {
			equal(w, receive(w, caller).gives(w, "v2").Miss, resicache.MissMarked)
		}
		equal(w, w.loads(), 2)
	})
}
