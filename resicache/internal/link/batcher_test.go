package link

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// onBatcher gives a test a batcher whose senders all sleep: one that is started only shows in starting.
func onBatcher(t *testing.T, test func(*fixture, *batcher)) {
	onPrimary(t, func(f *fixture) {
		time.Sleep(time.Minute)
		bt := &f.link.only.lookups
		bt.idle = maxSenders
		defer func() {
			bt.mu.Lock()
			defer bt.mu.Unlock()
			bt.queue, bt.sending = nil, nil
		}()
		test(f, bt)
	})
}

// aged returns n batches of one lookup that began some time ago.
func (bt *batcher) aged(n int, age time.Duration) (batches []*batch) {
	for range n {
		start := instant{at: bt.link.Now() - age}
		batches = append(batches, &batch{batcher: bt, calls: make([]wire.Call, 1), start: start, cancel: func() {}, done: make(chan struct{})})
	}
	return batches
}

func TestABatchIsCutAt512CallsOr256KiB(t *testing.T) {
	for weight, size := range map[int]int{0: 512, 64 << 10: 4, 64<<10 + 1: 3, 1 << 20: 1} {
		onBatcher(t, func(f *fixture, bt *batcher) {
			for i := range 2*size + 1 {
				queued := bt.add(f.Context(), wire.Lookup(fmt.Sprint(i), weight), true)
				expect.Same(f, "a call's place", [2]int{slices.Index(bt.queue, queued.batch), queued.index}, [2]int{i / size, i % size})
			}
			expect.Same(f, "the callers", bt.queue[0].callers, size)
		})
	}
}

func TestALookupJoinsOnlyItsTwinInTheLastBatch(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		index := func(call wire.Call) int { return bt.add(f.Context(), call, true).index }
		a, b := wire.Lookup("a", 0), wire.Lookup("b", 0)
		expect.Same(f, "in one batch", []int{index(a), index(b), index(a), index(b)}, []int{0, 1, 0, 1})
		bt.queue = nil
		expect.Same(f, "in the next", []int{index(a), index(b), index(wire.Invalidate.OfEntry("b"))}, []int{0, 1, 2})
	})
}

func TestTheQueueIsBoundedInLengthAndInTime(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		overdue, due := bt.aged(maxQueued-2, 2*testTimeout), bt.aged(1, 2*testTimeout-1)
		bt.queue = slices.Concat(overdue, due)
		expect.Is(f, "the last batch", bt.add(f.Context(), wire.Lookup("a", 1<<20), true).err, nil)
		expect.Is(f, "one more", bt.add(f.Context(), wire.Lookup("b", 1<<20), true).err, errBacklogged)
		expect.Same(f, "the batch in time is sent", bt.take(func() {}) == due[0], true)
		expect.Is(f, "one that waited two timeouts", overdue[0].err, errBacklogged)
	})
}

func TestWhenABatchGetsASenderOfItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		queued, starting, sending, callers, sentWeight int
		roundTrip                                      time.Duration
		starts, waits                                  bool
	}{
		"nothing is queued":        {},
		"nothing is under way":     {queued: 1, starts: true},
		"a sender is coming":       {queued: 1, starting: 1},
		"one is under way":         {queued: 1, sending: 1, callers: 15, sentWeight: 128 << 10, roundTrip: 250 * time.Microsecond, waits: true},
		"one before it is full":    {queued: 2, sending: 1, starts: true},
		"Redis is far away":        {queued: 1, sending: 1, roundTrip: 251 * time.Microsecond, starts: true},
		"a large one is under way": {queued: 1, sending: 1, sentWeight: 128<<10 + 1, starts: true},
		"it has many callers":      {queued: 1, sending: 2, callers: 16, starts: true},
		"three are under way":      {queued: 1, sending: 3, callers: 16, waits: true},
		"one sender is left":       {queued: 6, starting: 3, sending: 4, starts: true},
		"none is left":             {queued: 6, starting: 4, sending: 4},
	} {
		onBatcher(t, func(f *fixture, bt *batcher) {
			bt.queue, bt.sending = bt.aged(c.queued, 0), bt.aged(c.sending, 0)
			bt.starting, bt.roundTrip = c.starting, c.roundTrip
			for _, b := range slices.Concat(bt.queue, bt.sending) {
				b.callers, b.weight = c.callers, c.sentWeight
			}
			bt.dispatch()
			expect.Same(f, name+", and a sender starts", bt.starting == c.starting+1 && bt.idle == maxSenders-1 && len(bt.resume) == 1, c.starts)
			expect.Same(f, name+", and it waits for 2 ms", bt.timerAt == f.link.Now()+2*ms, c.waits)
		})
	}
}

func TestTheTimerOnlyComesForward(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		bt.mu.Lock()
		defer bt.mu.Unlock()
		for _, step := range [][2]time.Duration{{5, 5}, {7, 5}, {3, 3}} {
			bt.setTimer(100, step[0]*ms)
			expect.Same(f, "the timer", bt.timerAt, 100+step[1]*ms)
		}
	})
}

func TestTheRoundTripFallsAtOnceAndRisesSlowly(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		for _, step := range [][2]time.Duration{{ms, ms}, {257 * ms, 2 * ms}} {
			bt.sending = bt.aged(1, step[0])
			bt.noteReturn(bt.sending[0], nil)
			expect.Same(f, "the round trip", bt.roundTrip, step[1])
		}
	})
}

func TestWhenATimeoutFailsTheQueueToo(t *testing.T) {
	for name, c := range map[string]struct {
		sending            int
		age                time.Duration
		retired, recovered bool
		timesOut, fails    bool
	}{
		"no batch has timed out":       {sending: maxSenders, age: testTimeout - 1},
		"a sender is free":             {sending: maxSenders - 1, age: testTimeout, timesOut: true},
		"none is":                      {sending: maxSenders, age: 2 * testTimeout, timesOut: true, fails: true},
		"the link is closing":          {sending: 1, age: testTimeout, retired: true, timesOut: true, fails: true},
		"Redis answers others":         {sending: maxSenders, age: 2*testTimeout - 1, recovered: true, timesOut: true, fails: true},
		"it predates Redis's recovery": {sending: maxSenders, age: 2 * testTimeout, recovered: true, timesOut: true},
	} {
		onBatcher(t, func(f *fixture, bt *batcher) {
			sending, queued := bt.aged(c.sending, c.age), bt.aged(3, 0)
			bt.sending, bt.queue, bt.retired = slices.Clone(sending), queued, c.retired
			probed := &View{sent: sending[0].start.at}
			if c.recovered {
				probed.sent++
			}
			bt.shard.view.Store(probed)
			bt.onTimer()
			for _, b := range sending {
				expect.Same(f, name+", and the batches fail", b.finished.Load(), c.timesOut)
			}
			for _, b := range queued {
				expect.Same(f, name+", and the queue fails", b.finished.Load(), c.fails)
			}
			expect.Same(f, name+", and the queue gets a sender", bt.starting == 1, c.timesOut && !c.fails)
		})
	}
}

func TestOnlyALateBatchOfManyLookupsIsFollowedByOneProbe(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		probes := func(age time.Duration, calls ...wire.Call) []bool {
			bt.sending = bt.aged(1, age)
			bt.sending[0].calls = calls
			return []bool{bt.markProbed(f.link.instant()), bt.markProbed(f.link.instant())}
		}
		many := make([]wire.Call, fewLookups+1)
		expect.Same(f, "many, and late", probes(testTimeout/4, many...), []bool{true, false})
		expect.Same(f, "many, in time", probes(testTimeout/4-1, many...), []bool{false, false})
		expect.Same(f, "few", probes(testTimeout/4, many[1:]...), []bool{false, false})
		expect.Same(f, "scripts", probes(testTimeout/4, slices.Repeat([]wire.Call{wire.Invalidate.OfEntry("k")}, 9)...), []bool{false, false})

		small, large := Reply{Text: strings.Repeat("x", 64<<10-1)}, Reply{Text: strings.Repeat("x", 64<<10)}
		for i, replies := range [][]Reply{{small}, nil, {{Err: ErrTimeout}}, {small, large}} {
			bt.minWeight = cautiousWeight
			bt.lowerMinWeight(replies)
			expect.Same(f, fmt.Sprint("caution ends after the replies ", i), bt.minWeight == 0, i == 0)
		}
	})
}

func TestABatchIsSentAgainOnlyIfTheSocketGaveUpWhileTheProcessStarved(t *testing.T) {
	const timeout, gaveUp = testTimeout, testTimeout - 1 // the dialer's is shorter than ours
	for name, c := range map[string]struct {
		err      error
		starved  time.Duration // in each attempt
		attempts []time.Duration
	}{
		"it starved":                  {os.ErrDeadlineExceeded, 1, []time.Duration{timeout, timeout}},
		"it did not":                  {os.ErrDeadlineExceeded, 0, []time.Duration{timeout}},
		"the dialer gave up":          {os.ErrDeadlineExceeded, 1, []time.Duration{gaveUp}},
		"the dialer gave up at last":  {os.ErrDeadlineExceeded, gaveUp, []time.Duration{timeout, gaveUp}},
		"it starved all the way":      {os.ErrDeadlineExceeded, timeout * 2 / 3, []time.Duration{timeout, timeout, timeout}},
		"it starved, and was refused": {errReset, 1, []time.Duration{timeout}},
	} {
		onBatcher(t, func(f *fixture, bt *batcher) {
			f.probe()
			attempts := 0
			f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "get" {
					time.Sleep(c.attempts[attempts])
					attempts++
					f.link.cpu.waited += c.starved
				}
				return c.err
			})
			_, err := bt.send(f.Context(), bt.aged(1, 0)[0])
			expect.Is(f, name, err, c.err)
			expect.Same(f, name, attempts, len(c.attempts))
		})
	}
}

// windows returns how many calls Each asks for at a time.
func (f *fixture) windows(ctx context.Context, n int, call wire.Call) (sizes []int) {
	open := 0
	f.link.Each(ctx, n, func(int) wire.Call {
		open++
		return call
	}, func(int, Reply) {
		if open > 0 {
			sizes = append(sizes, open)
		}
		open = 0
	})
	return sizes
}

func TestALongRunOfCallsGoesAWindowAtATime(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		expect.Same(f, "lookups", f.windows(f.Context(), 1200, wire.Lookup("k", 0)), []int{128, 1024, 48})
		expect.Same(f, "lookups of tags", f.windows(f.Context(), 1200, wire.LookupTag("k")), []int{1024, 176})
		expect.Same(f, "heavy calls", f.windows(f.Context(), 9, wire.Lookup("k", 1<<20)), []int{4, 4, 1})
		_ = f.server.Set("k", strings.Repeat("x", 64<<10))
		expect.Same(f, "large replies", f.windows(f.Context(), 200, wire.Lookup("k", 0)), []int{128, 64, 8})
	})
}

func TestARunOfCallsCostsOneTimeoutAndStopsWithItsCaller(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.TakeLog()
		gone, cancel := context.WithCancel(f.Context())
		cancel()
		f.windows(gone, 3000, wire.LookupTag("k"))
		synctest.Wait()
		expect.Same(f, "sent for a caller who has left", sent(f.server), []string{"get info"})

		f.server.SetFault(hang)
		expect.Same(f, "three windows", expect.Timed(func() { f.windows(f.Context(), 3000, wire.LookupTag("k")) }), testTimeout)
	})
}
