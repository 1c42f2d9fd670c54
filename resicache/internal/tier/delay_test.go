package tier

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests make each leg of a round trip slow, which shows on which side of it a clock is read.

// trip is how long a script takes to reach Redis, and its reply to come back.
type trip struct{ out, back time.Duration }

func (d trip) total() time.Duration { return d.out + d.back }

// onEachTrip runs a test for each way to be slow. Once it calls slow, the script takes that long.
func onEachTrip(t *testing.T, script *lua.Script, test func(n network, d trip, slow func())) {
	for _, d := range []trip{{out: 200 * ms}, {back: 200 * ms}} {
		t.Run(fmt.Sprint(d.out, " out and ", d.back, " back"), func(t *testing.T) {
			onNetwork(t, func(n network) {
				hook := &slowScript{trip: d, script: script}
				n.server.Direct.AddHook(hook)
				test(n, d, func() { hook.on.Store(true) })
			})
		})
	}
}

type slowScript struct {
	trip
	script *lua.Script
	on     atomic.Bool
}

func (*slowScript) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*slowScript) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s *slowScript) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if s.on.Load() && cmd.Name() == "evalsha" && cmd.Args()[1] == s.script.SHA {
			time.Sleep(s.out)
			defer time.Sleep(s.back)
		}
		return next(ctx, cmd)
	}
}

// A writer cannot tell which leg was slow, so it counts what Redis says is left from the reply.
func TestAWriterCountsItsWaitFromTheReplyToItsAnnouncement(t *testing.T) {
	expect.Long(t)
	for name, c := range map[string]struct {
		before func(network, *Roster)
		wait   func(trip) time.Duration
	}{
		"a member that answers": {func(network, *Roster) {}, trip.total},
		"deaf members": {
			func(n network, _ *Roster) { n.deaf("memberXXXXX", "memberYYYYY") },
			func(d trip) time.Duration { return Lease + d.back },
		},
		"a lost roster": {
			func(n network, _ *Roster) { n.server.Del("rc:{#}:roster") },
			func(d trip) time.Duration { return Lease + d.total() },
		},
		"a deaf member that renews its lease while another answers": {
			func(n network, writer *Roster) {
				n.deaf("memberXXXXX")
				time.AfterFunc(Lease/2, func() {
					n.deaf("memberXXXXX")
					writer.onAcknowledge(message(first, 1, "memberYYYYY", ""))
				})
			},
			func(d trip) time.Duration { return Lease + d.back },
		},
	} {
		onEachTrip(t, lua.Announce, func(n network, d trip, slow func()) {
			writer := n.writer(writerA)
			n.member()
			writer.heartbeat()
			n.announce(writer) // loads the scripts
			c.before(n, writer)
			slow()
			expect.Same(n, "the wait for "+name, n.announce(writer), c.wait(d))
		})
	}
}

func TestASlowAnnouncementWaitsUntilItsPrimaryIsALeaseOld(t *testing.T) {
	onEachTrip(t, lua.Announce, func(n network, _ trip, slow func()) {
		r := n.writer(writerA)
		r.heartbeat()
		n.loaded(lua.Announce)
		slow()
		expect.Same(n, "the wait", n.announce(r), Lease)
	})
}

// loaded spares a script's first run its second round trip.
func (n network) loaded(script *lua.Script) {
	expect.Same(n, "loading "+script.Name, n.server.Direct.ScriptLoad(n.Context(), script.Source).Err(), nil)
}

func TestALeaseRunsFromWhenItsHeartbeatWasSent(t *testing.T) {
	onEachTrip(t, lua.Heartbeat, func(n network, d trip, slow func()) {
		r, copies := n.member()
		slow()
		r.heartbeat()
		keep(copies, "k")
		time.Sleep(950*ms - d.total() - 1)
		expect.Same(n, "served just before its end", []any{served(copies, "k"), r.Serving()}, []any{true, nil})
		time.Sleep(time.Nanosecond)
		expect.Same(n, "served at its end", []any{served(copies, "k"), r.Serving()}, []any{false, errNoLease})
	})
}

func TestCopiesOutlastALeaseOnlyIfTheNextIsAnsweredBeforeItsEnd(t *testing.T) {
	for spare, kept := range map[time.Duration]bool{1: true, 0: false} {
		onEachTrip(t, lua.Heartbeat, func(n network, d trip, slow func()) {
			r, copies := n.member()
			keep(copies, "k")
			time.Sleep(Lease - margin - d.total() - spare)
			slow()
			r.heartbeat()
			expect.Same(n, fmt.Sprint("served with ", spare, " to spare"), []any{served(copies, "k"), r.Serving()}, []any{kept, nil})
		})
	}
}

func TestTheRestOfTheFirstLeaseIsCountedFromTheReply(t *testing.T) {
	onEachTrip(t, lua.Heartbeat, func(n network, d trip, slow func()) {
		r := n.writer(self)
		copies := newCopies(n, r, "c")
		synctest.Wait()
		r.heartbeat()
		time.Sleep(Lease / 2)
		slow()
		r.heartbeat()
		time.Sleep(Lease/2 - d.out - 1)
		expect.Same(n, "a copy is kept just before its end", copies.serves(copies.Snapshot("k")), false)
		time.Sleep(time.Nanosecond)
		expect.Same(n, "a copy is kept at its end", copies.serves(copies.Snapshot("k")), true)
	})
}

func TestARosterIsIdleAsOfWhenItsHeartbeatWasSent(t *testing.T) {
	for primaryFor, idle := range map[time.Duration]bool{Lease - ms: false, Lease: true} {
		onEachTrip(t, lua.Heartbeat, func(n network, d trip, slow func()) {
			r := n.writer(writerA)
			r.heartbeat()
			time.Sleep(primaryFor)
			slow()
			r.heartbeat()
			n.onScript(lua.Announce, refuse)
			skips := func() bool { return r.Announce(n.Context(), keysOf("c")) == nil }
			time.Sleep(Lease - margin - d.total() - 1)
			expect.Same(n, fmt.Sprint("it skips its announcement on a primary of ", primaryFor), skips(), idle)
			time.Sleep(time.Nanosecond)
			expect.Same(n, "it skips it once the heartbeat is too old", skips(), false)
		})
	}
}

func TestOnAClusterAHeartbeatThatWasSentTooSoonAfterTheYouthVoidsCopies(t *testing.T) {
	onEachTrip(t, lua.Heartbeat, func(n network, _ trip, slow func()) {
		n.server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
		n.clustered, n.switchTime = true, Lease/2
		r, copies := n.member()
		time.Sleep(n.switchTime - ms)
		slow()
		for _, kept := range []bool{false, true} {
			keep(copies, "k")
			r.heartbeat()
			expect.Same(n, "served", served(copies, "k"), kept)
		}
	})
}

func TestSlowHeartbeatsKeepTheirPaceAndNoneLandsAfterTheLeave(t *testing.T) {
	for name, resigns := range map[string]bool{"its end": false, "a resignation": true} {
		onEachTrip(t, lua.Heartbeat, func(n network, _ trip, slow func()) {
			r, _ := n.member()
			var beats atomic.Int64
			n.onScript(lua.Heartbeat, func() error {
				beats.Add(1)
				return nil
			})
			slow()
			ctx, stop := context.WithCancel(n.Context())
			go r.Run(ctx)
			time.Sleep(4*link.Beat + ms)
			expect.Same(n, "heartbeats", beats.Load(), 5)
			if resigns {
				r.Resign()
			} else {
				stop()
			}
			time.Sleep(link.Beat)
			expect.Same(n, "its listing after "+name, n.server.HGet("rc:{#}:roster", "@"+self), "")
			stop()
			time.Sleep(Lease)
		})
	}
}
