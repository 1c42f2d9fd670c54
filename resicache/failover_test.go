package resicache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// rollBack restarts Redis with the data that it had before meanwhile ran.
func (w *world) rollBack(meanwhile func()) {
	primary := w.servers.Nodes()[0]
	ok(w, primary.Snapshot(w.ctx))
	meanwhile()
	ok(w, primary.RestartFromSnapshot(w.ctx))
}

// settles reads until Redis is used again. No read on the way may be stale.
func (c *instance) settles(key, want string) {
	c.w.Helper()
	eventually(c.w, "Redis serves "+key, func() bool { return c.reads(key, want).Status == resicache.Hit })
}

func TestRestartFromASnapshotRevivesNothing(t *testing.T) {
	onReal(t, func(w *world) {
		var seen recorder
		running := w.store(storeOptions{Observers: seen.only()}).cache(tiered)
		running.holds("seen by a running instance", "old")
		running.warm("seen by a new one", "old")
		running.loads("absent", "")
		w.put("leased", "old")
		g, slow := running.lead("leased")
		w.rollBack(func() {
			for _, key := range []string{"seen by a running instance", "seen by a new one", "absent", "leased"} {
				running.changes(key, "new")
			}
		})

		fresh := w.cache(tiered)
		for _, key := range []string{"seen by a new one", "absent"} {
			equal(w, fresh.loads(key, "new").Miss, resicache.MissFailover)
		}
		g.open() // its grant is back in the entry
		receive(w, slow).gives(w, "old")
		fresh.loads("leased", "new")

		running.settles("seen by a running instance", "new")
		check(w, slices.Contains(seen.noticed(), resicache.PrimaryChanged), "observers were not told")
	})
}

func TestRevivedFilterIsNotTrustedButARevivedMarkIs(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.guarded(options{})
		ok(w, c.RebuildBloom(w.ctx))
		w.cache(options{}).writing("marked", "v")
		w.rollBack(func() { c.changes("created", "v") })
		check(w, strings.HasPrefix(w.raw(filterKey), "1R"), "the filter was not revived")
		fresh := w.guarded(options{})
		fresh.readsMarked("marked", "v")
		fresh.loads("created", "v")
	})
}

// users are the two ways in which a store learns which primary answers.
var users = map[string]string{"with INFO": "~* &* +@all", "without INFO": "~* &* +@all -@dangerous"}

// asEachUser runs a test on a server whose user survives a restart.
func asEachUser(t *testing.T, deployment server.Options, test func(w *world, login func(*redis.UniversalOptions))) {
	t.Parallel()
	for name, rules := range users {
		deployment.Config = []string{"user app on >test " + rules}
		t.Run(name, func(t *testing.T) {
			on(t, deployment, func(w *world) { test(w, asApp) })
		})
	}
}

func TestFirstReadAfterARestartIsFresh(t *testing.T) {
	asEachUser(t, server.Options{}, func(w *world, login func(*redis.UniversalOptions)) {
		c := w.store(storeOptions{SwitchTime: time.Millisecond}, login).cache(options{})
		for _, key := range []string{"a", "b", "c"} {
			c.warm(key, "old")
			w.rollBack(func() { c.changes(key, "new") })
			mentions(w, w.entry(key), "old")
			c.settles(key, "new")
		}
		equal(w, c.Health().FailoverFence, nil)
	})
}

// The first release stamped such a user's entries with zeros, so nothing tells whether they were revived.
func TestEntriesWithNoIdentityAreHitsOnlyWithoutTheFailoverFence(t *testing.T) {
	onReal(t, func(w *world) {
		login := w.user(users["without INFO"])
		w.plant("k", goldenValue)
		equal(w, w.store(storeOptions{}, login).cache(options{}).peek("k").Miss, resicache.MissFailover)
		w.store(storeOptions{NoFailoverFence: true}, login).cache(options{}).hits("k", "hello")
	})
}

func TestUsersWithAndWithoutInfoShareEntries(t *testing.T) {
	onReal(t, func(w *world) {
		restricted := w.store(storeOptions{}, w.user(users["without INFO"])).cache(tiered)
		restricted.holds("first", "v")
		full := w.cache(tiered)
		full.warm("k", "old")
		eventually(w, "both go by one identity", func() bool { return restricted.peek("k").Status == resicache.Hit })
		restricted.holds("k", "old")
		full.changes("k", "new")
		restricted.loads("k", "new")
		full.hits("k", "new")
	})
}

// The store's connections stay open throughout, and the server gets its own old entry back from its replica.
func TestDemotionAndPromotionRevivesNothing(t *testing.T) {
	asEachUser(t, server.Options{}, func(w *world, login func(*redis.UniversalOptions)) {
		first, second := w.servers.Nodes()[0], server.ForTest(w.T, server.Options{}).Nodes()[0]
		w.replicate(second, first)
		c := w.store(storeOptions{}, login).cache(options{})
		c.warm("k", "old")
		eventually(w, "the replica has the entry", func() bool { return second.Admin().Exists(w.ctx, id("k")).Val() == 1 })
		w.replicate(second, nil)
		c.changes("k", "new")

		w.replicate(first, second)
		mentions(w, w.entry("k"), "old")
		if _, err := c.client.Info(w.ctx).Result(); err != nil { // then it must see the server as a replica
			c.bypasses("k", "new")
		}
		w.replicate(first, nil)
		c.settles("k", "new")
	})
}

// replicate makes a server follow a primary or, with none, be one.
func (w *world) replicate(replica, primary *server.Node) {
	w.Helper()
	if primary == nil {
		ok(w, replica.Admin().Do(w.ctx, "REPLICAOF", "NO", "ONE").Err())
		return
	}
	host, port, _ := strings.Cut(primary.Addr(), ":")
	ok(w, replica.Admin().Do(w.ctx, "REPLICAOF", host, port).Err())
	eventually(w, "replication starts", func() bool {
		return strings.Contains(replica.Admin().Info(w.ctx, "replication").Val(), "master_link_status:up")
	})
}

func TestPrimaryThatRefusesWritesServesNoHits(t *testing.T) {
	asEachUser(t, server.Options{}, func(w *world, login func(*redis.UniversalOptions)) {
		c := w.store(storeOptions{}, login).cache(options{})
		c.warm("k", "old")
		ok(w, w.redis.ConfigSet(w.ctx, "min-replicas-to-write", "1").Err())
		w.put("k", "new")
		c.bypasses("k", "new")
		mentions(w, c.Health().Redis.Error(), "NOREPLICAS")
		ok(w, w.redis.ConfigSet(w.ctx, "min-replicas-to-write", "0").Err())
		c.awaitRecovery()
	})
}

func TestPrimaryThatLosesItsReplicaServesNoHits(t *testing.T) {
	asEachUser(t, server.Options{ReplicaCount: 1}, func(w *world, login func(*redis.UniversalOptions)) {
		ok(w, w.redis.ConfigSet(w.ctx, "min-replicas-to-write", "1").Err())
		hasGood := func(n string) func() bool {
			return func() bool { return strings.Contains(w.redis.Info(w.ctx, "replication").Val(), "good_slaves:"+n) }
		}
		eventually(w, "the replica counts", hasGood("1"))
		c := w.store(storeOptions{}, login).cache(options{})
		c.warm("k", "old")
		c.hits("k", "old")
		w.replicate(w.servers.Nodes()[1], nil)
		eventually(w, "the replica is gone", hasGood("0"))
		w.put("k", "new")
		c.bypasses("k", "new")
	})
}

// The roster is on another primary, so the lease goes on. The silent one may have been replaced.
func TestCopyDoesNotOutliveASilentPrimary(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		primaryOf := func(key string) string {
			primary, err := w.servers.Primary(w.ctx, key)
			ok(w, err)
			return primary.Addr()
		}
		key := "k"
		for primaryOf(id(key)) == primaryOf(rosterKey) {
			key += "k"
		}
		c := w.cache(tiered)
		c.holds(key, "v")
		c.fault(proxy.Rule{Fault: proxy.Reset, Upstream: primaryOf(id(key))})
		eventually(w, "the copy is dropped", func() bool { return !c.reads(key, "v").Local })
	})
}

func TestFailoverThatLosesAnInvalidation(t *testing.T) {
	t.Parallel()
	for _, topology := range []server.Topology{server.Sentinel, server.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			on(t, server.Options{Topology: topology, Replicas: topology == server.Cluster}, func(w *world) {
				c := w.store(storeOptions{Timeout: 2 * time.Second}).cache(tiered)
				c.unwell = true // go-redis may still be dialling the dead primary
				c.holds("k", "old")
				primary, err := w.servers.Primary(w.ctx, id("k"))
				ok(w, err)
				ok(w, w.servers.CutReplication(w.ctx, primary))
				c.changes("k", "new")
				promoted, err := w.servers.Failover(w.ctx, primary)
				ok(w, err)
				mentions(w, promoted.Admin().Get(w.ctx, id("k")).Val(), "old")
				c.settles("k", "new")
			})
		})
	}
}

// mapped is an instance whose client gets an altered map of the Cluster's slots.
func (w *world) mapped(alter func([]redis.ClusterSlot) []redis.ClusterSlot) *instance {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(ctx context.Context) ([]redis.ClusterSlot, error) {
		slots, err := w.redis.ClusterSlots(ctx).Result()
		if err != nil {
			return nil, err
		}
		return alter(slots), nil
	}})
	store, err := resicache.NewStore(rdb, storeOptions{Timeout: patience})
	ok(w, err)
	w.Cleanup(func() { ok(w, errors.Join(store.Close(), rdb.Close())) })
	return (&node{Store: store, w: w, client: rdb}).cache(options{})
}

// In the middle of a failover a node can give a map with no primary, which go-redis keeps for a minute.
func TestClusterMapWithNoPrimaryIsLoadedAgain(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		var empty atomic.Bool
		empty.Store(true)
		c := w.mapped(func(slots []redis.ClusterSlot) []redis.ClusterSlot {
			if empty.Load() {
				return nil
			}
			return slots
		})
		w.put("k", "v")
		for range 2 { // at the start, and once it is running
			eventually(w, "reads bypass Redis", func() bool { return c.reads("k", "v").Bypassed })
			empty.Store(false)
			c.settles("k", "v")
			empty.Store(true)
			c.client.(*redis.ClusterClient).ReloadState(w.ctx)
		}
	})
}
