package link

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// repliesTo runs Each, and checks that it asks for each call and hands over each reply once, in order.
func (f *fixture) repliesTo(ctx context.Context, calls []wire.Call) (replies []Reply) {
	asked, inOrder := 0, true
	f.link.Each(ctx, len(calls), func(i int) wire.Call {
		inOrder = inOrder && i == asked
		asked++
		return calls[i]
	}, func(i int, reply Reply) {
		inOrder = inOrder && i == len(replies)
		replies = append(replies, reply)
	})
	if !inOrder || asked != len(calls) || len(replies) != len(calls) {
		f.Fatalf("of %d calls, %d were asked for and %d answered, in order: %t", len(calls), asked, len(replies), inOrder)
	}
	return replies
}

// keyTally counts how often each key reaches a server.
type keyTally struct {
	mu    sync.Mutex
	times map[string]int
}

func (t *keyTally) add(cmds []redis.Cmder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.times == nil {
		t.times = map[string]int{}
	}
	for _, key := range keysOfPipeline(cmds) {
		t.times[key]++
	}
}

// take returns the counts since its last call.
func (t *keyTally) take() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	times := map[string]int{}
	maps.Copy(times, t.times)
	clear(t.times)
	return times
}

func TestARunOfAnyLengthSendsEachCallOnceAndWaitsForNothingElse(t *testing.T) {
	few := []int{0, 1, 2, 3, 4, 5, 8, 9}
	runs := map[string]struct {
		scripts []*lua.Script // in turn
		weight  int
		small   bool
		lengths []int
	}{
		"lookups":       {scripts: []*lua.Script{nil}, lengths: []int{0, 1, 2, 3, firstLookups, firstLookups + 1, firstLookups + windowCalls + 1}},
		"tags":          {scripts: []*lua.Script{nil}, small: true, lengths: []int{windowCalls + 1}},
		"writes":        {scripts: []*lua.Script{echoWrite}, lengths: []int{1, 2, batchCalls + 1, windowCalls, windowCalls + 1}},
		"a mix":         {scripts: []*lua.Script{echoWrite, nil, echoRead}, lengths: []int{2, 3, 4, 3 * firstLookups}},
		"heavy calls":   {scripts: []*lua.Script{nil, echoWrite, nil}, weight: windowWeight / 4, lengths: few},
		"huge calls":    {scripts: []*lua.Script{echoWrite, nil}, weight: 2 * windowWeight, lengths: few},
		"a batch apart": {scripts: []*lua.Script{nil}, weight: batchWeight, lengths: []int{maxSenders, maxSenders + 1, 2*maxSenders + 1}},
	}
	test := func(f *fixture, shards ...*shard) {
		var tally keyTally
		for _, s := range shards {
			standIn(s, uncheckedView(s), func(_ context.Context, cmds []redis.Cmder) { tally.add(cmds) })
		}
		ctx, cancel := context.WithTimeout(background, time.Hour)
		defer cancel()
		for name, c := range runs {
			for _, n := range c.lengths {
				what := fmt.Sprint(n, " of ", name)
				calls, once := make([]wire.Call, n), map[string]int{}
				for i := range calls {
					calls[i] = echo(c.scripts[i%len(c.scripts)], fmt.Sprint(i))
					calls[i].Weight, calls[i].Small = c.weight, c.small
					once[calls[i].Key] = 1
				}
				var replies []Reply
				expect.Same(f, what+" take", expect.Timed(func() { replies = f.repliesTo(ctx, calls) }), 0)
				for i, reply := range replies {
					if reply.Err != nil || reply.Text != echoed(calls[i].Key) {
						f.Fatalf("%s: the call %d got %+v", what, i, reply)
					}
				}
				expect.Same(f, what+" are each sent once", maps.Equal(tally.take(), once), true)
			}
		}
	}
	onPrimary(t, func(f *fixture) { test(f, f.link.only) })
	onCluster(t, func(c *cluster) { test(c.fixture, c.shard(addrA), c.shard(addrB)) })
}

// primaryInARun is what a run should make of one primary so far.
type primaryInARun struct {
	failures int
	timedOut bool
}

// window returns the replies to a lookup and a write that would meet an outcome, and how long they take.
func (p *primaryInARun) window(outcome error) (lookup, write Reply, takes time.Duration) {
	if p.timedOut {
		return Reply{Err: ErrTimeout}, Reply{Err: ErrTimeout}, 0
	}
	write = Reply{Err: outcome, Sent: outcome != nil}
	lookup = write
	if p.failures >= breakerFailures {
		lookup = Reply{Err: errBreakerOpen}
	}
	p.failures += 2
	if outcome == nil {
		p.failures = 0
	}
	p.timedOut = errors.Is(outcome, ErrTimeout)
	if p.timedOut {
		return lookup, write, testTimeout
	}
	return lookup, write, ms
}

func TestARunGivesUpOnJustThePrimariesThatHaveTimedOutInIt(t *testing.T) {
	const windows, perWindow = 3, 4
	outcomes := map[string]error{"answers": nil, "fails": errReset, "hangs": ErrTimeout}
	var plans [][windows]string
	for _, first := range slices.Sorted(maps.Keys(outcomes)) {
		for _, second := range slices.Sorted(maps.Keys(outcomes)) {
			plans = append(plans, [windows]string{first, second, "answers"})
		}
	}
	onCluster(t, func(c *cluster) {
		shards := map[string]*shard{"{b}": c.shard(addrA), "{a}": c.shard(addrB)}
		var tally keyTally
		for _, s := range shards {
			standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
				tally.add(cmds)
				outcome := outcomes[strings.Fields(keysOf(cmds[0])[0])[1]]
				if errors.Is(outcome, ErrTimeout) {
					<-ctx.Done()
				}
				Sleep(ctx, ms)
				failPipeline(cmds, outcome)
			})
		}
		run := func(plans map[string][windows]string) {
			var calls []wire.Call
			var want []Reply
			var total time.Duration
			primaries := map[string]*primaryInARun{"{a}": {}, "{b}": {}}
			for window := range windows {
				var slowest time.Duration
				for _, tag := range []string{"{a}", "{b}"} {
					outcome := plans[tag][window]
					for _, script := range []*lua.Script{nil, echoWrite} {
						call := echo(script, fmt.Sprintf("%s %s %d", tag, outcome, len(calls)))
						call.Weight = windowWeight / perWindow
						calls = append(calls, call)
					}
					lookup, write, takes := primaries[tag].window(outcomes[outcome])
					want = append(want, lookup, write)
					slowest = max(slowest, takes)
				}
				total += slowest
			}
			var replies []Reply
			expect.Same(c, fmt.Sprint("the run of ", plans), expect.Timed(func() { replies = c.repliesTo(background, calls) }), total)
			times := tally.take()
			for i, reply := range replies {
				what := fmt.Sprint(plans, ", ", calls[i].Key)
				expect.Is(c, what, reply.Err, want[i].Err)
				expect.Same(c, what+" may have run, and has", []bool{reply.Sent, times[calls[i].Key] == 1}, []bool{want[i].Sent, want[i].Sent || want[i].Err == nil})
			}
		}
		for _, first := range plans {
			for _, second := range plans {
				run(map[string][windows]string{"{a}": first, "{b}": second})
				for _, s := range shards {
					s.noteSuccess()
				}
			}
		}
	})
}

func isOver(pending <-chan struct{}) bool {
	select {
	case <-pending:
		return true
	default:
		return false
	}
}

// A write relies on both: that its call goes out, and that it learns when the call can no longer run.
func TestTheCallsOfACallerWhoLeavesAreSentAndPendingUntilTheyAreOver(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		for _, patience := range []time.Duration{0, ms} {
			for _, latency := range []time.Duration{5 * ms, time.Hour} {
				var tally keyTally
				standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
					tally.add(cmds)
					Sleep(ctx, latency)
				})
				write, lookup := echo(echoWrite, "{b} write"), echo(nil, "{b} lookup")
				for name, c := range map[string]struct {
					run   func(context.Context) []Reply
					calls int
				}{
					"a write":      {func(ctx context.Context) []Reply { return []Reply{f.link.Do(ctx, write)} }, 1},
					"a lookup":     {func(ctx context.Context) []Reply { return []Reply{f.link.Do(ctx, lookup)} }, 1},
					"a run of one": {func(ctx context.Context) []Reply { return f.repliesTo(ctx, []wire.Call{write}) }, 1},
					"a run of two": {func(ctx context.Context) []Reply { return f.repliesTo(ctx, []wire.Call{lookup, write}) }, 2},
				} {
					what := fmt.Sprintf("%s that takes %v, left after %v", name, latency, patience)
					ctx, cancel := context.WithTimeoutCause(background, patience, errReset)
					var replies []Reply
					expect.Same(f, what, expect.Timed(func() { replies = c.run(ctx) }), patience)
					cancel()
					for step, wait := range []time.Duration{min(latency, testTimeout) - patience - 1, 1} {
						time.Sleep(wait)
						synctest.Wait()
						for _, reply := range replies {
							expect.Is(f, what, reply.Err, context.DeadlineExceeded)
							expect.Same(f, what+", may run, and is over", []bool{reply.Sent, isOver(reply.Pending)}, []bool{true, step == 1})
						}
					}
					expect.Same(f, what+", the keys that were sent", len(tally.take()), c.calls)
					expect.Same(f, what+", and counts against the primary", s.failures.Swap(0) > 0, latency > testTimeout)
				}
			}
		}
	})
}

func TestAReplyThatHasComeIsKeptEvenForACallerWhoLooksLateAndHasLeft(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		standIn(s, uncheckedView(s), func(context.Context, []redis.Cmder) {})
		ctx, cancel := context.WithCancel(background)
		queued := map[string]queuedCall{}
		for i := range 20 { // a select would pick at random
			key := fmt.Sprint("{b}", i)
			queued[key] = f.link.submit(ctx, echo([]*lua.Script{nil, echoWrite}[i%2], key), false, nil)
			synctest.Wait()
		}
		cancel()
		time.Sleep(time.Minute)
		for key, call := range queued {
			expect.Same(f, "the reply", call.wait(ctx), Reply{Text: echoed(key), View: s.view.Load()})
		}
	})
}

func TestLookupsScriptsAndProbesDoNotWaitForEachOther(t *testing.T) {
	for _, stuck := range []*lua.Script{nil, echoWrite} {
		onEachTopology(t, func(f *fixture, s *shard) {
			standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
				if strings.Contains(fmt.Sprint(keysOfPipeline(cmds)), "stuck") {
					<-ctx.Done()
				}
			})
			posting := expect.Timed(func() {
				for i := range maxSenders + 1 {
					call := echo(stuck, fmt.Sprint("{b} stuck ", i))
					call.Weight = batchWeight
					f.link.Post(call)
				}
			})
			time.Sleep(Beat)
			other := echoWrite
			if stuck != nil {
				other = nil
			}
			calling := expect.Timed(func() { expect.Is(f, "a call of the other kind", f.link.Do(background, echo(other, keyOfA)).Err, nil) })
			s.queueProbe()
			synctest.Wait()
			expect.Same(f, "the waits to post, to call and to probe", []time.Duration{posting, calling, f.link.Now() - s.view.Load().sent}, []time.Duration{0, 0, 0})
		})
	}
}
