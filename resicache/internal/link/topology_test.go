package link

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestAPrimaryIsProbedAtEveryBeatWhateverHasBecomeOfIt(t *testing.T) {
	const beats = 40
	for _, failure := range []error{errReset, notYours, isAReplica, lacksReplicas} {
		for _, everReached := range []bool{false, true} {
			onCluster(t, func(c *cluster) {
				what := fmt.Sprintf("%v, ever reached %t: ", failure, everReached)
				if everReached { // neither option has a say
					c.link.Fence, c.link.Timeout = false, time.Minute
				}
				c.link.running.Go(c.link.watch)
				synctest.Wait()
				if everReached {
					c.lookUp(keyOfA)
				}
				c.a.SetFault(failing("", failure))
				c.lookUp(keyOfA)
				c.a.TakeLog()
				time.Sleep(beats * Beat)
				synctest.Wait()
				expect.Same(c, what+"the probes", len(sent(c.a)), beats)
				expect.Is(c, what+"a lookup", c.lookUp(keyOfA).Err, errBreakerOpen)

				c.a.SetFault(nil)
				for range 2 {
					time.Sleep(Beat)
					synctest.Wait()
					reply := c.lookUp(keyOfA)
					expect.Same(c, what+"a lookup goes by this beat's probe", reply.Err == nil && reply.View.sent == c.link.Now(), true)
					expect.Same(c, what+"the state once it is back", c.link.State(), State{})
				}
			})
		}
	}
}

func TestSilenceIsReportedAtTheLastBeatWithinASecondOfTheLastProbe(t *testing.T) {
	for name, view := range map[string]View{
		"one with INFO": {named: true, byInfo: true, fenced: true}, "one without": {fenced: true}, "one with no fence": {},
		"miniredis": {embedded: true}, "a proxy": {routed: true, perKey: true, fenced: true, unfit: errRouter},
	} {
		for _, c := range []struct {
			fault                        memredis.Fault
			phase, timeout, cpuLag, want time.Duration
		}{
			{fault: failing("", errReset), timeout: ms, want: maxSilence},
			{fault: hang, phase: 1, timeout: time.Minute, want: maxSilence - Beat + 1},
			{fault: failing("", busy), phase: Beat - 1, timeout: testTimeout, cpuLag: time.Second, want: maxSilence - 1},
		} {
			onPrimary(t, func(f *fixture) {
				f.link.Fence = view.fenced
				f.link.Timeout = c.timeout
				f.link.SwitchTime = time.Minute
				f.link.Breaker = func(error) {}
				f.link.only.view.Store(&view)
				f.link.cpu.last = c.cpuLag
				f.server.SetFault(c.fault)
				time.Sleep(c.phase)
				f.link.running.Go(f.link.watch)
				time.Sleep(c.want - c.phase - 1)
				f.told()
				time.Sleep(time.Nanosecond)
				f.told("failover certain: false")
				if f.Failed() {
					f.Logf("on %s, with beats %v after its probe", name, c.phase)
				}
			})
		}
	}
}

func TestAPrimaryThatLosesItsSlotsInAnOutageIsAFailoverAndMayComeBack(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.Breaker = func(error) {}
		c.link.running.Go(c.link.watch)
		c.lookUp(keyOfA)
		c.lookUp("a")
		c.a.SetFault(failing("", isAReplica))
		time.Sleep(maxSilence + ms)
		c.told("failover certain: false", "failover certain: false")

		c.slotsOfA.Store(0)
		c.link.Remap(c.Context())
		time.Sleep(2*Beat - ms)
		c.told("failover certain: true")
		expect.Same(c, "the state", c.link.State(), State{})
		expect.Same(c, "the last probe of the other", c.shard(addrB).view.Load().sent, c.link.Now())

		c.a.SetFault(nil)
		c.slotsOfA.Store(allSlots / 2)
		c.link.Remap(c.Context())
		reply := c.lookUp(keyOfA)
		expect.Same(c, "it answers again", reply.Err == nil && reply.View.Trusts("primary1"), true)
	})
}

// answersShards has a server reply to CLUSTER SHARDS, by which one primary may have failed.
func answersShards(server *memredis.Server, failedPort func() int, rest miniserver.Hook) {
	server.Server().SetPreHook(func(client *miniserver.Peer, command string, args ...string) bool {
		if command != "CLUSTER" || args[0] != "shards" {
			return rest(client, command, args...)
		}
		client.WriteLen(2)
		for i, port := range []int{1, 2} {
			health := "online"
			if port == failedPort() {
				health = "failed"
			}
			client.WriteRaw(fmt.Sprintf("%%2\r\n+slots\r\n*2\r\n:%d\r\n:%d\r\n+nodes\r\n*1\r\n", i*firstOfB, i*firstOfB+lastOfA))
			client.WriteRaw(fmt.Sprintf("%%4\r\n+endpoint\r\n+127.0.0.1\r\n+port\r\n:%d\r\n+role\r\n+master\r\n+health\r\n+%s\r\n", port, health))
		}
		return true
	})
}

func TestAPrimaryThatTheMapCallsFailedKeepsItsSlotsAndHoldsUpNoOther(t *testing.T) {
	for port, keys := range map[int]struct{ failed, sound string }{1: {keyOfA, "a"}, 2: {"a", keyOfA}} {
		onCluster(t, func(c *cluster) {
			var failedPort atomic.Int64
			r := newResharding(c)
			for name, server := range map[string]*memredis.Server{"a": c.a, "b": c.b} {
				answersShards(server, func() int { return int(failedPort.Load()) }, r.answerAs(name))
			}
			c.open(redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addrA}, NewClient: c.link.cluster.Options().NewClient}))
			setFailed := func(port int) {
				synctest.Wait()
				failedPort.Store(int64(port))
				c.link.Remap(c.Context())
			}

			setFailed(port)
			c.link.tryMap()
			expect.Is(c, "a lookup on the other", c.lookUp(keys.sound).Err, nil)
			expect.Is(c, "a write on it", c.invalidate(keys.failed).Err, ErrUnavailable)
			w := r.sweep()
			visited, err := c.sweep(w)
			expect.Is(c, "a sweep", err, ErrUnavailable)
			expect.Same(c, "the keys that it visited", len(visited), len(r.keys)/2)

			setFailed(0)
			visited, err = c.sweep(w)
			expect.Same(c, "the keys and the error of its retry", []any{len(visited), err}, []any{len(r.keys) / 2, nil})

			setFailed(port)
			for _, addr := range []string{addrA, addrB} {
				expect.Same(c, addr+" has lost its slots", c.shard(addr).lostAllSlots(), false)
			}
		})
	}
}

func TestAPrimaryWithOneSlotHasAKeyForItsRecord(t *testing.T) {
	// The slot that is reached last, as numbers are tried for hash tags.
	var lastTag int
	reached := map[int]bool{}
	for tag := 0; len(reached) < allSlots; tag++ {
		reached[slotOf(strconv.Itoa(tag))] = true
		lastTag = tag
	}
	slot := slotOf(strconv.Itoa(lastTag))
	onCluster(t, func(c *cluster) {
		a, b := []redis.ClusterNode{{Addr: addrA}}, []redis.ClusterNode{{Addr: addrB}}
		c.link.cluster.Options().ClusterSlots = func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: slot - 1, Nodes: b}, {Start: slot, End: slot, Nodes: a}, {Start: slot + 1, End: allSlots - 1, Nodes: b}}, nil
		}
		view, err := c.shard(addrA).probe(c.Context())
		expect.Same(c, "it has its record", err == nil && view.recordKey == wire.RecordKey("rc", lastTag), true)
	})
}

func TestAPrimaryOfAClusterIsFencedLikeALoneOne(t *testing.T) {
	onCluster(t, func(c *cluster) {
		l := &lineage{fixture: c.fixture, access: infoForNone}
		c.a.Server().SetPreHook(l.answer)
		c.link.SwitchTime = time.Minute
		a := c.shard(addrA)
		a.rdb.Options().DB = 3
		old := c.lookUp(keyOfA).View
		expect.Same(c, "its kind and channels", []string{kindOf(old), old.channels}, []string{"fenced perKey", "rc:{#}:3:"})

		for name, fault := range map[string]memredis.Fault{"takes writes": nil, "refuses them": failing("eval", isAReplica)} {
			l.replica = true
			c.a.SetFault(fault)
			_, err := a.probe(c.Context())
			expect.Is(c, "a probe of a replica that "+name, err, errReplica)
			l.replica = false
			c.a.SetFault(nil)
			view := c.lookUp(keyOfA).View
			expect.Same(c, "it trusts its old entries, and its youth", []any{view.Trusts(old.record.Identity), view.YoungFor(c.link.Now())}, []any{false, time.Minute})
			c.told("failover certain: false", "failover certain: true")
			old = view
		}
	})
}

func TestAPrimaryThatLosesTheSlotOfItsRecordStaysWhatItWas(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.SwitchTime = time.Minute
		b := c.shard(addrB)
		old := c.lookUp("a").View
		time.Sleep(Beat)
		c.slotsOfA.Store(int64(slotOf(old.recordKey) + 1))
		c.link.Remap(c.Context())
		c.link.watchShard(b)
		c.told()
		view := b.view.Load()
		expect.Same(c, "its record is in a slot that it has", slotOf(view.recordKey) > slotOf(old.recordKey), true)
		expect.Same(c, "its identity and youth", []any{view.record.Identity, view.YoungFor(c.link.Now())}, []any{"primary2", time.Minute - Beat})
	})
}

// Under another key, it would have a record that other stores do not share.
func TestAProbeLeavesItsRecordsKeyOnlyWhileThatIsRedirected(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		usual := c.lookUp(keyOfA).View.recordKey
		for failure, moves := range map[error]bool{movedToB: true, askB: true, keyLeft: true, busy: false, errReset: false, lacksReplicas: false} {
			c.a.SetFault(failing(usual, failure))
			view, err := a.probe(c.Context())
			expect.Same(c, fmt.Sprint("it goes on after ", failure), err == nil && view.recordKey != usual, moves)
			c.a.SetFault(nil)
			view, err = a.probe(c.Context())
			expect.Same(c, fmt.Sprint("it is back after ", failure), err == nil && view.recordKey == usual, true)
		}
	})
}

func TestSocketsGiveUpJustAfterTheLinkWhateverTheClientsOwnTimeouts(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		for _, own := range []time.Duration{-1, ms, time.Hour} {
			client := f.server.NewClient(&redis.Options{Addr: "127.0.0.1:0", ReadTimeout: own, WriteTimeout: own})
			before := client.Options().ReadTimeout
			f.open(client)
			ours := f.link.only.rdb.Options()
			expect.Same(f, "the link's and the user's", []time.Duration{ours.ReadTimeout, ours.WriteTimeout, client.Options().ReadTimeout},
				[]time.Duration{testTimeout * 9 / 8, testTimeout * 9 / 8, before})
		}
	})
}
