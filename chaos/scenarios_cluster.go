package chaos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/linearizability"
)

func clusterScenarios() []Scenario {
	aims := []Promise{Fresh, Available}
	scenarios := []Scenario{
		{Name: "dead-shard", Fault: "Each shard in turn is dead, with no replica, while the others go on serving.", Aims: aims, losesData: true, needsOrigin: locatesRows, script: deadShard},
		{Name: "clear-after-failover", Fault: "The cache is cleared while a former primary is dead, and still listed.",
			Aims: aims, servers: server.Options{Replicas: true}, losesData: true, needsOrigin: clears, script: clearAfterFailover},
		{Name: "clear-during-reshard", Fault: "The cache is cleared while one slot after another moves, for longer than the call may take.", Aims: aims, needsOrigin: clears, script: clearDuringReshard},
	}
	for i, s := range scenarios {
		scenarios[i] = s.on(server.Cluster)
	}
	return scenarios
}

func deadShard(t *trial) {
	all := []*instance{t.open(), t.openAs(true), t.openAs(true)}
	reader, plainReader, writer := all[0], all[1], all[2]
	keys := locatableKeys(writer, "", 36)
	for _, shard := range t.servers.Primaries() {
		t.ready(all...)
		writer.putAll(keys)
		t.awaitHits(all, keys)
		lost, served := t.splitByShard(keys, shard)
		writesMayFail := t.holdsSharedKey(shard)
		t.must(t.servers.KillShard(t.ctx, shard, detectionTime))
		healed := t.fault("a shard is dead")
		t.reloadClusterState()

		_ = writer.setAll(lost) // they cannot succeed, and must hold up nothing else
		if writesMayFail {
			_ = writer.setAll(served)
		} else {
			t.advise(Available, adviceSharedKeys)
			writer.putAll(served)
		}
		t.expectNoneStale(served, "a write while another shard was dead", plainReader)
		for _, in := range []*instance{reader, plainReader} {
			in.awaitCached(served...)
			in.hitRate(lost) // these reads must succeed too
		}
		if !writesMayFail {
			writer.failInvalidation(served[0])
			writer.awaitCached(served...)
		}

		t.must(t.servers.RestartShard(t.ctx, shard))
		healed()
	}
	workload{instances: all, keys: keys}.recover(t)
}

// splitByShard returns the cached rows that are on shard, and the others.
func (t *trial) splitByShard(rows []string, shard *server.Node) (on, elsewhere []string) {
	for _, row := range rows {
		if node, _ := t.locate(row); node == shard {
			on = append(on, row)
		} else {
			elsewhere = append(elsewhere, row)
		}
	}
	if len(on) == 0 || len(elsewhere) == 0 {
		t.lacks("the subject does not spread its keys over the shards")
	}
	return on, elsewhere
}

func (t *trial) holdsSharedKey(shard *server.Node) bool {
	return slices.ContainsFunc(t.subject.SharedKeys, func(key string) bool {
		owner, err := t.servers.Primary(t.ctx, key)
		t.must(err)
		return owner == shard
	})
}

// failInvalidation invalidates key while Redis is out of reach, so that a subject which retries has it to do.
func (in *instance) failInvalidation(key string) {
	outage := in.inject(proxy.Rule{Fault: proxy.Reset, When: changesData})
	defer outage.Remove()
	if in.invalidate(key) == nil {
		in.t.must(errors.New("an invalidation succeeded without Redis"))
	}
}

// changeAndClear changes the rows unannounced, and clears the cache.
func (in *instance) changeAndClear(clearer Clearer, keys []string) error {
	for _, key := range keys {
		in.commit(key, in.t.origin.newValue())
	}
	return in.announce(linearizability.Clear, "", clearer.Clear)
}

func clearAfterFailover(t *trial) {
	a, b := t.openPair()
	clearer, keys := a.needClearer(), numbered("row-", 48)
	a.putAll(keys)
	promoteOnDetection(t, t.servers.Primaries()[0])
	healed := t.fault("a former primary is dead")
	a.awaitCached(keys...) // so the client has found the new primary
	b.awaitCached(keys...)
	if err := a.changeAndClear(clearer, keys); err != nil {
		t.abort(Available, "Clear failed although every slot was served: %v", err)
	}
	a.awaitCached(keys...)
	b.awaitCached(keys...)
	healed()
	t.rejoin()
	t.ready(a, b)
}

// recoveredHitRate is the least percentage of hits during a reshard. An entry may be a miss once its slot has moved.
const recoveredHitRate = 75

func clearDuringReshard(t *trial) {
	a, b := t.openPair()
	clearer, keys := a.needClearer(), locatableKeys(a, "", 300)
	keys = keys[:len(keys)/2] // those that may change unannounced
	a.put(keys...)
	a.awaitCached(keys...)
	var redisKeys []string
	for _, row := range keys {
		_, name := t.locate(row)
		redisKeys = append(redisKeys, name)
	}
	// As in a large database, slots move during every pass over the keys.
	a.inject(proxy.Rule{Fault: proxy.Latency, Delay: 2 * settle, Command: "SCAN"})
	stop := t.keepResharding(redisKeys)
	defer stop()

	began := time.Now()
	err := a.changeAndClear(clearer, keys)
	t.measure("Clear, ms", float64(time.Since(began).Milliseconds()))
	if err != nil {
		t.violate(Available, "Clear did not finish during a reshard: %v", err)
	}
	a.hitRate(keys)
	hits, rounds := 0, 0
	t.repeat(func() {
		hits += a.hitRate(keys) + b.hitRate(keys)
		rounds += 2
		t.sleep(settle)
	})
	t.measure("hits after Clear, %", float64(hits/rounds))
	if hits/rounds < recoveredHitRate {
		t.advise(Available, adviceTTL)
		t.violate(Available, "after Clear, only %d%% of the reads during a reshard were hits", hits/rounds)
	}
	stop()
	t.heal()
	t.ready(a, b)
}

// keepResharding moves the slots of the Redis keys, one after another and again, until it is stopped.
func (t *trial) keepResharding(redisKeys []string) (stop func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	moving := t.start(func() {
		for i := 0; ctx.Err() == nil; i++ {
			healed := t.fault("a slot moves")
			err := t.servers.Reshard(t.ctx, redisKeys[i%len(redisKeys)], func() { _ = pause(ctx, settle/4) })
			healed()
			if err != nil {
				t.inconclusive(err)
				return
			}
		}
	})
	return func() {
		cancel()
		<-moving
	}
}
