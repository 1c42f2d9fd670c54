package resicache_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/router"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// updateAtOnce has each key updated by a goroutine of its own, so that they share batches.
func (c *instance) updateAtOnce(keys []string, value string) {
	c.w.Helper()
	errs := make([]error, len(keys))
	var writers sync.WaitGroup
	for i, key := range keys {
		writers.Go(func() { errs[i] = c.Update(c.w.ctx, key, c.w.write(key, value)) })
	}
	writers.Wait()
	for _, err := range errs {
		ok(c.w, err)
	}
}

func TestPlainClientOnAOneShardCluster(t *testing.T) {
	on(t, server.Options{Config: []string{"cluster-enabled yes"}}, func(w *world) {
		ok(w, w.redis.ClusterAddSlotsRange(w.ctx, 0, 16383).Err())
		eventually(w, "the cluster is up", func() bool { return strings.Contains(w.redis.ClusterInfo(w.ctx).Val(), "cluster_state:ok") })
		c := w.cache(options{})
		keys, rows := w.putMany(100)
		equal(w, c.many(keys...), rows)
		equal(w, c.many(keys...), rows)
		equal(w, w.loads(), 1)
		c.updateAtOnce(keys, "new")
		for _, key := range keys {
			c.loads(key, "new")
		}
		ok(w, c.Clear(w.ctx))
		c.loads(keys[0], "new")
	})
}

func TestPlainClientOnOneOfSeveralShardsIsToldWhatToUse(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		w.put("k", "v")
		for _, shard := range w.servers.Nodes() {
			c := w.over(redis.NewClient(&redis.Options{Addr: shard.Addr()}), storeOptions{}).cache(options{})
			c.bypasses("k", "v")
			mentions(w, c.Health().Routing.Error(), "ClusterClient")
		}
	})
}

// throughRouter returns a client of two more servers, behind a proxy that routes by key.
func (w *world) throughRouter(forwardKeyless bool) redis.UniversalClient {
	front, err := router.Start(router.Options{
		Servers: []string{w.servers.Addr(), server.ForTest(w.T, server.Options{}).Addr()}, ForwardKeyless: forwardKeyless,
	})
	ok(w, err)
	w.Cleanup(func() { ok(w, front.Close()) })
	return redis.NewClient(&redis.Options{Addr: front.Addr()})
}

func TestNothingIsCachedBehindAProxyThatRoutesByKey(t *testing.T) {
	t.Parallel()
	for name, forwardKeyless := range map[string]bool{"it refuses INFO": false, "it forwards INFO": true} {
		t.Run(name, func(t *testing.T) {
			onReal(t, func(w *world) {
				c := w.over(w.throughRouter(forwardKeyless), storeOptions{}).cache(options{})
				keys, _ := w.putMany(100)
				c.many(keys...)
				c.updateAtOnce(keys, "new")
				for _, key := range keys {
					c.bypasses(key, "new")
				}
				mentions(w, c.Health().Routing.Error(), "proxy", "NoFailoverFence")
			})
		})
	}
}

func TestProxyThatRoutesByKeyWorksWithoutTheFailoverFence(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.over(w.throughRouter(true), storeOptions{NoFailoverFence: true}).cache(options{})
		c.unwell = true
		keys, _ := w.putMany(100)
		c.many(keys...)
		c.hits(keys[0], keys[0])
		c.updateAtOnce(keys, "new")
		for _, key := range keys {
			c.loads(key, "new")
		}
		is(w, c.Clear(w.ctx), resicache.ErrNotInvalidated)
	})
}

func TestProxyInFrontOfOneServerThatRefusesInfo(t *testing.T) {
	onReal(t, func(w *world) {
		front, err := router.Start(router.Options{Servers: []string{w.servers.Addr()}})
		ok(w, err)
		w.Cleanup(func() { ok(w, front.Close()) })
		c := w.over(redis.NewClient(&redis.Options{Addr: front.Addr()}), storeOptions{}).cache(options{})
		c.warm("k", "old")
		c.hits("k", "old")
		w.rollBack(func() { ok(w, c.Update(w.ctx, "k", w.write("k", "new"))) })
		c.settles("k", "new")
	})
}

// The store's first batch there is grouped for a server that takes several keys in one command.
func TestBatchThatMeetsAServerInClusterModeMixesUpNoKeys(t *testing.T) {
	onReal(t, func(w *world) {
		oneShard := server.ForTest(w.T, server.Options{Topology: server.Cluster, Shards: 1})
		keys, rows := w.putMany(3)
		w.over(oneShard.Client(), storeOptions{}).cache(options{}).many(keys...)

		var addr atomic.Value
		addr.Store(w.servers.Addr())
		rdb := redis.NewClient(&redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr.Load().(string))
		}})
		var moving atomic.Bool
		rdb.AddHook(hook(func(_ context.Context, cmd redis.Cmder) {
			if cmd.Name() == "mget" && moving.CompareAndSwap(true, false) {
				addr.Store(oneShard.Addr())
				_ = w.servers.Nodes()[0].Kill(w.ctx) // if it fails, so does the last check
			}
		}))
		c := w.over(rdb, storeOptions{}).cache(options{})
		c.many(keys...)
		moving.Store(true)
		equal(w, c.many(keys...), rows)
		c.settles(keys[1], keys[1])
		check(w, w.servers.Nodes()[0].Down(), "the name never moved")
	})
}

func TestServerThatKeepsNoScriptCachesNothing(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.store(storeOptions{}, w.user(users["without INFO"])).cache(options{})
		c.warm("k", "v")
		forgetful := c.fault(proxy.Rule{Fault: proxy.NoScript})
		eventually(w, "Health says why", func() bool { return c.Health().FailoverFence != nil })
		c.bypasses("k", "v")
		ok(w, c.Update(w.ctx, "k", w.write("k", "new")))
		equal(w, w.entry("k"), "")
		forgetful.Remove()
		c.settles("k", "new")
	})
}

func TestReaderFollowsANameToTheNewPrimary(t *testing.T) {
	onReal(t, func(w *world) {
		first, second := w.servers.Nodes()[0], server.ForTest(w.T, server.Options{}).Nodes()[0]
		var named atomic.Pointer[server.Node]
		named.Store(first)
		resolve := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, named.Load().Addr())
		}
		c := w.over(redis.NewClient(&redis.Options{Dialer: resolve}), storeOptions{}).cache(options{})
		c.warm("k", "v")
		named.Store(second)
		w.replicate(first, second)
		time.Sleep(time.Second) // it has probed the replica, and sent it nothing else
		eventually(w, "the new primary is filled", func() bool {
			c.reads("k", "v")
			return second.Admin().Exists(w.ctx, id("k")).Val() == 1
		})
		c.settles("k", "v")
	})
}

func TestClusterClientOverSentinelUsesTheChannelsOfItsDatabase(t *testing.T) {
	on(t, server.Options{Topology: server.Sentinel}, func(w *world) {
		rdb := redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: server.MasterName, SentinelAddrs: w.servers.ClientOptions().Addrs, DB: 3})
		reader := w.over(rdb, storeOptions{}).cache(tiered)
		reader.holds("k", "old")
		equal(w, w.redis.PubSubChannels(w.ctx, "*:changes").Val(), []string{"rc:{#}:3:changes"})
		w.store(storeOptions{}, func(o *redis.UniversalOptions) { o.DB = 3 }).cache(options{}).changes("k", "new")
		reader.reads("k", "new")
		ok(w, reader.Clear(w.ctx))
	})
}

func TestClearSucceedsWhileADeadFormerPrimaryIsListed(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster, Replicas: true}, func(w *world) {
		_, err := w.servers.Failover(w.ctx, w.servers.Primaries()[0])
		ok(w, err)
		c := w.over(w.servers.Client(), storeOptions{NoFailoverFence: true}).cache(options{})
		keys, _ := w.putMany(30)
		c.many(keys...)
		ok(w, c.Clear(w.ctx))
		for _, key := range keys {
			c.loads(key, key)
		}
	})
}

// keyOn returns a key whose entry is on a primary, or is not.
func (w *world) keyOn(primary *server.Node, wanted bool) string {
	for i := 0; ; i++ {
		key := strconv.Itoa(i)
		if (w.primaryOf(id(key)) == primary) == wanted {
			return key
		}
	}
}

func (w *world) primaryOf(redisKey string) *server.Node {
	primary, err := w.servers.Primary(w.ctx, redisKey)
	ok(w, err)
	return primary
}

func TestDeadShardLeavesTheOtherShardsKeysCachedAndInvalidated(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{filterKey, rosterKey} {
		t.Run(lost, func(t *testing.T) {
			on(t, server.Options{Topology: server.Cluster}, func(w *world) {
				dead := w.primaryOf(lost)
				onDead, onLive := w.keyOn(dead, true), w.keyOn(dead, false)
				writer, reader := w.guarded(options{}), w.guarded(options{})
				writer.unwell = true
				ok(w, dead.Kill(w.ctx))
				reader.warm(onLive, "old")
				eventually(w, "writes need the dead shard", func() bool { return writer.Invalidate(w.ctx, onLive+"x") != nil })

				w.put(onLive, "new")
				is(w, writer.Invalidate(w.ctx, onDead, onLive), resicache.ErrNotInvalidated)
				check(w, reader.loads(onLive, "new").Stored, "the value was not stored")
				writer.hits(onLive, "new")
				writer.bypasses(onDead, "")
			})
		})
	}
}

func TestDeadFiltersShardStopsNeitherHitsNorASweep(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		dead := w.primaryOf(filterKey)
		key := w.keyOn(dead, false)
		writer, reader := w.store(storeOptions{MaxBacklog: 1, NoLocalTiers: true}).cache(options{}), w.cache(options{})
		writer.unwell = true
		reader.warm(key, "old")
		ok(w, dead.Kill(w.ctx))

		is(w, writer.Invalidate(w.ctx, "{"+id(key)+"}1", "{"+id(key)+"}2"), resicache.ErrNotInvalidated)
		equal(w, writer.Health().BypassedCaches, 1) // but it owes only the filter
		check(w, !writer.peek(key).Bypassed, "the overflow turned the cache off")

		eventually(w, "the retry has swept", func() bool { return w.entry(key) == "" })
	})
}

func TestWritesNeedNoOtherShardIfConfigurationRulesItOut(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		store := w.store(storeOptions{NoLocalTiers: true, NoBloomGuards: true})
		for _, refused := range []options{{Name: "c", LocalEntries: 1}, {Name: "c", Bloom: w.bloom()}} {
			_, err := resicache.New(store.Store, refused)
			is(w, err, resicache.ErrInvalid)
		}
		live := w.servers.Primaries()[0]
		for _, primary := range w.servers.Primaries() {
			if primary != w.primaryOf(filterKey) && primary != w.primaryOf(rosterKey) {
				live = primary
			}
		}
		key, c := w.keyOn(live, true), store.cache(options{})
		c.warm(key, "old")
		for _, dead := range []*server.Node{w.primaryOf(filterKey), w.primaryOf(rosterKey)} {
			ok(w, dead.Kill(w.ctx))
		}
		store.unwell = true // go-redis may still be dialling them
		for _, name := range []string{"Update", "Invalidate"} {
			invalidations[name](c, key, name)
			c.loads(key, name)
		}
	})
}
