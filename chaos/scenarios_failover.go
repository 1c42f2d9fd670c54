package chaos

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// detectionTime is how long a node must be silent to be declared dead, where a scenario waits for that.
const detectionTime = 1500 * time.Millisecond

func failoverScenarios() []Scenario {
	replicated := server.Options{Replicas: true}
	lost := Scenario{Name: "lost-invalidation", Fault: "A replica that missed acknowledged invalidations is promoted at once.",
		Aims: []Promise{Fresh, HarmlessTasks, Available, NoFalseAbsence}, servers: replicated, losesData: true, replicaLag: lagPastCrash, revives: true, script: lostInvalidation(cutReplicas(promoteAtOnce))}
	busy := Scenario{Name: "failover", Fault: "Under load, every primary is killed and its lagging replica promoted.",
		Aims: []Promise{Fresh, Available}, servers: replicated, losesData: true, revives: true, script: underLoad(failover(promoteAtOnce))}
	detected := Scenario{Name: "detected-failover", Fault: "Under load, every primary is killed. The servers notice by themselves, and promote its lagging replica.",
		Aims: busy.Aims, servers: replicated, losesData: true, revives: true, script: underLoad(failover(promoteOnDetection))}
	byQuorum := detected.on(server.Sentinel)
	byQuorum.servers.Sentinels = 3
	snapshot := Scenario{Name: "old-snapshot", Fault: "Redis restarts at once from a snapshot taken before acknowledged invalidations.",
		Aims: lost.Aims, real: true, losesData: true, replicaLag: lagPastCrash, revives: true, script: lostInvalidation(takeSnapshot)}
	return []Scenario{
		byQuorum, detected.on(server.Cluster),
		lost.on(server.Sentinel), lost.on(server.Cluster), lost.restricted().on(server.Sentinel), lost.restricted().on(server.Cluster),
		busy.on(server.Sentinel), busy.on(server.Cluster), busy.overTLS().on(server.Cluster),
		snapshot,
		{Name: "old-snapshot-unnoticed", Fault: "The same, while no script and no write of a value gets through, so that no heartbeat can tell of it.",
			Aims: lost.Aims, real: true, losesData: true, revives: true, script: lostInvalidation(takeSnapshotUnnoticed)},
		snapshot.restricted(),
	}
}

// A promotion kills a primary, and returns when its replica has taken over.
type promotion func(t *trial, primary *server.Node)

func promoteAtOnce(t *trial, primary *server.Node) {
	_, err := t.servers.Failover(t.ctx, primary)
	t.must(err)
	t.reloadClusterState()
}

func promoteOnDetection(t *trial, primary *server.Node) {
	_, err := t.servers.DetectedFailover(t.ctx, primary, detectionTime)
	t.must(err)
	t.reloadClusterState()
}

// reloadClusterState does what go-redis does after a refused dial, but not after one through a Dialer such as the proxy's.
func (t *trial) reloadClusterState() {
	for _, in := range t.instances {
		if cluster, ok := in.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(t.ctx)
		}
	}
}

// A checkpoint fixes a state of Redis, and returns the crash that goes back to it.
type checkpoint func(*trial) (crash func())

func cutReplicas(promote promotion) checkpoint {
	return func(t *trial) (crash func()) {
		primaries := t.servers.Primaries()
		for _, primary := range primaries {
			t.must(t.servers.CutReplication(t.ctx, primary))
		}
		return func() {
			for _, primary := range primaries {
				promote(t, primary)
			}
		}
	}
}

func takeSnapshot(t *trial) (crash func()) {
	node := t.servers.Nodes()[0]
	t.must(node.Snapshot(t.ctx))
	return func() { t.must(node.RestartFromSnapshot(t.ctx)) }
}

// lookupCommands read a value, and with it who the server is and whether it accepts writes.
var lookupCommands = []string{"GET", "MGET", "INFO", "PEXPIRE"}

func takeSnapshotUnnoticed(t *trial) (crash func()) {
	restart := takeSnapshot(t)
	return func() {
		t.injectAll([]proxy.Rule{{Fault: proxy.Loading, When: func(c *proxy.Command) bool {
			return changesData(c) && !slices.Contains(lookupCommands, c.Name)
		}}})
		restart()
	}
}

// prepareLoss returns a crash that loses whatever happens from now on. It counts as a fault only if keys
// of our own, deleted now, come back.
func (t *trial) prepareLoss(mark checkpoint) (crash func()) {
	each := func(command string, args ...any) (sum int64) {
		client := t.servers.Client()
		defer client.Close()
		for _, canary := range numbered("canary-", 8) {
			n, err := client.Do(t.ctx, append([]any{command, canary}, args...)...).Int64()
			t.must(err)
			sum += n
		}
		return sum
	}
	each("INCR")
	planted := each("EXISTS")
	goBack := mark(t)
	each("DEL")
	return func() {
		window := t.subject.Limits.FailoverWindow
		if window > 0 {
			t.amnesty.begin()
		}
		healed := t.recorder.Fault("Redis crashes")
		goBack()
		healed()
		if window > 0 {
			t.amnesty.endIn(window)
		}
		if each("EXISTS") != planted {
			t.must(errors.New("the crash did not bring deleted keys back"))
		}
		t.fault("deleted keys are back")()
	}
}

// rejoin brings back the primaries that a failover killed.
func (t *trial) rejoin() {
	for _, node := range t.servers.Nodes() {
		if node.Down() {
			t.must(t.servers.Rejoin(t.ctx, node))
		}
	}
}

func failover(promote promotion) func(*trial) {
	return func(t *trial) {
		crash := t.prepareLoss(cutReplicas(promote))
		t.awaitOps(minWorkloadOps)
		crash()
		t.sleep(t.subject.Limits.FailoverWindow + t.opts.Duration/2)
		t.rejoin()
	}
}

func lostInvalidation(mark checkpoint) func(*trial) {
	return func(t *trial) {
		a, b := t.openPair()
		watched, untouched := numbered("watched-", t.manyCalls(2*t.subject.Limits.Loads)), numbered("untouched-", 16)
		keys := slices.Concat(watched, untouched)
		a.put(keys...)
		a.awaitCached(keys...)
		if t.subject.TwoReleases {
			b.awaitCached(keys...)
		}
		leased := a.rowToLoad() // by now a replica will do for every row, and after the crash it will seem to
		letGo, reading := b.holdLease(leased)

		crash := t.prepareLoss(mark)
		a.put(append(keys, leased, "created")...)
		t.origin.setLatency(fixed(settle / 2))
		a.takePeak()
		stop := t.watch(a, watched)
		crashed := time.Now()
		crash()
		letGo() // its lease is back
		t.sleep(t.subject.Limits.FailoverWindow + 5*settle)
		t.heal()
		t.await("the held read to return", reading)
		stale, last := stop()
		t.measure("stale reads", float64(stale))
		t.measure("last stale read, ms after the crash", float64(max(0, last.Sub(crashed).Milliseconds())))
		t.expectBoundedLoads(a)
		t.origin.setLatency(fixed(0))

		// Reads that bypass Redis would pass whatever it holds, so each key is read until it is a hit.
		t.rejoin()
		newcomer := t.open()
		newcomer.awaitCached(untouched...)
		newcomer.expectPresent("created")
		a.awaitCached(keys...)
		a.expectPresent("created")
		t.expectNothingStale(leased, "a load whose lease came back in the crash", newcomer, b)
		t.measure("keys", float64(len(keys)))
		t.measure("keys still stale after recovery", float64(len(a.staleAmong(keys))))
	}
}

// holdLease is startHeld, for a scenario that can do without: a Service's load cannot be held.
func (in *instance) holdLease(key string) (letGo func(), reading task) {
	if in.service != nil {
		return func() {}, in.t.start(func() {})
	}
	held, reading := in.startHeld(key)
	return func() { held.open(nil) }, reading
}

// watch keeps reading rows that no longer change. stop returns how many reads were stale, and when the last such began.
func (t *trial) watch(in *instance, keys []string) (stop func() (stale int, last time.Time)) {
	var (
		mu    sync.Mutex
		stale int
		last  time.Time
	)
	ctx, cancel := context.WithCancel(t.ctx)
	watching := t.startMany(len(keys), func(i int) {
		for pause(ctx, 20*time.Millisecond) == nil {
			began := time.Now()
			if got, ok := in.read(keys[i]); ok && t.isStale(keys[i], got) {
				mu.Lock()
				if stale++; began.After(last) {
					last = began
				}
				mu.Unlock()
			}
		}
	})
	return func() (int, time.Time) {
		cancel()
		t.await("the reads to return", watching)
		return stale, last
	}
}
