package chaos

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// overlapScenarios are those in which two primaries accept writes at once.
func overlapScenarios() []Scenario {
	return []Scenario{
		Scenario{Name: "planned-failover", Fault: "SENTINEL FAILOVER, with three Sentinels and two replicas. Two instances hear of it late and go on writing to the old primary; one of them gets SIGKILL.",
			Aims: []Promise{Fresh, Linearizable, Available}, servers: server.Options{Sentinels: 3, ReplicaCount: 2},
			losesData: true, twoPrimaries: true, needsOrigin: holdsCommit, script: plannedFailover}.on(server.Sentinel),
		{Name: "partition", Fault: "A primary with min-replicas-to-write is cut off with half of the instances. The others go on with a promoted replica.",
			Aims: []Promise{Fresh, Available}, servers: server.Options{ReplicaCount: 3, Config: []string{"min-replicas-to-write 1", "min-replicas-max-lag 3"}},
			real: true, losesData: true, twoPrimaries: true, script: partition},
	}
}

func plannedFailover(t *trial) {
	early, late, plain := t.open(), t.open(), t.openAs(true)
	survivors, victim := []*instance{early, late, plain}, t.spawn()
	t.ready(early, late, plain, victim)
	abandoned := numbered(updatedPrefix+"abandoned-", 8)
	victimKeys := append(slices.Clone(abandoned), crashKey)
	victim.putAll(victimKeys)
	traffic := t.newSteadyTraffic()
	keys, stopWrites := traffic.startWrites(survivors)
	keys = append(keys, victimKeys...)
	stopReads := traffic.startReads(survivors, keys)
	t.awaitOps(minWorkloadOps)

	old := t.servers.Primaries()[0]
	uses := t.observeSwitch(old)
	releaseLate := late.delaySwitch(old)
	victim.delaySwitch(old)
	t.amnesty.endIn(t.switchGrace())
	successor, err := t.servers.Switchover(t.ctx, old)
	t.must(err)
	overlap := t.observeOverlap(old, successor)

	// The new primary caches rows that the victim then changes on the old one.
	uses.awaitSwitch(early, plain)
	plain.awaitCached(victimKeys...)
	victim.putAll(abandoned)
	victim.killAfterCommit(crashKey, func() {})
	traffic.noteWritten(victimKeys...)
	if uses.switched[victim.id].Load() {
		t.must(errors.New("the writer that was to stay on the old primary reached the new one"))
	}
	t.fault("writes were acknowledged by the old primary alone")()

	t.must(t.servers.AwaitAgreement(t.ctx))
	releaseLate()
	uses.awaitSwitch(late)
	stopWrites() // a later write would hide what an earlier one left behind
	t.awaitAmnestyEnd()
	for _, in := range survivors {
		if len(in.staleAmong([]string{crashKey})) > 0 {
			t.violate(Linearizable, "%v after the last switch, the commit of a writer that died on the old primary did not show", t.switchGrace())
		}
	}
	overlap.awaitEnd()
	t.sleep(5 * settle)
	stopReads()
	uses.stop()
	t.measureStaleness(traffic, "last stale read, ms after the last switch", *uses.lastOnOld.Load())
	t.measure("last switch, ms after the promotion", float64(uses.lastOnOld.Load().Sub(overlap.began).Milliseconds()))
	workload{instances: survivors, keys: keys}.recover(t)
}

// delaySwitch makes every Sentinel look to the instance like one that has not heard of a failover: it names
// old, and announces nothing. Merely holding the questions would keep the instance from connecting at all.
func (in *instance) delaySwitch(old *server.Node) (release func()) {
	host, port, err := net.SplitHostPort(old.Addr())
	in.t.must(err)
	rules := []*proxy.Active{in.inject(proxy.Rule{Fault: proxy.Substitute, Reply: []string{host, port}, Command: "SENTINEL", When: func(c *proxy.Command) bool {
		return len(c.Args) > 0 && strings.EqualFold(string(c.Args[0]), "get-master-addr-by-name")
	}})}
	for _, sentinel := range in.t.servers.Sentinels() {
		rules = append(rules, in.inject(proxy.Rule{Fault: proxy.ReplyLatency, Delay: patience, Upstream: sentinel.Addr(), When: func(c *proxy.Command) bool { return c.Push }}))
	}
	return func() {
		for _, rule := range rules {
			rule.Remove()
		}
	}
}

func partition(t *trial) {
	majority, minority := []*instance{t.open(), t.openAs(true)}, []*instance{t.open(), t.openAs(true)}
	all, cutOffPlain := slices.Concat(majority, minority), minority[1]
	t.ready(all...)
	changed := numbered(updatedPrefix+"changed-", 8)
	majority[0].putAll(changed)
	traffic := t.newSteadyTraffic()
	keys, stopWrites := traffic.startWrites(all)
	keys = append(keys, changed...)
	stopReads := traffic.startReads(all, keys)
	t.awaitOps(minWorkloadOps)
	cutOffPlain.awaitCached(changed...)

	// One replica freezes, so that the old primary learns of the partition from silence, as it would in a real one.
	nodes := t.servers.Nodes()
	old, successor, follower, silent := nodes[0], nodes[1], nodes[2], nodes[3]
	t.amnesty.begin()
	t.must(silent.Pause(t.ctx))
	t.must(t.servers.Promote(t.ctx, successor))
	for _, in := range majority {
		in.resolveTo(successor)
		in.inject(proxy.Rule{Fault: proxy.Reset, Upstream: old.Addr()})
		in.inject(proxy.Rule{Fault: proxy.BlackholeReplies, Upstream: old.Addr()}) // for pushes
	}
	t.must(t.servers.Follow(t.ctx, follower, successor))
	overlap := t.observeOverlap(old, successor)
	majority[1].putAll(changed)
	traffic.noteWritten(changed...)

	refused := overlap.awaitEnd()
	t.amnesty.endIn(time.Until(refused.Add(t.switchGrace())))
	// An instance without local copies has nothing that the grace would be for.
	if stale := cutOffPlain.staleAmong(changed); len(stale) > 0 && t.subject.Limits.FailoverWindow == 0 {
		t.violate(Fresh, "a primary that refused writes for want of replicas still served %d of %d changed rows", len(stale), len(changed))
	}
	stopWrites()
	t.awaitAmnestyEnd()
	t.awaitOps(2 * minWorkloadOps)

	t.must(silent.Resume(t.ctx))
	t.must(t.servers.Follow(t.ctx, old, successor))
	for _, in := range minority {
		in.resolveTo(successor)
	}
	t.heal()
	t.awaitOps(minWorkloadOps)
	stopReads()
	t.measureStaleness(traffic, "last stale read, ms after the old primary refused writes", refused)
	workload{instances: all, keys: keys}.recover(t)
}

// measureStaleness reports 0 if no stale read began after since.
func (t *trial) measureStaleness(traffic *steadyTraffic, name string, since time.Time) {
	stale, last := traffic.staleReads()
	t.measure("stale reads", float64(stale))
	t.measure(name, float64(max(0, last.Sub(since).Milliseconds())))
}
