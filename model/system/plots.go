package system

import (
	"strconv"

	"github.com/resicache/resicache-go/resicache"
)

// plot is a family of races that take too many steps for a contest to come upon. It only sets
// them up: what it leads to is judged by the same checks as all else.
type plot struct {
	name  string
	suits func(lead *instance) bool
	fill  func(*scene)
}

var allPlots = []plot{
	{"an overtaken lookup", keepsCopies, (*scene).overtakeLookup},
	{"an overtaken load", anyInstance, (*scene).overtakeLoad},
	{"an overtaken load beside a lease", func(in *instance) bool { return in.processOnly }, (*scene).overtakeLoad},
	{"an overtaken reload", func(in *instance) bool { return in.early != 0 }, (*scene).overtakeReload},
	{"an overtaken build", func(in *instance) bool { return in.bloom }, (*scene).overtakeBuild},
	{"a load beside another shape", anyInstance, (*scene).outlastValue},
	{"a caller that leaves", anyInstance, (*scene).leaveEarly},
	{"a caller in a hurry", anyInstance, (*scene).hangInAHurry},
	{"a write that fails", anyInstance, (*scene).failWrite},
	{"a lost mark", keepsCopies, (*scene).loseMark},
	{"a Clear", anyInstance, (*scene).clearWarmCache},
	{"a blind Clear", func(in *instance) bool { return in.blindScans }, (*scene).clearWarmCache},
	{"a member in trouble", keepsCopies, (*scene).troubleMember},
	{"a busy member", keepsCopies, (*scene).busyMember},
	{"a fault in a warm cache", anyInstance, (*scene).strikeWarmCache},
}

func anyInstance(*instance) bool { return true }

func keepsCopies(in *instance) bool { return in.local && in.store.Health().LocalTier == nil }

// overtakeLookup has a write come between a hit in Redis, of an entry or its tags, and its reply.
func (sc *scene) overtakeLookup() {
	sc.do(sc.other, sc.w.invalidateKeys)
	sc.warm(sc.other)
	sc.holdCommand(&trap{names: []string{"lookup"}, where: inbound, skips: sc.dice.oneOf(0, 0, 0, 1)}, sc.w.get)
	sc.do(sc.dice.oneOf(sc.lead, sc.other), sc.anyWrite())
	sc.release()
	sc.do(sc.lead, sc.w.get)
}

// overtakeLoad has callers come after a write, and find a load from before it still under way.
func (sc *scene) overtakeLoad() {
	w, d := sc.w, sc.dice
	if named := only(w.keys[items], func(k *key) bool { return len(k.named) > 0 }); named != nil && d.chance(40) {
		sc.key = d.oneOf(named...)
	}
	sc.warm(sc.other)
	sc.do(sc.other, w.invalidateKeys)
	sc.holdCall(d.oneOf(sc.lead, sc.other), w.get)
	sc.holdCall(sc.lead, w.get)
	if d.chance(15) {
		for range 2 * mostLoadsOfKey {
			sc.do(sc.other, w.invalidateKeys)
			sc.holdCall(sc.lead, w.get)
		}
		return
	}
	sc.do(sc.other, sc.anyWrite())
	switch {
	case d.chance(35):
		sc.holdCall(sc.other, w.get)
	case d.chance(40) && !w.Unfenced:
		sc.do(sc.lead, d.oneOf(w.failOver, w.restart, w.demote))
	}
	sc.holdCall(sc.lead, w.get)
}

// briefTTL is short enough to wait for.
const briefTTL = 600 * ms

func (w *world) refreshBriefly(s step) {
	s.load = func(l *load) {
		resicache.SetTTL(l.ctx, briefTTL)
		w.access(l, func() { l.finish(nil) })
	}
	w.refresh(s)
}

// outlastValue has a value expire during a load, which carries it if it has another shape.
func (sc *scene) outlastValue() {
	sc.do(sc.other, sc.w.refreshBriefly)
	sc.holdCall(sc.lead, sc.w.get)
	sc.wait(sc.dice.oneOf(0, briefTTL+beat))
}

// overtakeReload repeats what a hit that is due sets off, or holds it while others reload or replace its value.
func (sc *scene) overtakeReload() {
	w := sc.w
	sc.do(sc.lead, w.refreshBriefly)
	sc.wait(briefTTL * 13 / 25)
	if sc.dice.chance(40) {
		sc.disturb(duplicated, beat, "shorten", "acquire", "fill")
		sc.do(sc.lead, w.get)
		return
	}
	sc.holdCommand(&trap{names: []string{"shorten", sc.dice.oneOf("acquire", "fill")}, where: outbound}, w.get)
	if sc.dice.chance(50) {
		sc.do(sc.other, sc.anyWrite())
	}
	sc.do(sc.other, w.get)
	sc.wait(sc.trip())
}

// overtakeBuild has a build of a filter lose its place at one of its steps.
func (sc *scene) overtakeBuild() {
	w, d := sc.w, sc.dice
	sc.key = d.oneOf(w.keys[rows][:w.Keys]...)
	rebuild := func(s step) { w.rebuildFilter(step{dice: s.dice, in: s.in, key: s.key}) }
	sc.holdCommand(&trap{names: []string{d.oneOf("bloom_begin", "bloom_merge", "bloom_finish", "bloom_finish")}, where: outbound}, rebuild)
	sc.add(d.oneOf(sc.lead, sc.other), sc.trip(), rebuild)
	sc.do(sc.other, sc.anyWrite())
}

// leaveEarly cancels a call while its command is on its way, so briefly that nothing may be left behind.
func (sc *scene) leaveEarly() {
	w, d := sc.w, sc.dice
	sc.do(sc.other, w.invalidateKeys)
	names := d.oneOf([]string{"acquire", "mark"}, []string{"acquire", "mark"}, []string{"tag_pin", "fill", "announce"})
	sc.holdCommand(&trap{names: names, where: outbound}, d.oneOf(w.get, w.refresh, w.setKey, w.updateKeys, w.commitChanges))
	sc.add(sc.lead, 0, func(s step) {
		s.call = sc.last
		w.cancelCall(s)
	})
	sc.wait(harmless * 3 / 4)
}

// hangInAHurry has Redis hang at one step of a read with a short deadline.
func (sc *scene) hangInAHurry() {
	sc.do(sc.other, sc.w.invalidateKeys)
	sc.disturb(lostRequest, sc.trip(), sc.dice.oneOf("lookup", "bloom_check", "acquire", "tag_pin", "tag_pin", "fill"))
	sc.do(sc.lead, sc.w.hurriedGet)
}

// failWrite has one step of a write fail, at times while an earlier write of the key is still to hear its reply.
func (sc *scene) failWrite() {
	w, d := sc.w, sc.dice
	failing := d.oneOf([]string{"mark"}, []string{"invalidate", "unmark"}, []string{"tag_renew"}, []string{"announce"})
	if sc.lead.bloom && d.chance(35) {
		sc.key = w.addKey(rows, "new"+strconv.Itoa(len(w.byID)), false)
		failing = []string{"bloom_add"}
	} else {
		sc.warm(sc.lead, sc.other)
	}
	if failing[0] == "invalidate" && d.chance(70) {
		sc.holdCommand(&trap{names: failing, where: inbound}, d.oneOf(w.invalidateKeys, w.updateKeys))
		sc.warm(sc.other)
	}
	sc.disturb(errorReply, d.between(beat/2, 2*beat), failing...)
	sc.do(sc.lead, d.oneOf(w.invalidateKeys, w.invalidateChanges, sc.anyWrite()))
	sc.release()
	sc.do(sc.lead, w.get)
}

// loseMark has a row cached again in the middle of the transaction that changes it and its page.
func (sc *scene) loseMark() {
	w, d := sc.w, sc.dice
	row := d.oneOf(w.keys[rows][:w.Keys]...)
	member := sc.lead
	sc.lead, sc.key = d.oneOf(member, sc.other), row
	end := d.oneOf(succeeds, succeeds, succeeds, commitsLate)
	sc.holdCall(sc.lead, func(s step) {
		s.ending = end
		w.commitTogether(s, []*key{row, row.page}, nil)
	})
	if end == commitsLate {
		sc.release()
	}
	sc.then(func() { w.evict(row.id) })
	sc.warm(member)
	switch d.IntN(4) {
	case 0:
		sc.disturb(errorReply, beat/2, "unmark")
	case 1:
		sc.disturb(lostReply, w.MarkTTL/3, "mark")
		fallthrough
	case 2:
		sc.wait(w.MarkTTL / 3)
	}
	sc.release()
	sc.key = row.page
	sc.do(member, w.get)
}

// clearWarmCache often has a key leave a primary just before that is scanned.
func (sc *scene) clearWarmCache() {
	w, d := sc.w, sc.dice
	sc.warmAll()
	if !w.redis.IsCluster() || d.chance(25) {
		sc.do(sc.lead, w.clearCache)
		return
	}
	scan := &trap{names: []string{"scan"}, where: outbound, skips: w.ScanPages * d.IntN(w.Shards)}
	sc.holdCommand(scan, w.clearCache)
	sc.add(sc.lead, 0, func(s step) {
		if held := only(w.keys[s.key.cache], func(k *key) bool { return w.redis.Holder(k.id) == scan.node }); held != nil {
			w.migrateSlot(s.dice, s.dice.oneOf(held...).id, w.Timeout/3)
		}
	})
	sc.wait(w.Timeout / 3)
}

// troubleMember breaks one of the things that a read lease rests on, while the member has copies.
func (sc *scene) troubleMember() {
	w, d := sc.w, sc.dice
	pastLease := readLease + beat
	sc.warmAll()
	switch d.IntN(5) {
	case 0:
		sc.disturb(lostReply, d.oneOf(sc.trip(), sc.trip(), pastLease), "changes")
	case 1:
		sc.disturb(lostReply, pastLease, "changes", "heartbeat")
		sc.then(func() { w.evictShared(rosterID) })
	case 2, 3:
		sc.holdCommand(&trap{names: []string{"heartbeat"}, where: inbound}, func(step) {})
		sc.disturb(errorReply, pastLease, "heartbeat")
		sc.wait(d.between(0, w.Timeout))
		sc.release()
		sc.wait(d.oneOf(0, pastLease+beat))
	case 4:
		sc.holdCommand(&trap{names: []string{"heartbeat"}, where: inbound}, func(step) {})
		sc.then(func() { w.breakSubscription(sc.lead) })
		sc.release()
		sc.do(sc.lead, w.readAll)
	}
	for range d.oneOf(1, 2) {
		sc.add(sc.other, 2*sc.trip(), sc.anyWrite())
		sc.key = w.anyKey(d)
	}
}

// busyMember has many copies voided by writes that share their batches, and then keeps many more.
func (sc *scene) busyMember() {
	w := sc.w
	if w.BulkKeys > 0 {
		sc.key = w.keys[rows][0]
	}
	all := w.keys[sc.key.cache]
	sc.warmAll()
	sc.add(sc.other, sc.trip(), func(s step) {
		for _, k := range s.dice.someOf(60, all[:w.Keys]...) {
			w.invalidate(step{dice: s.dice, in: s.in, key: k}, []*key{k})
		}
	})
	if more := all[w.Keys:min(len(all), 150)]; len(more) > 0 {
		readMore := func(s step) { w.read(w.newCall(s, "GetMany", more), ignore) }
		sc.do(sc.lead, readMore, readMore)
	}
}

// strikeWarmCache reads after any fault, and mostly after a write that the fault may undo.
func (sc *scene) strikeWarmCache() {
	w, d := sc.w, sc.dice
	fault := d.oneOf(w.possibleFaults()...).action
	if d.chance(50) && !w.Unfenced {
		fault = d.oneOf((*world).failOver, (*world).failOver, (*world).failOver, (*world).restart, (*world).damage, (*world).hangOrigin)
	}
	sc.warmAll()
	if d.chance(40) {
		sc.do(sc.other, sc.anyWrite())
	}
	sc.do(sc.lead, func(s step) { fault(w, s) }, w.readAll)
	sc.wait(d.oneOf(0, beat, readLease))
}
