package link

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestEachPrimaryIsWatchedThroughOneOutageAfterAnother(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.running.Go(c.link.watch)
		synctest.Wait()
		c.lookUp(keyOfA)
		c.lookUp("a")
		for i, key := range []string{keyOfA, "a", keyOfA, "a"} {
			server := []*memredis.Server{c.a, c.b}[i%2]
			server.SetFault(failing("", errReset))
			time.Sleep(maxSilence)
			c.told("breaker open: true", "failover certain: false")
			expect.Is(c, "a lookup on that primary", c.lookUp(key).Err, errBreakerOpen)
			expect.Is(c, "one on the other", c.lookUp([]string{"a", keyOfA}[i%2]).Err, nil)

			server.SetInfo(fmt.Sprintf("role:master master_replid:another%d", i))
			server.SetFault(nil)
			time.Sleep(Beat)
			c.told("failover certain: true", "breaker open: false")
			expect.Is(c, "a lookup after the outage", c.lookUp(key).Err, nil)
		}
	})
}

func TestAPrimaryThatIsGoneLeavesNoOpenBreaker(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		for range breakerFailures {
			a.noteFailure(errReset)
		}
		c.slotsOfA.Store(0)
		time.Sleep(time.Second)
		c.link.Remap(c.Context())
		c.link.watchShard(a)
		c.told("breaker open: true", "breaker open: false")
		_, err := a.probe(c.Context())
		expect.Is(c, "a probe of it", err, errNoSlots)
	})
}

func TestEachSignOfAnOldMapHasItLoadedAgain(t *testing.T) {
	for name, sign := range map[string]func(*cluster, *shard){
		"a failure":  func(_ *cluster, s *shard) { s.noteFailure(errReset) },
		"a redirect": func(_ *cluster, s *shard) { s.hopOf(memredis.Refusal("MOVED 1 " + addrB)) },
	} {
		onCluster(t, func(c *cluster) {
			a := c.shard(addrA)
			time.Sleep(time.Second)
			c.slotsOfA.Store(0)
			sign(c, a)
			time.Sleep(time.Second)
			expect.Same(c, "the map is new after "+name, c.link.SamePrimary(c.Context(), keyOfA, "a"), true)
		})
	}
}

func TestAPrimaryIsYoungFromItsPromotionWhateverItLoses(t *testing.T) {
	for before, after := range map[string]string{firstPrimary: secondPrimary, noInfo: noInfo} {
		onPrimary(t, func(f *fixture) {
			f.link.SwitchTime = time.Minute
			f.server.SetInfo(before)
			expect.Same(f, "the youth of the first", f.probe().YoungFor(f.link.Now()), 0)
			f.server.SetInfo(after)
			f.server.FlushAll()
			f.server.Direct.ScriptFlush(f.Context())
			view := f.probe()
			expect.Same(f, "the youth of the second", view.YoungFor(f.link.Now()), time.Minute)
			expect.Same(f, "what scripts are told", view.sharedArgs(), wire.SharedArgs{
				Identity: view.record.Identity, Fenced: true, Channels: "rc:{#}:0:", YoungUntil: view.clock + time.Minute,
			})
			if after != noInfo {
				time.Sleep(time.Second)
				f.server.FlushAll()
				expect.Same(f, "its age without its record", f.probe().PrimaryFor(f.link.Now()), time.Second)
			}
		})
	}
}

func TestAStoreThatLosesTheRaceForARecordTakesTheWinners(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetInfo(noInfo)
		rival := f.link.newShard(f.server.Direct)
		var winner *View
		f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			if cmd.NoRetry() && winner == nil { // only the loading of a witness may not be resent
				winner, _ = rival.identify(ctx, wire.RecordKey("rc", 0), nil)
			}
			return nil
		})
		expect.Same(f, "its record", f.probe().record, winner.record)
	})
}

func TestAServerWithoutINFOIsAskedWhatItIs(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.only.rdb.Options().OnConnect = func(context.Context, *redis.Conn) error { return nil }
		role := "master"
		f.server.Server().SetPreHook(func(client *miniserver.Peer, command string, _ ...string) bool {
			switch command {
			case "HELLO":
				client.WriteMapLen(1)
				client.WriteBulk("role")
				client.WriteBulk(role)
			case "INFO", "CLIENT":
				client.WriteBulk("id=1 db=7")
			default:
				return false
			}
			return true
		})
		expect.Same(f, "its channels", f.probe().channels, "rc:{#}:7:")
		expect.Same(f, "its channels at the next probe", f.probe().channels, "rc:{#}:7:")
		role = "replica"
		_, err := f.link.only.probe(f.Context())
		expect.Is(f, "a replica that takes writes", err, errReplica)
	})
}

func TestCachingIsReportedWhenItEndsAndWhenItResumes(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetFault(failing(":probe", noScript))
		f.probe()
		f.told("caching: false")
		f.server.SetFault(nil)
		expect.Same(f, "the server, once it is alone again", kindOf(f.probe()), "byInfo fenced named")
		f.told("caching: true")
	})
}

func TestAMapThatLacksEveryPrimaryFailsCallsUntilItIsLoadedAgain(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		c.lookUp(keyOfA)
		c.slotsOfA.Store(emptyMap)
		c.link.Remap(c.Context())
		reply := c.lookUp(keyOfA)
		expect.Is(c, "a lookup", reply.Err, ErrUnavailable)
		expect.Is(c, "a subscription", c.link.receive(c.Context(), nil), ErrUnavailable)
		expect.Same(c, "the lookup was sent, and its primary has lost its slots", []bool{reply.Sent, a.lostAllSlots()}, []bool{false, false})

		time.Sleep(time.Second)
		c.slotsOfA.Store(allSlots / 2)
		c.lookUp(keyOfA)
		time.Sleep(time.Second)
		expect.Is(c, "a lookup after one that failed", c.lookUp(keyOfA).Err, nil)
	})
}

func TestALinkProbesListensAndMeasuresFromStartToClose(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.Listen("news", Listener{})
		f.link.Start()
		time.Sleep(Beat)
		synctest.Wait()
		expect.Is(f, "its subscription", f.link.Listening("news"), nil)
		expect.Same(f, "its last probe, and whether it measures", []any{f.link.only.view.Load().sent, f.link.cpu.due > 0}, []any{Beat, true})
		expect.Is(f, "Close", f.link.Close(), nil)
		f.server.TakeLog()
		time.Sleep(time.Minute)
		expect.Same(f, "the commands and the wait for a CPU after Close", []any{len(sent(f.server)), f.link.starved()}, []any{0, false})
	})
}

// Stores share the record, so one without the fence must write what those with it need.
func TestAPromotedPrimarysRecordHasItsYouthWhicheverStoreWritesIt(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		for _, fence := range []bool{false, true} {
			l.link.Fence = fence
			l.probe()
			time.Sleep(time.Hour)
			l.failOver()
			l.probe()

			l.link.Fence = true
			l.link.only.view.Store(nil)
			expect.Same(l, fmt.Sprint("its youth for a new store, after one with the fence ", fence), l.probe().YoungFor(l.link.Now()), time.Minute)
		}
	})
}
