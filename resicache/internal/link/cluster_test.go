package link

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// The addresses of a cluster's primaries, which nothing dials, and a key that the first has.
const addrA, addrB, keyOfA = "127.0.0.1:1", "127.0.0.1:2", "b"

// cluster is two primaries. They know nothing of slots: a test says who redirects.
type cluster struct {
	*fixture
	a, b     *memredis.Server
	slotsOfA atomic.Int64 // the rest are B's; or else noMap or emptyMap
}

const noMap, emptyMap = -1, -2

func onCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{a: memredis.New(t), b: memredis.New(t)}
		c.fixture = &fixture{T: t, server: c.a}
		c.a.SetInfo(firstPrimary)
		c.b.SetInfo(secondPrimary)
		c.slotsOfA.Store(allSlots / 2)
		c.open(redis.NewClusterClient(&redis.ClusterOptions{
			ClusterSlots: c.slots,
			NewClient: func(o *redis.Options) *redis.Client {
				return map[string]*memredis.Server{addrA: c.a, addrB: c.b}[o.Addr].NewClient(o)
			},
		}))
		test(c)
	})
}

func (c *cluster) slots(context.Context) ([]redis.ClusterSlot, error) {
	split := int(c.slotsOfA.Load())
	switch split {
	case noMap:
		return nil, errReset
	case emptyMap:
		return nil, nil
	}
	slots := []redis.ClusterSlot{{Start: split, End: allSlots - 1, Nodes: []redis.ClusterNode{{Addr: addrB}}}}
	if split > 0 {
		slots = append(slots, redis.ClusterSlot{End: split - 1, Nodes: []redis.ClusterNode{{Addr: addrA}}})
	}
	return slots, nil
}

func (c *cluster) shard(addr string) *shard {
	c.Helper()
	c.link.tryMap()
	s, err := c.link.shardAt(c.Context(), addr)
	if err != nil {
		c.Fatal(err)
	}
	return s
}

func TestEachPrimaryKeepsItsRecordUnderItsFirstSlotThatStays(t *testing.T) {
	onCluster(t, func(c *cluster) {
		var ofA []string
		for tag := 0; len(ofA) < 9; tag++ {
			if key := wire.RecordKey("rc", tag); slotOf(key) < allSlots/2 {
				ofA = append(ofA, key)
			}
		}
		for moving := range ofA {
			c.a.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "eval" && slices.Contains(ofA[:moving], cmd.Args()[3].(string)) {
					return memredis.Refusal("ASK 1 " + addrB)
				}
				return nil
			})
			view, err := c.shard(addrA).probe(c.Context())
			expect.Same(c, fmt.Sprint("a probe fails with moving slots: ", moving), err != nil, moving == 8)
			if err == nil {
				expect.Same(c, "the record's key", view.recordKey, ofA[moving])
			}
		}
		expect.Same(c, "the state", c.link.State(), State{})
	})
}

func TestALookupFollowsRedirectsAndGetsTheViewOfWhoAnswers(t *testing.T) {
	for redirect, want := range map[memredis.Refusal]string{
		"MOVED 1 " + addrB: "get info", "MOVED 1 :2": "get info", "ASK 1 " + addrB: "asking get info",
	} {
		onCluster(t, func(c *cluster) {
			_, _ = c.shard(addrB).probe(c.Context())
			_ = c.b.Set(keyOfA, "moved")
			c.b.TakeLog()
			c.a.SetFault(failing("get "+keyOfA, redirect))
			reply := c.lookUp(keyOfA)
			expect.Same(c, string(redirect), sent(c.b), []string{want})
			expect.Same(c, string(redirect), reply.Text == "moved" && reply.View.Trusts("primary2"), true)
		})
	}
}

func TestRedirectsEnd(t *testing.T) {
	for redirect, want := range map[memredis.Refusal]int{
		"MOVED 1 " + addrA: 1 + maxHops, "ERR Script attempted to access a non local key": 1 + maxHops, "MOVED 1 127.0.0.1:3": 1,
	} {
		onCluster(t, func(c *cluster) {
			_, _ = c.shard(addrA).probe(c.Context())
			c.a.TakeLog()
			c.a.SetFault(failing("get "+keyOfA, redirect))
			expect.Is(c, string(redirect), c.lookUp(keyOfA).Err, ErrUnavailable)
			expect.Same(c, string(redirect), len(sent(c.a)), want)
		})
	}
}

func TestCallsWaitForTheFirstMapForOneTimeout(t *testing.T) {
	onCluster(t, func(c *cluster) {
		gone, cancel := context.WithCancel(c.Context())
		cancel()
		expect.Is(c, "a caller who has left", c.link.Do(gone, wire.Lookup("k", 0)).Err, context.Canceled)
		expect.Same(c, "the wait", expect.Timed(func() { expect.Is(c, "a lookup", c.lookUp("k").Err, ErrTimeout) }), testTimeout)
		expect.Same(c, "the next wait", expect.Timed(func() { expect.Is(c, "a write", c.invalidate("k").Err, ErrTimeout) }), 0)

		c.slotsOfA.Store(noMap)
		c.link.running.Go(c.link.watch)
		synctest.Wait()
		expect.Is(c, "a lookup with no map", c.lookUp("k").Err, errReset)
		expect.Same(c, "two keys with no map", c.link.SamePrimary(c.Context(), "k", "k"), false)
		time.Sleep(2 * time.Second)
		synctest.Wait() // for the last failure
		expect.Is(c, "the state", c.link.State().Redis, errReset)

		c.slotsOfA.Store(allSlots / 2)
		time.Sleep(time.Second - 1)
		expect.Is(c, "a lookup with a map", c.lookUp("k").Err, nil)
		expect.Is(c, "the state within a second of a failure", c.link.State().Redis, errReset)
		time.Sleep(time.Nanosecond)
		expect.Is(c, "the state after that", c.link.State().Redis, nil)
		expect.Same(c, "two keys", []bool{c.link.SamePrimary(c.Context(), keyOfA, "{b}1"), c.link.SamePrimary(c.Context(), keyOfA, "a")}, []bool{true, false})
	})
}

func TestAPrimaryThatLostItsSlotsIsAFailoverIfItWasEverUsed(t *testing.T) {
	for _, used := range []bool{false, true} {
		onCluster(t, func(c *cluster) {
			a := c.shard(addrA)
			defer a.retire() // so that senders which were left behind fail the test, and do not hang it
			if used {
				c.lookUp(keyOfA)
			}
			c.slotsOfA.Store(0)
			c.link.Remap(c.Context())
			c.link.watchShard(a)
			_, watched := c.link.shards.Load(a.node)
			expect.Same(c, "it is still watched", watched, false)
			expect.Is(c, "a call for it", a.lookups.add(c.Context(), wire.Lookup(keyOfA, 0), false).err, errRetired)
			if used {
				c.told("failover certain: true")
			}
			c.told()
		})
	}
}

// answersNodes has a server reply to CLUSTER NODES with the slots that it is to have then.
func answersNodes(server *memredis.Server, id string, slots func() string) {
	server.SetReply("CLUSTER", func() string {
		return fmt.Sprintf("%s 127.0.0.1:0@0 myself,master - 0 0 0 connected %s\nb %s@0 master - 0 0 0 connected\n", id, slots(), addrB)
	})
}

func fixed(text string) func() string { return func() string { return text } }

func (c *cluster) sweep(w *Sweep) (visited []string, _ error) {
	c.link.tryMap()
	err := w.Run(c.Context(), func(keys []string) error {
		visited = append(visited, keys...)
		return nil
	})
	slices.Sort(visited)
	return visited, err
}

func TestASweepGoesOnPastAPrimaryThatFailsAndLaterDoesOnlyThat(t *testing.T) {
	onCluster(t, func(c *cluster) {
		answersNodes(c.a, "a", fixed("0-8191"))
		answersNodes(c.b, "b", fixed("8192-16383"))
		_, _ = c.a.Set(keyOfA, "v"), c.b.Set("a", "v")
		w := c.link.NewSweep("?")
		for _, command := range []string{"eval", "scan", "cluster"} {
			c.a.SetFault(failing(command+" ", busy))
			visited, err := c.sweep(w)
			expect.Same(c, "a sweep without "+command, []bool{err != nil, slices.Contains(visited, "a")}, []bool{true, command == "eval"})
		}
		c.a.SetFault(nil)
		visited, err := c.sweep(w)
		expect.Same(c, "the rest", []any{visited, err}, []any{[]string{keyOfA}, nil})
	})
}

func TestASweepFollowsAMigratingSlotToItsTarget(t *testing.T) {
	onCluster(t, func(c *cluster) {
		slot := slotOf(keyOfA)
		answersNodes(c.a, "a", fixed(fmt.Sprintf("0-8191 [%d->-b]", slot)))
		answersNodes(c.b, "b", fixed(fmt.Sprintf("8192-16383 [%d-<-a]", slot)))
		_, _ = c.a.Set("{b}stays", "v"), c.b.Set("{b}moved", "v")
		visited, err := c.sweep(c.link.NewSweep("{b}*"))
		expect.Same(c, "the sweep", []any{visited, err}, []any{[]string{"{b}moved", "{b}stays"}, nil})
	})
}

func TestASweepGivesUpAfterTwentyPassesInARowThatFinishNoSlot(t *testing.T) {
	onCluster(t, func(c *cluster) {
		began := time.Now()
		answersNodes(c.a, "a", func() string { return fmt.Sprint("2-8191 ", max(2-int(time.Since(began)/(10*50*ms)), 1)) })
		answersNodes(c.b, "b", fixed("8192-16383"))
		_, err := c.sweep(c.link.NewSweep("none"))
		expect.Is(c, "the sweep", err, errUnswept)
		expect.Same(c, "its passes, of which the eleventh finished a slot", time.Since(began)/(50*ms), 11+20)
	})
}

func TestASweepBeginsAgainOnAnotherPrimaryAndRefusesAProxy(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		pages := 0
		f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "scan" {
				pages++
				f.server.SetInfo(secondPrimary)
			}
			return nil
		})
		visit := func([]string) error { return nil }
		expect.Is(f, "a sweep across a failover", f.link.NewSweep("*").Run(f.Context(), visit), nil)
		expect.Same(f, "its pages", pages, 2)
		expect.Is(f, "a visit that fails", f.link.NewSweep("*").Run(f.Context(), func([]string) error { return errReset }), errReset)
		f.server.SetFault(failing(":probe", noScript))
		expect.Is(f, "a sweep through a proxy", f.link.NewSweep("*").Run(f.Context(), visit), errRouted)
	})
}

func TestCloseEndsTheWatchInEveryStateOfTheMap(t *testing.T) {
	for name, maps := range map[string][]int64{"there was never one": {noMap}, "there is one": {allSlots / 2}, "it is lost": {allSlots / 2, noMap}} {
		onCluster(t, func(c *cluster) {
			c.slotsOfA.Store(maps[0])
			c.link.running.Go(c.link.watch)
			for _, slots := range maps {
				c.slotsOfA.Store(slots)
				time.Sleep(2*Beat + time.Millisecond)
			}
			expect.Same(c, "the wait, if "+name, expect.Timed(func() { expect.Is(c, name, c.link.Close(), nil) }), 0)
		})
	}
}
