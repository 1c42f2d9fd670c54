package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// journey is what became of a call that filled a batch.
type journey struct {
	key     string
	timeout time.Duration
	latency time.Duration
	deaf    bool // the client does not stop when its context ends

	sends                       int
	queued, sent, stopped, over time.Duration
	reply                       Reply
}

func (j *journey) timedOut() bool { return j.sends > 0 && j.latency > j.timeout }

// traffic is the journeys through one batcher, in the order in which they began.
type traffic []*journey

// sendTraffic has calls come in bursts to a server that is quick, slow or too late, and waits until all is quiet.
func sendTraffic(bt *batcher, script *lua.Script, random *rand.Rand) traffic {
	upTo := func(limits ...time.Duration) time.Duration {
		return 1 + time.Duration(random.Int64N(int64(limits[random.IntN(len(limits))])))
	}
	l, timeout := bt.link, bt.link.Timeout
	var all traffic
	byKey := map[string]*journey{}
	overloaded := random.IntN(3) == 0 // slow, but in time
	for i := range 60 {
		latency := upTo(longRoundTrip, timeout/4, timeout, timeout, 3*timeout)
		if overloaded {
			latency = timeout - upTo(timeout/2)
		}
		j := &journey{key: fmt.Sprint(i), timeout: timeout, latency: latency, deaf: random.IntN(2) == 0}
		all = append(all, j)
		byKey[j.key] = j
	}
	standIn(bt.shard, uncheckedView(bt.shard), func(ctx context.Context, cmds []redis.Cmder) {
		j := byKey[keysOf(cmds[0])[0]]
		j.sends++
		j.sent = l.Now()
		if j.deaf {
			time.Sleep(j.latency)
		} else if !Sleep(ctx, j.latency) {
			failPipeline(cmds, ctx.Err())
		}
		j.stopped = l.Now()
	})

	var callers sync.WaitGroup
	pause := upTo(timeout/50, timeout/2, timeout)
	if overloaded {
		pause = timeout / 50
	}
	for _, j := range all {
		call := echo(script, j.key)
		call.Weight = batchWeight
		j.queued = l.Now()
		queued := bt.add(background, call, false)
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(background, 4*timeout)
			defer cancel()
			j.reply = queued.wait(ctx)
			j.over = l.Now()
		})
		time.Sleep(upTo(overlapAfter, pause))
	}
	callers.Wait()
	time.Sleep(4 * timeout)
	synctest.Wait()
	return all
}

func (all traffic) underWay(at time.Duration) (batches int) {
	for _, j := range all {
		if j.sends > 0 && j.sent <= at && at < j.over {
			batches++
		}
	}
	return batches
}

// check returns the kind of a journey's end.
func (all traffic) check(f *fixture, what string, j *journey) string {
	if j.sends == 0 && errors.Is(j.reply.Err, errBacklogged) {
		expect.Same(f, what+" is dropped after how many timeouts", (j.over-j.queued)/j.timeout, queueTimeouts)
		return "dropped"
	}
	if j.sends == 0 {
		expect.Is(f, what, j.reply.Err, ErrTimeout)
		withAnother := slices.ContainsFunc(all, func(other *journey) bool { return other.timedOut() && other.over == j.over })
		expect.Same(f, what+" fails unsent with another's timeout, while every sender is busy",
			[]any{withAnother, all.underWay(j.over - 1)}, []any{true, maxSenders})
		return "failed in the queue"
	}

	expect.Same(f, what+" is sent once, and is over after", []any{j.sends, j.over - j.sent}, []any{1, min(j.latency, j.timeout)})
	expect.Same(f, what+" is sent in time", j.sent-j.queued < queueTimeouts*j.timeout, true)
	expect.Same(f, what+" has a sender to itself", all.underWay(j.sent) <= maxSenders, true)
	if j.sent-j.queued > overlapAfter {
		expect.Same(f, what+" waits only for busy senders", all.underWay(j.sent-1), maxSenders)
	}
	if !j.deaf {
		expect.Same(f, what+" leaves the client", j.stopped, j.over)
	}
	if j.timedOut() {
		expect.Same(f, what, j.reply, Reply{Err: ErrTimeout, Sent: true})
		return "timed out"
	}
	expect.Same(f, what, []any{j.reply.Text, j.reply.Err}, []any{echoed(j.key), nil})
	return "answered"
}

// timeoutsInARow counts those since the last reply that came in time.
func (all traffic) timeoutsInARow() (timeouts int64) {
	var lastReply time.Duration
	for _, j := range all {
		if j.reply.Err == nil {
			lastReply = max(lastReply, j.over)
		}
	}
	for _, j := range all {
		if j.timedOut() && j.over > lastReply {
			timeouts++
		}
	}
	return timeouts
}

func TestBatchesLeaveInOrderAndEachEndsWithItsOwnReplyOrTimeout(t *testing.T) {
	ends := map[string]bool{}
	onEachTopology(t, func(f *fixture, s *shard) {
		for seed := range uint64(24) {
			f.link.Timeout = testTimeouts[seed%3]
			bt, script := &s.lookups, (*lua.Script)(nil)
			if seed%2 == 1 {
				bt, script = &s.scripts, echoWrite
			}
			all := sendTraffic(bt, script, rand.New(rand.NewPCG(seed, 0)))
			var departures []time.Duration
			for _, j := range all {
				end := all.check(f, fmt.Sprintf("seed %d, call %s", seed, j.key), j)
				ends[callName(script)+" "+end] = true
				if j.sends > 0 {
					departures = append(departures, j.sent)
				}
			}
			what := fmt.Sprint("seed ", seed)
			expect.Same(f, what+", in order", slices.IsSorted(departures), true)
			expect.Same(f, what+", the breaker's count", s.failures.Load(), all.timeoutsInARow())
			expect.Same(f, what+", what is queued, under way and starting", []int{len(bt.queue), len(bt.sending), bt.starting}, []int{0, 0, 0})
		}
	})
	expect.Same(t, fmt.Sprint("lookups and scripts meet each of four ends in ", ends), len(ends), 8)
}

func TestCallsThatComeWhileAQueueIsFailedAreNoPartOfIt(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		bt.sending, bt.queue = bt.aged(maxSenders, testTimeout), bt.aged(3, 0)
		old := slices.Concat(bt.sending, bt.queue)
		var later []*batch
		f.link.Breaker = func(error) { // it is told between two batches
			for _, key := range []string{"a", "b"} {
				later = append(later, bt.add(background, wire.Lookup(key, batchWeight), true).batch)
			}
		}
		bt.onTimer()
		f.link.Breaker = func(error) {}
		for i, b := range slices.Concat(old, later) {
			expect.Same(f, fmt.Sprint("the batch ", i, " has failed"), b.finished.Load(), i < len(old))
		}
		expect.Same(f, "the later ones are queued", len(later) == 2 && slices.Equal(bt.queue, later), true)
		expect.Same(f, "only those that were sent count against the primary", bt.shard.failures.Load(), maxSenders)
	})
}

func TestABatchWaitsInTheQueueFromItsFirstCallAndNotForTheCPU(t *testing.T) {
	for starved, dropped := range map[time.Duration]bool{0: true, 1: false} {
		onBatcher(t, func(f *fixture, bt *batcher) {
			f.link.cpu.waited = time.Second
			first := bt.add(f.Context(), wire.Lookup("a", 0), true)
			time.Sleep(queueTimeouts * testTimeout)
			f.link.cpu.waited += starved
			bt.add(f.Context(), wire.Lookup("a", 0), true)
			bt.add(f.Context(), wire.Lookup("b", 0), true)
			expect.Same(f, "no batch is left to send", bt.take(func() {}) == nil, dropped)
			expect.Same(f, "it is over", first.batch.finished.Load(), dropped)
			if first.batch.finished.Load() {
				expect.Is(f, "its call", first.wait(f.Context()).Err, errBacklogged)
			}
			expect.Same(f, "the breaker's count", bt.shard.failures.Load(), 0)
		})
	}
}

func TestTwoCallsShareAReplyOnlyIfTheyLookUpOneKeyInABatchThatHasNotLeft(t *testing.T) {
	long := fmt.Sprintf("%0300d", 0)
	calls := []wire.Call{
		wire.Lookup("key", 0), wire.Lookup("Key", 0), wire.Lookup("ke", 0), wire.Lookup("", 0), wire.Lookup(long+"a", 0), wire.Lookup(long+"b", 0),
	}
	scripts := []wire.Call{echo(echoWrite, "key"), echo(echoRead, "key"), {Script: echoWrite, Key: "key", Args: []string{"another"}}}
	onBatcher(t, func(f *fixture, bt *batcher) {
		for _, kind := range [][]wire.Call{calls, scripts} {
			for i, first := range kind {
				for j, second := range kind {
					for _, left := range []bool{false, true} {
						bt.queue, bt.sending = nil, nil
						earlier := bt.add(f.Context(), first, true)
						if left {
							bt.take(func() {})
						}
						later := bt.add(f.Context(), second, true)
						shared := earlier.batch == later.batch && earlier.index == later.index
						what := fmt.Sprintf("the calls %d and %d, the first has left: %t", i, j, left)
						expect.Same(f, what, shared, i == j && first.Script == nil && !left)
						expect.Same(f, what, later.batch.calls[later.index], second)
					}
				}
			}
		}
	})
}

// A quick server is sent one batch at a time, but a slow reply must not hold up the next for long.
func TestACallBehindASlowBatchLeavesAfterTwoMillisecondsEveryTime(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
			if slices.Contains(keysOfPipeline(cmds), "{b} slow") {
				Sleep(ctx, testTimeout-ms)
			}
		})
		for _, script := range []*lua.Script{nil, echoWrite} {
			f.link.Do(background, echo(script, keyOfA))
			for _, after := range []time.Duration{1, testTimeout / 3, testTimeout - 5*ms} {
				f.link.Post(echo(script, "{b} slow"))
				time.Sleep(after)
				for range 2 {
					synctest.Wait() // or a sender that has just returned takes the call along
					took := expect.Timed(func() { expect.Is(f, "the call", f.link.Do(background, echo(script, keyOfA)).Err, nil) })
					expect.Same(f, fmt.Sprint("a call that comes after ", after), took, overlapAfter)
				}
				time.Sleep(time.Second)
				f.link.Do(background, echo(script, keyOfA))
			}
		}
	})
}

// A batch that has left could answer from before a write that the later caller knows of.
func TestALookupIsAnsweredOnlyByARoundTripThatBeginsAfterIt(t *testing.T) {
	const latency = testTimeout / 2
	onEachTopology(t, func(f *fixture, s *shard) {
		var version atomic.Int64
		standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
			cmds[0].(*redis.Cmd).SetVal(fmt.Sprint(version.Load()))
			Sleep(ctx, latency)
		})
		for _, call := range []wire.Call{wire.Lookup(keyOfA, 0), wire.LookupTag(keyOfA), wire.Lookup(keyOfA, windowWeight)} {
			for _, underWay := range []int{1, overlapBatches, maxSenders} {
				for _, after := range []time.Duration{0, 1, ms, latency - 1, latency, latency + 1} {
					for range underWay {
						f.link.Post(call)
						synctest.Wait()
					}
					time.Sleep(after)
					want := fmt.Sprint(version.Add(1))
					expect.Same(f, fmt.Sprintf("%+v, %v after %d others", call, after, underWay), f.link.Do(background, call).Text, want)
				}
			}
		}
	})
}

func TestOnlyWaitsForTheCPUDuringARoundTripLengthenItsTimeout(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		standIn(s, uncheckedView(s), func(ctx context.Context, _ []redis.Cmder) { <-ctx.Done() })
		for name, call := range map[string]func() error{
			"a lookup":            func() error { return f.link.Do(background, echo(nil, keyOfA)).Err },
			"a script that reads": func() error { return f.link.Do(background, echo(echoRead, keyOfA)).Err },
			"a write":             func() error { return f.link.Do(background, echo(echoWrite, keyOfA)).Err },
			"a command outside a batch": func() error {
				_, err := withTimeout(background, f.link, func(ctx context.Context) (bool, error) { return false, hang(ctx, nil) })
				return err
			},
		} {
			for _, wait := range []time.Duration{time.Minute, 0, ms, 3 * testTimeout} {
				s.noteSuccess()
				time.AfterFunc(ms, func() {
					f.link.cpu.mu.Lock()
					defer f.link.cpu.mu.Unlock()
					f.link.cpu.waited += wait
				})
				took := expect.Timed(func() { expect.Is(f, name, call(), ErrTimeout) })
				expect.Same(f, fmt.Sprint(name, " with a wait of ", wait), took, testTimeout+min(wait, maxStretch))
				synctest.Wait()
			}
		}
	})
}
