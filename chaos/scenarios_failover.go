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

func failoverScenarios() []Scenario {
	lost := Scenario{Name: "lost-invalidation", Fault: "A replica that missed acknowledged invalidations is promoted at once.",
		Aims: []Promise{Fresh, HarmlessTasks, Available, NoFalseAbsence}, losesData: true, script: lostInvalidation(cutReplicas)}
	busy := Scenario{Name: "failover", Fault: "Under load, every primary is killed and its lagging replica promoted.",
		Aims: []Promise{Fresh, Available}, losesData: true, script: underLoad(failover)}
	return []Scenario{
		lost.on(server.Sentinel), lost.on(server.Cluster), busy.on(server.Sentinel), busy.on(server.Cluster),
		{Name: "old-snapshot", Fault: "Redis restarts at once from a snapshot taken before acknowledged invalidations.",
			Aims: lost.Aims, real: true, losesData: true, script: lostInvalidation(takeSnapshot)},
		{Name: "old-snapshot-unnoticed", Fault: "The same, while only plain reads get through, so that no heartbeat can tell of it.",
			Aims: lost.Aims, real: true, losesData: true, script: lostInvalidation(takeSnapshotUnnoticed)},
	}
}

// A checkpoint fixes a state of Redis, and returns the crash that goes back to it.
type checkpoint func(*trial) (crash func())

func cutReplicas(t *trial) (crash func()) {
	primaries := t.servers.Primaries()
	for _, primary := range primaries {
		t.must(t.servers.CutReplication(t.ctx, primary))
	}
	return func() {
		for _, primary := range primaries {
			_, err := t.servers.Failover(t.ctx, primary)
			t.must(err)
		}
		// A refused dial would make go-redis do this, but not a dial through a Dialer such as the proxy's.
		for _, in := range t.instances {
			if cluster, ok := in.client.(*redis.ClusterClient); ok {
				cluster.ReloadState(t.ctx)
			}
		}
	}
}

func takeSnapshot(t *trial) (crash func()) {
	node := t.servers.Nodes()[0]
	t.must(node.Snapshot(t.ctx))
	return func() { t.must(node.RestartFromSnapshot(t.ctx)) }
}

func takeSnapshotUnnoticed(t *trial) (crash func()) {
	restart := takeSnapshot(t)
	return func() {
		t.injectAll([]proxy.Rule{{Fault: proxy.Loading, When: func(c *proxy.Command) bool {
			return changesData(c) && c.Name != "GET" && c.Name != "MGET"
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
	planted := each("INCR")
	rollBack := mark(t)
	each("DEL")
	return func() {
		t.amnesty.begin()
		healed := t.recorder.Fault("Redis crashes")
		rollBack()
		healed()
		t.amnesty.endIn(t.subject.Limits.FailoverWindow)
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

func failover(t *trial) {
	crash := t.prepareLoss(cutReplicas)
	t.awaitOps(minWorkloadOps)
	crash()
	t.sleep(t.subject.Limits.FailoverWindow + t.opts.Duration/2)
	t.rejoin()
}

func lostInvalidation(mark checkpoint) func(*trial) {
	return func(t *trial) {
		a, b := t.openPair()
		watched, untouched := numbered("watched-", 2*t.subject.Limits.Loads), numbered("untouched-", 16)
		keys := slices.Concat(watched, untouched)
		a.put(keys...)
		a.awaitCached(keys...)
		leased := a.newRow()
		held, reading := b.startHeld(leased)

		crash := t.prepareLoss(mark)
		a.put(append(keys, leased, "created")...)
		t.origin.setLatency(fixed(settle / 2))
		a.takePeak()
		stop := t.watch(a, watched)
		crashed := time.Now()
		crash()
		held.open(nil) // its lease is back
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
		revived := 0
		for _, key := range keys {
			if got, ok := a.read(key); ok && got != t.origin.current(key) {
				revived++
			}
		}
		t.measure("keys", float64(len(keys)))
		t.measure("keys still stale after recovery", float64(revived))
	}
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
			if got, ok := in.read(keys[i]); ok && got != t.origin.current(keys[i]) {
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
