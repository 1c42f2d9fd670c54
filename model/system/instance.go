package system

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
	"github.com/resicache/resicache-go/resicache"
)

// instance is one process of the application.
type instance struct {
	resicache.NopObserver
	features
	number int
	name   string
	client redis.UniversalClient
	store  *resicache.Store
	caches map[cacheName]cache
	dice   dice // of its network

	primaries map[*servers.Shard]*servers.Node // as far as it has been told
	slots     atomic.Pointer[[]redis.ClusterSlot]
	conns     []*conn
	trap      *trap
	owedWhole atomic.Int64 // how often a whole cache has gone into its backlog

	closing, closed, crashed bool
	harmedUntil              time.Time // faults may keep it from Redis until then
	history
}

func (in *instance) String() string { return in.name }

// Notice implements resicache.Observer.
func (in *instance) Notice(n resicache.Notice) {
	if n.Kind == resicache.CacheBypassed {
		in.owedWhole.Add(1)
	}
}

func (w *world) start(d dice) *instance {
	in := &instance{
		features: w.newFeatures(d), number: len(w.started), name: fmt.Sprintf("%c", 'A'+len(w.started)), dice: d.fork(),
		caches: map[cacheName]cache{}, primaries: map[*servers.Shard]*servers.Node{}, history: newHistory(),
	}
	in.blindScans = d.chance(4) && !w.healed
	for _, s := range w.redis.Shards {
		in.primaries[s] = s.Primary
	}
	w.tellSlots(in)
	in.client = w.newClient(in)
	in.store = must(resicache.NewStore(in.client, resicache.StoreOptions{
		Timeout: w.Timeout, LeaseTTL: w.LeaseTTL, MarkTTL: w.MarkTTL, SwitchTime: w.SwitchTime, ReplicaLag: w.ReplicaLag,
		MaxLoads: w.MaxLoads, MaxQueuedLoads: w.MaxQueuedLoads, MaxBacklog: w.MaxBacklog, NoFailoverFence: w.Unfenced,
		NoLocalTiers: w.RulesOutUnused && w.Local == 0, NoBloomGuards: w.RulesOutUnused && w.Bloom == 0,
		Observers: []resicache.Observer{in},
	}))
	for _, name := range allCaches {
		in.caches[name] = w.newCache(in, name)
	}
	in.harmedUntil = w.serversHarmedUntil
	w.calmFrom = later(w.calmFrom, time.Now().Add(readLease+beat)) // its first heartbeat may make the roster
	w.instances = append(w.instances, in)
	w.started = append(w.started, in)
	w.log(nil, "%v starts: %v", in, in.features)
	return in
}

// newClient returns a Cluster client, or else one that dials the primary that it was last told of, as under Sentinel.
func (w *world) newClient(in *instance) redis.UniversalClient {
	o := sim.ClientOptions(w.dialer(in))
	o.WriteBufferSize = 8 << 10 // each probe sends the text of a script
	if !w.redis.IsCluster() {
		return redis.NewClient(o)
	}
	return sim.ClusterClient(o, func() []redis.ClusterSlot { return slices.Clone(*in.slots.Load()) })
}

// tellSlots sets what the instance's client finds when it next loads its map.
func (w *world) tellSlots(in *instance) {
	in.slots.Store(new(w.redis.Map(func(s *servers.Shard) *servers.Node { return in.primaries[s] })))
}

// tellPrimary has an instance turn to a shard's current primary.
func (w *world) tellPrimary(in *instance, s *servers.Shard) {
	if in.primaries[s] == s.Primary || in.crashed {
		return
	}
	w.log(nil, "%v learns that %s is the primary", in, s.Primary.Addr)
	in.primaries[s] = s.Primary
	w.tellSlots(in)
	w.harm(in, 0)
	if cluster, ok := in.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(w.ctx)
	} else {
		in.disconnect(nil)
	}
}

// crash is the end of the process, as far as anyone else can tell.
func (w *world) crash(in *instance) {
	if in.crashed {
		return
	}
	in.crashed = true
	w.instances = without(w.instances, in)
	w.harm(in, 0)
	in.harmedUntil = time.Now().Add(time.Hour)
	in.disconnect(nil)
	for _, l := range w.loadsOn(in) {
		l.finish(errOrigin)
	}
	w.goroutines.Go(func() {
		_ = in.client.Close()
		_ = in.store.Close() // it reports what the crash abandoned
	})
}

// closeStore calls Close, and then checks what the instance has left behind.
func (w *world) closeStore(in *instance, then func()) {
	w.log(nil, "%v calls Close", in)
	in.closing = true
	w.instances = without(w.instances, in)
	w.noteUnrenewed(in)
	w.begin(w.newCall(step{in: in, dice: in.dice, then: then}, "Close", nil), func(c *call) func() {
		err := in.store.Close()
		return func() { w.checkClosed(c, err) }
	})
}

// harm notes a fault that lasts for d, after which the instance needs some time to find that all is well.
func (w *world) harm(in *instance, d time.Duration) {
	in.harmedUntil = later(in.harmedUntil, time.Now().Add(d+2*w.Timeout+2*beat))
	w.calmFrom = later(w.calmFrom, time.Now().Add(d+2*w.Timeout+2*readLease))
	w.noteUnrenewed(in)
}

// harmAll is for a fault of the servers, which also meets the instances that start meanwhile.
func (w *world) harmAll(d time.Duration) {
	w.serversHarmedUntil = later(w.serversHarmedUntil, time.Now().Add(d+2*w.Timeout+2*beat))
	for _, in := range w.started {
		w.harm(in, d)
	}
}

func (in *instance) harmedSince(t time.Time) bool { return !in.harmedUntil.Before(t) }

func (in *instance) hasBacklog() bool {
	health := in.store.Health()
	return health.Backlog+health.BypassedCaches > 0
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// must is for errors that only a broken harness can have.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
