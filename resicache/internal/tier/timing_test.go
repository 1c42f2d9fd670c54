package tier

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests run in virtual time, and look at each lease just before its end and at it.

const ms = time.Millisecond

// network is stores on one primary, which is new. They send a heartbeat only when a test says so.
type network struct {
	*testing.T
	server     *memredis.Server
	clustered  bool // the stores have Cluster clients
	switchTime time.Duration
}

func onNetwork(t *testing.T, test func(network)) {
	synctest.Test(t, func(t *testing.T) {
		n := network{T: t, server: memredis.New(t)}
		n.server.SetInfo("role:master master_replid:primary1 second_repl_offset:-1")
		test(n)
	})
}

func (n network) client() redis.UniversalClient {
	const addr = "127.0.0.1:0"
	if !n.clustered {
		return n.server.NewClient(&redis.Options{Addr: addr})
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		NewClient: n.server.NewClient,
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 1<<14 - 1, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
		},
	})
}

func (n network) writer(id string) *Roster {
	rdb := n.client()
	l, err := link.New(rdb, link.Config{
		Namespace: "rc", Timeout: time.Minute, Fence: true, SwitchTime: n.switchTime, Breaker: func(error) {}, Failover: func(bool) {},
	})
	if err != nil {
		n.Fatal(err)
	}
	n.Cleanup(func() { _ = rdb.Close() })
	n.Cleanup(func() { _ = l.Close() })
	r := New(l, id)
	l.Start()
	synctest.Wait()
	return r
}

// member returns a store that has been listed for one lease, and whose last heartbeat was just now.
func (n network) member() (*Roster, *Copies[string, string]) {
	r := n.writer(self)
	copies := newCopies(n, r, "c")
	synctest.Wait()
	r.heartbeat()
	for range 4 {
		expect.Same(n, "a copy is kept in the first lease", copies.Snapshot("k"), Snapshot{})
		time.Sleep(link.Beat)
		r.heartbeat()
	}
	return r, copies
}

func (n network) onScript(script *lua.Script, fault func() error) {
	n.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && cmd.Args()[1] == script.SHA {
			return fault()
		}
		return nil
	})
}

func refuse() error { return memredis.Refusal("BUSY Redis is busy") }

// announce returns how long a writer waits.
func (n network) announce(r *Roster) time.Duration {
	began := time.Now()
	expect.Same(n, "the announcement", r.Announce(n.Context(), keysOf("c", "k")), nil)
	return time.Since(began)
}

func TestEitherClockEndsALease(t *testing.T) {
	end := Moment{10, 100}.add(5)
	expect.Same(t, "before its end", []bool{Moment{14, 104}.before(end), Moment{15, 104}.before(end), Moment{14, 105}.before(end)}, []bool{true, false, false})
}

func TestAWriterWaitsForAnAcknowledgementOrTheEndOfTheLease(t *testing.T) {
	onNetwork(t, func(n network) {
		writer := n.writer(writerA)
		_, copies := n.member()
		keep(copies, "k")
		time.Sleep(300 * ms)
		expect.Same(n, "the wait for a member that answers", n.announce(writer), 0)
		expect.Same(n, "its copy", served(copies, "k"), false)
		n.onScript(lua.Acknowledge, refuse)
		expect.Same(n, "the wait for one that does not", n.announce(writer), 700*ms)
	})
}

func TestAWriterWaitsOutANewPrimaryAndSkipsOnlyARosterThatWasIdleWithinALease(t *testing.T) {
	onNetwork(t, func(n network) {
		r := n.writer(writerA)
		time.Sleep(300 * ms)
		r.heartbeat()
		ctx, cancel := context.WithTimeout(n.Context(), 100*ms)
		defer cancel()
		expect.Same(n, "a caller who leaves", r.Announce(ctx, keysOf("c")), context.DeadlineExceeded)
		expect.Same(n, "the wait on a new primary", n.announce(r), 600*ms)

		r.heartbeat()
		n.onScript(lua.Announce, refuse)
		time.Sleep(950*ms - 1)
		n.announce(r)
		time.Sleep(time.Nanosecond)
		expect.Same(n, "it announces once that heartbeat is too old", r.Announce(n.Context(), keysOf("c")) != nil, true)
	})
}

func TestAMemberAcknowledgesOnlyTheChangesOfOthers(t *testing.T) {
	onNetwork(t, func(n network) {
		r, _ := n.member()
		for i, c := range []struct {
			writer, changed string
			sent            int
		}{{writerA, "12345678", 1}, {writerA, "", 0}, {self, "12345678", 0}} {
			sent := 0
			n.onScript(lua.Acknowledge, func() error {
				sent++
				return nil
			})
			r.onAnnounce(message(first, i, c.writer, c.changed))
			synctest.Wait()
			expect.Same(n, fmt.Sprint("acknowledgements of ", c), sent, c.sent)
		}
	})
}

func TestAMemberThatMissedAnnouncementsStaysOffForOneLease(t *testing.T) {
	onNetwork(t, func(n network) {
		r, _ := n.member()
		n.server.HSet("rc:{#}:roster", "sequence", "5")
		r.heartbeat()
		r.heartbeat()
		synctest.Wait()
		expect.Same(n, "how far it has skipped, and the subscriptions that it has ended", []uint64{r.applied.Sequence, r.breaks}, []uint64{5, 1})
		mayBeListed := func() bool {
			synctest.Wait()
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.mayBeListed()
		}
		time.Sleep(Lease - 1)
		expect.Same(n, "it may be listed just before the end", mayBeListed(), false)
		time.Sleep(time.Nanosecond)
		expect.Same(n, "it may be listed at the end", mayBeListed(), true)
	})
}

func TestAHeartbeatThatOverlapsABreakOrAResignationGivesNoLease(t *testing.T) {
	for name, event := range map[string]func(*Roster){"a break": (*Roster).Void, "a resignation": (*Roster).Resign} {
		onNetwork(t, func(n network) {
			r, _ := n.member()
			n.onScript(lua.Heartbeat, func() error {
				event(r)
				return nil
			})
			r.heartbeat()
			expect.Same(n, "after "+name, r.Serving(), errNoLease)
		})
	}
}

func TestALeaveWaitsForItsMessageOnlyIfThatWasSent(t *testing.T) {
	for name, c := range map[string]struct {
		before func(network, *Roster)
		wait   time.Duration
	}{
		"arrives": {func(network, *Roster) {}, 0},
		"is lost": {func(_ network, r *Roster) {
			r.link.Listen(wire.AcksChannel(self), link.Listener{Message: func(string) {}})
		}, Lease},
		"is never sent":   {func(n network, _ *Roster) { n.onScript(lua.Leave, refuse) }, 0},
		"has no listener": {func(_ network, r *Roster) { r.calls = wire.NewRoster(r.link.Home, writerA) }, 0},
	} {
		onNetwork(t, func(n network) {
			r, _ := n.member()
			c.before(n, r)
			synctest.Wait()
			began := time.Now()
			r.leave()
			expect.Same(n, "the wait if the message "+name, time.Since(began), c.wait)
			r.heartbeat()
			expect.Same(n, "it is listed again", r.listed, false)
		})
	}
}

func TestAnAcknowledgementIsRememberedForOneLease(t *testing.T) {
	onNetwork(t, func(n network) {
		r := n.writer(writerA)
		time.Sleep(Lease)
		r.onAcknowledge(message(first, 9, self, ""))
		for _, step := range []struct {
			wait time.Duration
			kept int
		}{{Lease, 1}, {1, 0}} {
			time.Sleep(step.wait)
			r.heartbeat()
			expect.Same(n, "acknowledgements", len(r.acks), step.kept)
		}
	})
}

func TestACopyIsServedUntilItsEntryExpiresAndCountsAsUsedNowAndThen(t *testing.T) {
	onNetwork(t, func(n network) {
		r, copies := n.member()
		began := r.link.Now()
		copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Expires: began + 100*ms})
		held, _ := copies.held.GetEntryQuietly("k")
		for _, step := range []struct {
			at, touched time.Duration
			kind        wire.Kind
		}{{0, 0, wire.Value}, {50*ms - 1, 0, wire.Value}, {50 * ms, 50 * ms, wire.Value}, {100*ms - 1, 50 * ms, wire.Value}, {100 * ms, 50 * ms, wire.Empty}} {
			expect.Same(n, fmt.Sprint("the copy at ", step.at), copies.Serve("k", r.Now().add(step.at), new(string)), step.kind)
			expect.Same(n, fmt.Sprint("its last use at ", step.at), time.Duration(held.Value.touched.Load())-began, step.touched)
		}
	})
}

func TestARunningMemberKeepsItsLeaseAndLeavesAtItsEnd(t *testing.T) {
	onNetwork(t, func(n network) {
		r, copies := n.member()
		ctx, stop := context.WithTimeout(n.Context(), 3*Lease)
		defer stop()
		keep(copies, "k")
		go r.Run(ctx)
		time.Sleep(2 * Lease)
		expect.Same(n, "served after two leases", served(copies, "k"), true)
		time.Sleep(Lease + ms)
		expect.Same(n, "served, and listed, after its end", []any{served(copies, "k"), n.server.HGet("rc:{#}:roster", "@"+self)}, []any{false, ""})
	})
}

func TestAWriterWaitsForEveryMemberButItselfUnlessItsCallerLeaves(t *testing.T) {
	onNetwork(t, func(n network) {
		r, _ := n.member()
		now := time.Now().UnixMilli()
		n.server.HSet("rc:{#}:roster", "@yDeafMember", fmt.Sprint(now, now+200), "@zDeafMember", fmt.Sprint(now, now+600))
		ctx, cancel := context.WithTimeout(n.Context(), 100*ms)
		defer cancel()
		expect.Same(n, "a caller who leaves", r.Announce(ctx, keysOf("c")), context.DeadlineExceeded)
		expect.Same(n, "the wait of one who stays", n.announce(r), 500*ms)
	})
}

func TestACopyIsKeptFromTheMomentThatTheFirstLeaseEnds(t *testing.T) {
	l := lease{from: 5, until: Moment{9, 9}}
	expect.Same(t, "kept", []bool{l.keepsCopies(Moment{4, 4}), l.keepsCopies(Moment{5, 5})}, []bool{false, true})
}

func TestACopyIsServedOnlyIfItCanBeDecodedAndItsTagsStand(t *testing.T) {
	r, _ := listed(t)
	var failure error
	copies, _ := NewCopies[string](r, Config[string]{Cache: "d", Tags: "#tag", MaxEntries: 1, Decode: func(payload string) (string, error) { return payload, failure }})
	copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: []Snapshot{copies.TagSnapshot("t")}, Expires: time.Hour, Body: wire.NewBody(wire.Value, 0, nil)})
	expect.Same(t, "served", served(copies, "k"), true)
	failure = refuse()
	expect.Same(t, "served if decoding fails", served(copies, "k"), false)
	failure = nil
	r.Forget(keysOf("#tag", "t"))
	expect.Same(t, "served after its tag has changed", served(copies, "k"), false)
}

// deaf lists members that never answer by themselves, each for one more lease.
func (n network) deaf(members ...string) {
	now := time.Now().UnixMilli()
	for _, member := range members {
		n.server.HSet("rc:{#}:roster", "@"+member, fmt.Sprint(now, now+Lease.Milliseconds()))
	}
}

func TestOnlyEachMembersAcknowledgementOfThisAnnouncementEndsTheWait(t *testing.T) {
	members := []string{"memberXXXXX", "memberYYYYY", "memberZZZZZ"}
	for _, last := range members {
		onNetwork(t, func(n network) {
			r, _ := n.member()
			n.deaf(members...)
			waited := make(chan time.Duration)
			go func() { waited <- n.announce(r) }()
			synctest.Wait()
			incarnation := n.server.HGet("rc:{#}:roster", "incarnation")
			for _, member := range members {
				if member != last {
					r.onAcknowledge(message(incarnation, 1, member, ""))
				}
			}
			for _, wrong := range []string{message(incarnation, 0, last, ""), message(second, 5, last, ""), message(incarnation, 1, writerA, "")} {
				r.onAcknowledge(wrong)
				time.Sleep(100 * ms)
			}
			r.onAcknowledge(message(incarnation, 2, last, ""))
			expect.Same(n, "the wait for "+last, <-waited, 300*ms)
		})
	}
}

func TestAWritersOwnCopyIsVoidEvenIfItsAnnouncementFails(t *testing.T) {
	onNetwork(t, func(n network) {
		r, copies := n.member()
		keep(copies, "k")
		n.onScript(lua.Announce, refuse)
		err := r.Announce(n.Context(), keysOf("c", "k"))
		expect.Same(n, "it failed, and the copy is served", []bool{errors.Is(err, link.ErrUnavailable), served(copies, "k")}, []bool{true, false})
	})
}

func TestAWriterWaitsOutALostRosterOnlyIfItLastSawMembers(t *testing.T) {
	for busy, want := range map[bool]time.Duration{true: Lease, false: 0} {
		onNetwork(t, func(n network) {
			r := n.writer(writerA)
			r.heartbeat()
			time.Sleep(Lease)
			if busy {
				n.server.HSet("rc:{#}:roster", "busy", fmt.Sprint(time.Now().Add(Lease).UnixMilli()))
			}
			r.heartbeat()
			n.onScript(lua.Heartbeat, refuse) // a heartbeat that fails tells nothing
			r.heartbeat()
			time.Sleep(Lease)
			n.server.Del("rc:{#}:roster")
			expect.Same(n, fmt.Sprint("the wait if the roster was busy: ", busy), n.announce(r), want)
		})
	}
}

func TestAFailedHeartbeatExtendsNoLeaseAndIsTheReason(t *testing.T) {
	onNetwork(t, func(n network) {
		r, _ := n.member()
		n.onScript(lua.Heartbeat, refuse)
		time.Sleep(Lease - margin)
		r.heartbeat()
		expect.Same(n, "Redis is the reason", errors.Is(r.Serving(), link.ErrUnavailable), true)
	})
}

func TestASecondCacheLeavesTheCopiesOfTheFirstAlone(t *testing.T) {
	onNetwork(t, func(n network) {
		r, copies := n.member()
		keep(copies, "k")
		newCopies(n, r, "d")
		synctest.Wait()
		expect.Same(n, "served", served(copies, "k"), true)
	})
}

func TestABreakTakesBackAnOfferThatWaitsForAnnouncements(t *testing.T) {
	r, _ := listed(t)
	r.onListed(at(first, 8), lasting(time.Hour), 0)
	r.Void()
	r.onAnnounce(message(first, 8, writerA, ""))
	expect.Same(t, "it has a lease", r.lease.Load().keepsCopies(r.Now()), false)
}

func TestAMemberLeavesAsSoonAsItResignsAndOnlyOnce(t *testing.T) {
	onNetwork(t, func(n network) {
		r, _ := n.member()
		var leaves atomic.Int64
		n.onScript(lua.Leave, func() error {
			leaves.Add(1)
			return nil
		})
		ctx, stop := context.WithCancel(n.Context())
		go r.Run(ctx)
		synctest.Wait()
		r.Resign()
		synctest.Wait()
		expect.Same(n, "its listing", n.server.HGet("rc:{#}:roster", "@"+self), "")
		stop()
		synctest.Wait()
		expect.Same(n, "leaves", leaves.Load(), 1)
	})
}

func TestOnAClusterCopiesAreVoidedUntilALeaseAfterTheYouthOfTheRostersPrimary(t *testing.T) {
	const youth = 2 * Lease
	for _, clustered := range []bool{true, false} {
		onNetwork(t, func(n network) {
			n.server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
			n.clustered, n.switchTime = clustered, youth
			end := time.Now().Add(youth + Lease)
			r, copies := n.member()
			for ; time.Until(end) >= 0; time.Sleep(link.Beat) {
				keep(copies, "k")
				r.heartbeat()
				expect.Same(n, fmt.Sprint("served on a Cluster: ", clustered, ", with ", time.Until(end), " left"), served(copies, "k"), !clustered || time.Until(end) == 0)
			}
		})
	}
}
