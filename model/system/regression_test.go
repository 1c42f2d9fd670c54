package system

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// onTwoShards plays some steps on a Cluster with two instances, each of which has a local tier.
func onTwoShards(t *testing.T, steps func(w *world, member, writer *instance)) {
	simulator := NewSimulator()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(simulator.interpreter, 0, setup{
			Shards: 2, ScanPages: 1, Latency: ms, Keys: 8, HotKeys: 1, Local: 100, MaxLoads: 64,
			Timeout: 500 * ms, LeaseTTL: time.Second, MarkTTL: time.Second, SwitchTime: 5 * time.Second,
			TTL: time.Minute, MaxWait: 2 * time.Second, LoadTimeout: time.Minute,
		}, newDice(0))
		w.play(func(v *Violation) { t.Error(v) }, func() { steps(w, w.start(w.dice), w.start(w.dice)) })
	})
}

// In a Cluster, the roster's shard has two primaries. A member uses the new one, and a writer announces on the old.
// The key is on another shard, so neither its entry nor its copy is limited to a young primary's second.
func TestCopyDoesNotOutliveAWriteThatWasAnnouncedOnTheOldPrimary(t *testing.T) {
	onTwoShards(t, func(w *world, member, writer *instance) {
		home := w.redis.Holder(rosterID).Shard
		k := w.keys[rows][slices.IndexFunc(w.keys[rows], func(k *key) bool { return w.redis.Holder(k.id).Shard != home })]
		w.pass(2 * readLease)

		w.split(home, time.Now(), w.SwitchTime-ms)
		w.tellPrimary(member, home)
		w.pass(2*readLease + beat/2)
		for range 3 { // a load, a hit and a local hit
			w.complete(w.get, member, k)
		}
		if w.Reached["local hit"] == 0 {
			t.Error("the member has no copy")
		}
		w.outdate(writer, k)
		w.pass(w.SwitchTime) // the world probes every tier once the old primary has been gone for a second
	})
}

// A roster counts only the listeners of its own primary, both when it finds itself lost and when a member leaves.
func TestSubscriptionFollowsTheRosterToAnotherShard(t *testing.T) {
	onTwoShards(t, func(w *world, member, _ *instance) {
		w.pass(2 * readLease)
		w.migrateSlot(w.dice, rosterID, ms)
		w.pass(3 * beat)
		if conns := member.subscriptions(); len(conns) != 1 || conns[0].node != w.redis.Holder(rosterID) {
			t.Error("the member does not listen on the roster's primary alone")
		}
	})
}
