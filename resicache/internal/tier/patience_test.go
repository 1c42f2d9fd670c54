package tier

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests hold a reply back for longer than the protocol's own times, but within the link's timeout.

func onEachDelay(t *testing.T, test func(n network, redis *scripted, delay time.Duration)) {
	for _, delay := range []time.Duration{link.Beat + ms, Lease - margin, 6 * Lease} {
		t.Run(delay.String(), func(t *testing.T) {
			onScriptedNetwork(t, func(n network, redis *scripted) { test(n, redis, delay) })
		})
	}
}

// inBackground starts a call, and returns what tells whether it has returned once nothing more can happen.
func inBackground(call func()) (returned func() bool) {
	done := make(chan struct{}, 1)
	go func() {
		call()
		done <- struct{}{}
	}()
	return func() bool {
		synctest.Wait()
		return len(done) > 0
	}
}

func TestALateHeartbeatIsWaitedForAndGivesOnlyWhatIsLeftOfItsLease(t *testing.T) {
	for _, busyFor := range []int{0, 1000} {
		onEachDelay(t, func(n network, redis *scripted, delay time.Duration) {
			r := n.writer(self)
			newCopies(n, r, "c")
			synctest.Wait()
			returned := inBackground(r.heartbeat)
			time.Sleep(delay)
			expect.Same(n, "it has returned before its reply", returned(), false)
			redis.answer(fmt.Sprint(first, " 7 ", busyFor, " 5000"))
			expect.Same(n, "it has returned", returned(), true)
			inTime := delay < Lease-margin
			expect.Same(n, "it has a lease", r.Serving() == nil, inTime)
			expect.Same(n, "the roster is idle", r.Now().before(*r.idleUntil.Load()), inTime && busyFor == 0)
		})
	}
}

func TestAStoreThatClosesWaitsForItsLastHeartbeatThenItsLeaveThenItsMessage(t *testing.T) {
	for _, resigns := range []bool{false, true} {
		onEachDelay(t, func(n network, redis *scripted, delay time.Duration) {
			r := n.writer(self)
			newCopies(n, r, "c")
			synctest.Wait()
			ctx, stop := context.WithCancel(n.Context())
			returned := inBackground(func() { r.Run(ctx) })
			expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Heartbeat, "", self)})
			if resigns {
				r.Resign()
			}
			stop()
			time.Sleep(delay)
			expect.Same(n, "sent before the heartbeat is answered", redis.takeSent(), nil)
			redis.answer(first + " 7 1000 5000")
			expect.Same(n, "sent after it", redis.takeSent(), []string{callOf(lua.Leave, self)})
			expect.Same(n, "the tier", r.Serving(), errNoLease)

			time.Sleep(delay)
			expect.Same(n, "it has returned before its leave is answered", returned(), false)
			redis.answer("S")
			time.Sleep(Lease - 1)
			expect.Same(n, "it has returned while writers may wait for it", returned(), false)
			time.Sleep(time.Nanosecond)
			expect.Same(n, "it has returned a lease later", returned(), true)
			expect.Same(n, "sent after its leave", redis.takeSent(), nil)
		})
	}
}

// It may have reached Redis only just now, so the time that has passed ends no lease.
func TestALateAnnouncementStillWaitsForAllThatItsReplySays(t *testing.T) {
	for _, reply := range []string{" 8 300", " 8 0 deafMemberX 300"} {
		onEachDelay(t, func(n network, redis *scripted, delay time.Duration) {
			r := n.writer(self)
			time.AfterFunc(delay, func() { redis.replies <- first + reply })
			expect.Same(n, "the wait after"+reply, n.announce(r), delay+300*ms)
			expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Announce, "", self, string(wire.NewChanged(keysOf("c", "k"))))})
		})
	}
}

// The roster was empty when that heartbeat ran, which says nothing of the members that the announcement met.
func TestAWriterThatFindsTheRosterIdleMeanwhileStillWaitsAndStillFails(t *testing.T) {
	for reply, wait := range map[string]time.Duration{first + " 8 300": 300 * ms, first + " 8 0 deafMemberX 300": 300 * ms, refusal: 0} {
		onScriptedNetwork(t, func(n network, redis *scripted) {
			r := n.writer(self)
			time.AfterFunc(ms, func() {
				r.idleUntil.Store(new(lasting(time.Hour)))
				redis.replies <- reply
			})
			var err error
			took := expect.Timed(func() { err = r.Announce(n.Context(), keysOf("c", "k")) })
			expect.Same(n, "the wait after "+reply, took, ms+wait)
			expect.Same(n, "it fails", err != nil, reply == refusal)
		})
	}
}
