package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/router"
	"github.com/resicache/resicache-go/chaos/server"
)

// endpointScenarios are about an address behind which there is something else than one server that allows everything.
func endpointScenarios() []Scenario {
	aims, shards := []Promise{Fresh, Linearizable, Available}, server.Options{Shards: 3}
	return []Scenario{
		{Name: "moved-name", Fault: "The primary becomes a replica and keeps its connections, and its DNS name moves. Two instances only read.",
			Aims: []Promise{Fresh, Available}, servers: server.Options{ReplicaCount: 1}, real: true, losesData: true, script: movedName},
		{Name: "routing-proxy", Fault: "A proxy spreads keys over three servers, and sends a script to that of its first key, as Envoy does.",
			Aims: aims, servers: shards, real: true, script: behindRouter(router.Options{})},
		{Name: "routing-proxy-with-info", Fault: "The same proxy honours hash tags, and lets one server answer INFO and other commands without a key.",
			Aims: aims, servers: shards, real: true, script: behindRouter(router.Options{HashTags: true, ForwardKeyless: true})},
		Scenario{Name: "plain-client", Fault: "A plain client talks to a Cluster of one shard, which refuses commands across slots.",
			Aims: aims, servers: server.Options{Shards: 1}, script: plainClientOnCluster}.on(server.Cluster),
		Scenario{Name: "no-scripting", Fault: "Scripts are denied.", Aims: aims, script: withoutDemandingHits}.asUser("+@all -@scripting", "EVAL", "return 1", 0),
	}
}

func movedName(t *trial) {
	readers, writer := []*instance{t.open(), t.openAs(true)}, t.openAs(true)
	all := append([]*instance{writer}, readers...)
	t.ready(all...)
	traffic := t.newSteadyTraffic()
	keys, stopWrites := traffic.startWrites(all[:1])
	stopReads := traffic.startReads(readers, keys)
	t.awaitOps(minWorkloadOps)

	old := t.servers.Primaries()[0]
	successor, err := t.servers.Switchover(t.ctx, old)
	t.must(err)
	for _, in := range all {
		in.resolveTo(successor)
	}
	if err := old.Admin().Set(t.ctx, "canary", 1, 0).Err(); !redis.IsReadOnlyError(err) {
		t.must(errors.Join(errors.New("the old primary did not become a replica"), err))
	}
	t.fault("the name moves")()

	// Only an instance that has followed the name can cache a row that nobody else reads.
	for _, in := range readers {
		in.awaitCached(writer.newRow())
	}
	t.awaitOps(minWorkloadOps)
	stopWrites()
	stopReads()
	t.awaitHits(readers, keys)
	t.ready(all...)
}

func plainClientOnCluster(t *trial) {
	if err := t.servers.Nodes()[0].Admin().MGet(t.ctx, "a", "b").Err(); !redis.HasErrorPrefix(err, "CROSSSLOT") {
		t.must(errors.Join(errors.New("the server did not refuse a command across slots"), err))
	}
	defer t.fault("commands across slots are refused")()
	w := t.newWorkload()
	keys := w.newKeys("burst-", t.manyCalls(crowd))
	for _, in := range w.instances {
		in.putAll(keys)
		if !t.eventually(func() bool { return in.hitRate(keys) == 100 }) {
			t.abort(Available, "instance %d never served %d concurrent reads from the cache", in.id, len(keys))
		}
	}
	stop := w.start(t)
	t.sleep(t.opts.Duration)
	t.awaitOps(minWorkloadOps)
	stop()
	w.recover(t)
}

func behindRouter(opts router.Options) func(*trial) {
	return func(t *trial) {
		opts := opts // trials run at once
		for _, node := range t.servers.Nodes() {
			opts.Servers = append(opts.Servers, node.Addr())
		}
		var err error
		t.router, err = router.Start(opts)
		t.must(err)
		withoutDemandingHits(t)
		stats := t.router.Stats()
		if unused := slices.Index(stats.Forwarded, 0); unused >= 0 {
			t.must(fmt.Errorf("the proxy sent nothing to server %d", unused))
		}
		t.fault("commands went to every server")()
		t.measure("commands split", float64(stats.Split))
		t.measure("scripts sent where a key is not", float64(stats.Misrouted))
	}
}

// withoutDemandingHits is for where a subject may cache nothing and refuse writes. Reads must work, and be fresh.
func withoutDemandingHits(t *trial) {
	w := t.openWorkload()
	burst := w.newKeys("burst-", t.manyCalls(crowd))
	for _, in := range w.instances {
		if err := in.setAll(burst); err != nil && !slices.ContainsFunc(burst, in.canRead) {
			t.notApplicable(fmt.Sprintf("the subject creates no row on this deployment, so there is none to read: %.200s", strings.SplitN(err.Error(), "\n", 2)[0]))
		}
		for _, reader := range w.instances {
			reader.hitRate(burst)
		}
	}
	t.expectNoneStale(burst, "one of many concurrent writes", w.instances...)

	stop := w.start(t)
	t.sleep(t.opts.Duration)
	t.awaitOps(minWorkloadOps)
	stop()
	for _, in := range w.instances {
		in.expectCachedOrExplained(burst[0])
	}
	if !t.subject.isService() {
		t.measure("hits, %", float64(w.instances[0].hitRate(burst)))
	}
	t.checkHistory(minWorkloadOps)
}

// canRead is false for a row whose id a Service has yet to choose.
func (in *instance) canRead(key string) bool {
	if in.service == nil {
		return true
	}
	_, exists := in.row(key)
	return exists
}

func (in *instance) expectCachedOrExplained(key string) {
	explainer, ok := in.cache.(Explainer)
	if ok && !in.t.eventually(func() bool { return in.spared(key) || explainer.Trouble() != nil }) {
		in.t.abort(Available, "for %v, instance %d neither cached nor said why", patience, in.id)
	}
}
