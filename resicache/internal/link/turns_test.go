package link

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/overlap"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// takeTurns queues steps for a mutex, so that one that lets go of it halfway is likely to be overtaken by the next.
// A mutex goes to its waiters in order once one has waited for a millisecond and then lost it to a newcomer.
func takeTurns(mu *sync.Mutex, steps ...func()) {
	var running sync.WaitGroup
	mu.Lock()
	for _, step := range steps {
		running.Go(step)
		overlap.Yield(1000)
	}
	overlap.Yield(20_000)
	mu.Unlock()
	mu.Lock()
	overlap.Yield(1000)
	mu.Unlock()
	running.Wait()
}

// inBothOrders runs a test twice, with a takeTurns that queues the steps as they are given, and then in reverse.
func inBothOrders(test func(race func(*sync.Mutex, ...func()))) {
	test(takeTurns)
	test(func(mu *sync.Mutex, steps ...func()) {
		slices.Reverse(steps)
		takeTurns(mu, steps...)
	})
}

func TestACallThatMeetsARetirementIsRefusedOrGetsASender(t *testing.T) {
	for _, more := range []bool{false, true} {
		inBothOrders(func(race func(*sync.Mutex, ...func())) {
			onBatcher(t, func(f *fixture, bt *batcher) {
				var queued queuedCall
				race(&bt.mu, func() { queued = bt.add(background, wire.Lookup("k", 0), more) }, bt.retire, bt.retire)
				want := []any{nil, 1, 1}
				if queued.err != nil {
					want = []any{errRetired, 0, 0}
				}
				expect.Same(f, "its error, the batches and the senders", []any{queued.err, len(bt.queue), bt.starting}, want)
			})
		})
	}
}

func TestACallThatMeetsASenderLeavesWithItOrGetsAnother(t *testing.T) {
	for _, waiting := range []int{0, 1} {
		inBothOrders(func(race func(*sync.Mutex, ...func())) {
			onBatcher(t, func(f *fixture, bt *batcher) {
				bt.queue = bt.aged(waiting, 0)
				bt.starting, bt.idle = 1, maxSenders-1
				var queued queuedCall
				var taken *batch
				race(&bt.mu, func() { queued = bt.add(background, wire.Lookup("k", 0), false) }, func() { taken = bt.take(func() {}) })
				if queued.batch == taken {
					expect.Same(f, "the calls of the batch when it left", bt.lastSize, queued.index+1)
				} else {
					expect.Same(f, "the batches and the senders", []int{len(bt.queue), bt.starting}, []int{1, 1})
				}
			})
		})
	}
}

func TestAReplyThatMeetsItsTimeoutEndsItsBatchOnce(t *testing.T) {
	inBothOrders(func(race func(*sync.Mutex, ...func())) {
		onBatcher(t, func(f *fixture, bt *batcher) {
			late, later := bt.aged(1, testTimeout)[0], bt.aged(1, 0)[0]
			bt.sending = []*batch{late, later}
			var inTime bool
			race(&bt.mu, func() { inTime = bt.noteReturn(late, nil) }, bt.onTimer)
			expect.Same(f, "it has timed out", late.finished.Load(), !inTime)
			expect.Same(f, "the other is under way, and has a timer", []bool{slices.Equal(bt.sending, []*batch{later}), bt.timerAt > 0}, []bool{true, true})
		})
	})
}

func TestAChannelThatMeetsANewConnectionIsPartOfItOrEndsIt(t *testing.T) {
	inBothOrders(func(race func(*sync.Mutex, ...func())) {
		var s subscription
		s.initSubscription()
		var listeners map[string]Listener
		hungUp := false
		race(&s.mu, func() { s.Listen("news", Listener{}) }, func() { listeners = s.beginConnection(func() { hungUp = true }) })
		expect.Same(t, "the connection is ended", hungUp, len(listeners) == 0)
	})
}

func TestAPrimaryThatMeetsCloseIsRefusedOrRetired(t *testing.T) {
	onCluster(t, func(c *cluster) {
		node, _ := c.link.primaryOf(keyOfA)
		var err error
		var knownToClose bool
		takeTurns(&c.link.closing, func() { _, err = c.link.shardOf(node) }, func() {
			c.link.closing.Lock()
			defer c.link.closing.Unlock()
			c.link.stop()
			_, knownToClose = c.link.shards.Load(node)
		})
		expect.Same(c, "it is accepted", err == nil, knownToClose)
	})
	onCluster(t, func(c *cluster) {
		node, _ := c.link.primaryOf(keyOfA)
		s := c.link.newShard(node)
		defer s.retire()
		// Its caller has found the link open, and holds the lock.
		overtake(&c.link.closing, func() { c.link.shards.Store(node, s) }, func() { expect.Is(c, "Close", c.link.Close(), nil) })
		for _, bt := range s.batchers() {
			expect.Is(c, "a later call", bt.add(background, wire.Call{}, true).err, errRetired)
		}
	})
}

// nthFailure is an error that says how many there have been.
type nthFailure int64

func (n nthFailure) Error() string { return fmt.Sprint("failure ", int64(n)) }

// State reads the error once it sees the count.
func TestAFailureIsOnRecordBeforeItIsCounted(t *testing.T) {
	const failures = 50_000
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		f.link.Breaker = func(err error) {
			if err != nil {
				expect.Is(f, "the state when the breaker opens", f.link.State().Redis, err)
			}
		}
		var failing sync.WaitGroup
		defer failing.Wait()
		failing.Go(func() {
			for n := range nthFailure(failures) {
				s.noteFailure(n + 1)
			}
		})
		for range failures {
			counted := nthFailure(s.failures.Load())
			if counted == 0 {
				runtime.Gosched()
				continue
			}
			if last := s.lastErr.Load(); last == nil || any(*last).(nthFailure) < counted {
				f.Fatalf("%v is counted, and not on record", counted)
			}
		}
	})
}
