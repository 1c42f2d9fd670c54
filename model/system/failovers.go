package system

import (
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// shardFor returns the shard of the step's key, or of something that the key depends on. It returns nil
// if that is in the middle of another change: the promise does not cover a failover during a migration.
func (w *world) shardFor(s step) *servers.Shard {
	id := s.dice.oneOf(s.key.id, s.dice.oneOf(append(w.relatedTo(s.key.id), rosterID, rosterID)...))
	shard := w.redis.Holder(id).Shard
	if w.twoPrimaries || shard.Primary.Role != sim.Primary || w.redis.Migrates(shard) {
		s.done()
		return nil
	}
	return shard
}

// lostFrom is how far back a new primary's data is from: often just before the last write of the step's key.
func (w *world) lostFrom(s step) time.Time {
	back := time.Now().Add(-s.dice.spread(ms, 3*time.Second))
	return later(s.dice.oneOf(back, s.key.writeBegan), w.trace.began.Add(ms))
}

// losePrimary notes that a shard is losing writes, and gives no service for a time.
func (w *world) losePrimary(shard *servers.Shard, d time.Duration) {
	w.loseMarks(func(id string) bool { return w.redis.Holder(id).Shard == shard })
	w.harmAll(d)
}

func (w *world) stop(node *servers.Node) {
	node.Stop()
	for _, in := range w.started {
		in.disconnect(node)
	}
}

// prepare is for a node that is about to be promoted. Without INFO, the promise needs it to have lost its scripts.
func (w *world) prepare(node *servers.Node) {
	if w.NoInfo {
		node.FlushScripts()
	}
}

// failOver promotes a replica. The old primary dies, becomes a replica, or goes on with too few replicas to take writes.
func (w *world) failOver(s step) {
	shard := w.shardFor(s)
	if shard == nil {
		return
	}
	old, lostFrom, lasts := shard.Primary, w.lostFrom(s), s.dice.oneOf(10*ms, outage(s.dice)/2)
	w.fault("failover", "from %s, losing %v", old.Addr, time.Since(lostFrom).Round(ms))
	w.losePrimary(shard, lasts)
	w.replaced[old.Identity] = time.Now()
	w.prepare(shard.Standby)
	shard.FailOver(lostFrom)
	switch s.dice.IntN(3) {
	case 0:
		w.stop(old)
	case 1:
		old.Role = sim.Replica
	default:
		w.reach("old primary that refuses writes", true)
		old.NeedsReplicas = true
		old.LacksReplicas = true
	}
	w.peekEverywhere(s)
	w.tellAll(s.dice, shard, lasts)
	w.after(lasts+harmless, func() { w.readRevived(s) })
}

// tellAll has each instance learn of a new primary within some time.
func (w *world) tellAll(d dice, shard *servers.Shard, within time.Duration) {
	for _, in := range w.started {
		w.after(d.oneOf(0, d.between(0, within), within), func() { w.tellPrimary(in, shard) })
	}
}

// readRevived ends a step that may have brought old entries back, often by asking for them.
func (w *world) readRevived(s step) {
	if !w.healed && s.then == nil {
		w.peekEverywhere(s)
		s.in = s.dice.oneOf(w.instances...)
		w.readAll(s)
	}
	s.done()
}

func (w *world) peekEverywhere(s step) {
	for _, in := range w.instances {
		w.peek(step{dice: s.dice, in: in, key: s.dice.oneOf(s.key, w.anyKey(s.dice))})
	}
}

// restart brings a primary back from an old snapshot.
func (w *world) restart(s step) {
	if shard := w.shardFor(s); shard != nil {
		w.interrupt(s, "restart", shard, w.stop, (*servers.Node).Restore)
	}
}

// demote makes a primary a replica for a while, with its connections open. It comes back with older data.
func (w *world) demote(s step) {
	if shard := w.shardFor(s); shard != nil {
		w.interrupt(s, "demotion and promotion", shard, func(n *servers.Node) { n.Role = sim.Replica }, (*servers.Node).Repromote)
	}
}

func (w *world) interrupt(s step, name string, shard *servers.Shard, leave func(*servers.Node), comeBack func(*servers.Node, time.Time)) {
	node, lostFrom, lasts := shard.Primary, w.lostFrom(s), s.dice.oneOf(ms, outage(s.dice)/2)
	w.fault(name, "of %s within %v, losing %v", node.Addr, lasts.Round(ms), time.Since(lostFrom).Round(ms))
	w.losePrimary(shard, lasts)
	w.replaced[node.Identity] = time.Now()
	leave(node)
	w.after(lasts, func() {
		w.log(nil, "%s is a primary again", node.Addr)
		w.losePrimary(shard, 0)
		w.prepare(node)
		comeBack(node, lostFrom)
		w.readRevived(s)
	})
}

// splitPrimary promotes a replica while the old primary goes on taking writes, for up to SwitchTime.
func (w *world) splitPrimary(s step) {
	if shard := w.shardFor(s); shard != nil {
		lasts := s.dice.between(w.SwitchTime/2, w.SwitchTime-ms)
		w.split(shard, w.lostFrom(s), lasts)
		w.tellAll(s.dice, shard, lasts)
		w.after(harmless, s.done)
	}
}

func (w *world) split(shard *servers.Shard, lostFrom time.Time, lasts time.Duration) {
	old := shard.Primary
	w.fault("two primaries", "%s goes on for %v", old.Addr, lasts.Round(ms))
	w.losePrimary(shard, lasts)
	w.twoPrimaries = true
	w.forgetPages()
	shard.FailOver(lostFrom)
	w.after(lasts, func() { w.endSplit(shard, old) })
}

func (w *world) endSplit(shard *servers.Shard, old *servers.Node) {
	w.log(nil, "%s is demoted", old.Addr)
	old.Role = sim.Replica
	w.losePrimary(shard, 0)
	w.tellAll(w.dice, shard, 0)
	w.replaced[old.Identity] = time.Now()
	w.twoPrimaries = false
	w.staleUntil = time.Now().Add(youngLife + beat + harmless) // a store notices a silent primary at its next beat
	w.at(w.staleUntil, func() {
		w.forgetPages()
		w.checkEverywhere(w.allKeys())
	})
}

// forgetPages voids what was promised of them: a page may be built from a stale row, and outlive that.
func (w *world) forgetPages() {
	for _, k := range w.keys[pages] {
		k.Forget()
	}
}

// migrate moves the slot of the step's key, or of something that it depends on, key by key.
func (w *world) migrate(s step) {
	d := s.dice
	id := d.oneOf(s.key.id, s.key.id, d.oneOf(append(w.relatedTo(s.key.id), rosterID)...))
	w.migrateSlot(d, id, d.oneOf(ms/100, 3*w.Latency, 300*ms))
	w.after(ms, s.done)
}

func (w *world) migrateSlot(d dice, id string, mostGap time.Duration) {
	from, to := w.redis.Holder(id).Shard, d.oneOf(w.redis.Shards...)
	if to == from {
		to = d.oneOf(without(w.redis.Shards, from)...)
	}
	if !w.twoPrimaries && from.Primary.Role == sim.Primary && to.Primary.Role == sim.Primary {
		if m := w.redis.Migrate(id, to); m != nil {
			w.fault("migration", "the slot of %s, from %s to %s", id, from.Primary.Addr, to.Primary.Addr)
			w.moveNext(m, d, mostGap)
		}
	}
}

func (w *world) moveNext(m *servers.Migration, d dice, mostGap time.Duration) {
	gap := d.between(0, mostGap)
	w.harmAll(gap)
	w.after(gap, func() {
		id := m.Step()
		if id == "" {
			w.log(nil, "slot %d has moved", m.Slot)
			for _, in := range w.started {
				w.tellSlots(in)
			}
			return
		}
		w.log([]string{id}, "%s moves to %s", id, m.To.Primary.Addr)
		for _, x := range w.writes {
			w.reach("key migrated during a Clear", x.kind == "Clear" && x.settleFrom.IsZero())
		}
		if k := w.byID[id]; k != nil {
			w.checkStored(k)
		}
		w.moveNext(m, d, mostGap)
	})
}
