package link

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/overlap"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// overtake runs a step while the others wait for a mutex. One that looks before it locks has looked by then.
func overtake(mu *sync.Mutex, step func(), others ...func()) {
	var running sync.WaitGroup
	mu.Lock()
	for _, other := range others {
		running.Go(other)
	}
	overlap.Yield(1000) // a bubble cannot wait for a goroutine that waits for a mutex
	step()
	mu.Unlock()
	running.Wait()
}

func TestNothingIsAddedByACallThatCloseOvertakes(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		bt := &c.shard(addrB).scripts
		overtake(&bt.mu, func() { bt.retired = true }, func() {
			expect.Is(c, "a call", bt.add(c.Context(), wire.Invalidate.OfEntry("a"), false).err, errRetired)
		})

		node, _ := c.link.primaryOf(keyOfA)
		overtake(&c.link.closing, c.link.stop, func() {
			_, err := c.link.shardOf(node)
			expect.Is(c, "a primary", err, errRetired)
		}, func() {
			c.link.goUnlessClosed(func() { c.Error("a goroutine was started") })
		})
	})
}

func TestCallersWhoMeetAPrimaryAtOnceShareItsShard(t *testing.T) {
	onCluster(t, func(c *cluster) {
		node, _ := c.link.primaryOf(keyOfA)
		var first, second *shard
		overtake(&c.link.closing, func() {}, func() { first, _ = c.link.shardOf(node) }, func() { second, _ = c.link.shardOf(node) })
		known := c.shard(addrA)
		expect.Same(c, "each has the shard that Close will retire", []bool{first == known, second == known}, []bool{true, true})
	})
}

// A primary that was added between the two steps would keep its senders.
func TestCloseRefusesNewPrimariesBeforeItRetiresTheKnownOnes(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.only.failures.Store(breakerFailures)
		f.link.Breaker = func(error) { f.note("stopped", f.link.ctx.Err() != nil) }
		expect.Is(f, "Close", f.link.Close(), nil)
		f.told("stopped: true")
	})
}

func TestTheStoreIsToldBeforeTheCallerGetsTheReplyThatBringsTheNews(t *testing.T) {
	nearlyOpen := func(f *fixture) { f.link.only.failures.Store(breakerFailures - 1) }
	for name, news := range map[string]func(*fixture){
		"a new primary": func(f *fixture) { f.server.SetInfo(secondPrimary) },
		"a demotion":    func(f *fixture) { f.server.SetInfo("role:slave master_replid:primary1") },
		"a denial":      func(f *fixture) { f.server.SetFault(failing("get", notYours)) },
		"a third failure": func(f *fixture) {
			nearlyOpen(f)
			f.server.SetFault(failing("get", errReset))
		},
		"a third timeout": func(f *fixture) {
			nearlyOpen(f)
			f.server.SetFault(hang)
		},
	} {
		onPrimary(t, func(f *fixture) {
			f.probe()
			slowly := func() {
				time.Sleep(ms)
				f.note("the store has reacted", true)
			}
			f.link.Failover = func(bool) { slowly() }
			f.link.Caching = func(error) { slowly() }
			f.link.Breaker = func(error) { slowly() }
			news(f)
			f.lookUp("k")
			f.note("the caller has the reply to "+name, true)
			f.told("the store has reacted: true", "the caller has the reply to "+name+": true")
		})
	}
}

// What the store fetches after it has dropped its copies must not go by the old view.
func TestTheOldViewIsOutOfUseWhenTheStoreHearsOfAFailover(t *testing.T) {
	for _, info := range []string{secondPrimary, "role:slave master_replid:primary1"} {
		onPrimary(t, func(f *fixture) {
			s, old := f.link.only, f.probe()
			f.link.Failover = func(bool) { f.note("out of use", s.view.Load() != old || s.outdated.Load()) }
			f.server.SetInfo(info)
			f.lookUp("k")
			f.told("out of use: true")
		})
	}
}

// A call that undoes this one could otherwise overtake it.
func TestABatchThatTimesOutIsStoppedBeforeItsCallersAreTold(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		bt.sending = bt.aged(2, testTimeout)
		for _, b := range bt.sending {
			b.cancel = func() { f.note("finished", b.finished.Load()) }
		}
		bt.onTimer()
		f.told("finished: false", "finished: false")
	})
}

func TestWhoeverSeesABatchFinishedSeesItsResult(t *testing.T) {
	for _, err := range []error{nil, errReset} {
		b := &batch{done: make(chan struct{})}
		want, replies := Reply{Err: err, Sent: true}, []Reply(nil)
		if err == nil {
			want = Reply{Text: "text"}
			replies = []Reply{want}
		}
		go b.finish(replies, err)
		for !b.finished.Load() { // the race detector sees any write that comes after this
			runtime.Gosched()
		}
		expect.Same(t, "the reply", queuedCall{batch: b}.wait(t.Context()), want)
	}
}

func TestABatchGoesOnWithoutItsFirstCallerAtEveryStep(t *testing.T) {
	expect.Long(t)
	const lookups = fewLookups + 1
	for _, oversize := range []bool{false, true} {
		for at, left := 1, 0; left <= 0; at++ {
			onPrimary(t, func(f *fixture) {
				f.probe()
				f.server.SetInfo(secondPrimary)
				ctx, leave := context.WithTimeout(f.Context(), time.Hour)
				defer leave()
				var mu sync.Mutex
				left = at
				f.server.SetFault(func(sender context.Context, cmd redis.Cmder) error {
					mu.Lock()
					if cmd.Name() == "eval" || keysOf(cmd) != nil { // a probe or a lookup begins
						left--
					}
					if left == 0 {
						leave()
					}
					mu.Unlock()
					if _, inherited := sender.Deadline(); inherited {
						return context.DeadlineExceeded
					}
					if oversize && len(keysOf(cmd)) == lookups {
						return hang(sender, cmd)
					}
					return sender.Err()
				})
				var queued []queuedCall
				for i := range lookups {
					_ = f.server.Set(fmt.Sprint(i), fmt.Sprint(i))
					queued = append(queued, f.link.submit(ctx, wire.Lookup(fmt.Sprint(i), 0), true, nil))
				}
				dispatch(queued)
				for i, call := range queued {
					reply := call.wait(f.Context())
					expect.Same(f, fmt.Sprintf("oversize: %t, left at %d", oversize, at), []any{reply.Text, reply.Err}, []any{fmt.Sprint(i), nil})
				}
			})
		}
	}
}

func TestCloseSeesAQueuedCallThroughEveryRoundTripThatItNeeds(t *testing.T) {
	for _, failsOver := range []bool{false, true} {
		onPrimary(t, func(f *fixture) {
			if failsOver { // or else the first probe is still to come
				f.probe()
				f.server.SetInfo(secondPrimary)
			}
			f.server.SetFault(func(ctx context.Context, _ redis.Cmder) error {
				Sleep(ctx, ms)
				return ctx.Err()
			})
			queued := f.link.submit(f.Context(), echo(echoRead, "k"), false, nil)
			expect.Is(f, "Close", f.link.Close(), nil)
			expect.Same(f, "it is over, and its reply", []any{queued.batch.finished.Load(), queued.wait(f.Context()).Text}, []any{true, echoed("k")})
		})
	}
}
