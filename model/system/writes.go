package system

import (
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/resicache"
)

// write is a call that stands for a commit at the origin.
type write struct {
	*call
	tags    []string
	changed []*key // whose rows it commits
	covered []*key // of which it promises something

	// From its commit on.
	committed   time.Time
	promises    map[*key]model.Write
	rowVersions map[*key]model.Version // by page, of those that it names with their rows
	exposed     map[*key]bool          // see noteExposure

	// Of an Update or a Commit.
	ran         bool
	marksLost   bool
	markedUntil time.Time // if its renewals may have stopped
	failed      time.Time // if its commit is in doubt

	settleFrom time.Time // if its promise holds once its instance's backlog is empty: when to begin to look

	// As things stood when it began.
	owedWhole    int64
	wasOwedWhole bool
	rowFloors    map[*key]model.Version // by page
}

// newWrite returns nil if a Set of one of its keys is under way.
func (w *world) newWrite(s step, kind string, keys []*key, tags []string) *write {
	covered := slices.Clone(keys)
	for _, k := range slices.Concat(w.keys[items], w.keys[pages]) {
		if overlap(k.allTags(), tags) && !slices.Contains(keys, k) {
			covered = append(covered, k)
		}
	}
	changed := only(covered, func(k *key) bool { return k.cache != pages })
	if slices.ContainsFunc(changed, func(k *key) bool { return k.setters > 0 }) {
		s.done()
		return nil
	}
	x := &write{call: w.newCall(s, kind, keys), tags: tags, changed: changed, covered: covered, owedWhole: s.in.owedWhole.Load()}
	x.marksLost = w.twoPrimaries
	for _, k := range covered {
		k.writeBegan = x.began
	}
	x.wasOwedWhole = x.in.store.Health().BypassedCaches > 0
	x.rowFloors = map[*key]model.Version{}
	for _, k := range w.keys[pages] {
		x.rowFloors[k] = k.row.Floor()
	}
	if x.in.harmedSince(x.began) {
		x.unrenewed(w.MarkTTL)
	}
	for _, k := range changed {
		k.writers++
	}
	w.writes = append(w.writes, x)
	w.log(x.ids(), "%v of %v %v begins", x, list[*key](keys), tags)
	return x
}

func (x *write) ids() []string { return append(idsOf(x.covered), tagIDs(x.tags)...) }

// through returns the tags by which a write promises something about a key.
func (x *write) through(k *key) []string {
	if len(x.tags) == 0 || slices.Contains(x.keys, k) {
		return []string{model.Self}
	}
	return x.tags
}

// commit changes the rows. With its marks in place, no read may miss that from now on.
func (w *world) commit(x *write, marked bool) {
	x.committed = time.Now()
	for _, k := range x.changed {
		exists := w.healed || !x.dice.chance(w.Absent)
		if w.hasBloom(k.cache) && !slices.Equal(x.through(k), []string{model.Self}) {
			exists = !k.Origin().Absent // a new row must be named by its key
		}
		for _, version := range []*key{k, k.page} {
			if version != nil {
				w.commitKey(x, version, exists, marked)
			}
		}
	}
	x.promises = map[*key]model.Write{}
	x.rowVersions = map[*key]model.Version{}
	x.exposed = map[*key]bool{}
	for _, k := range x.covered {
		x.promises[k] = k.BeginWrite(x.through(k)...)
		switch {
		case k.row == nil:
		case !slices.Contains(x.keys, k.row):
			x.promises[k] = x.promises[k].AtMost(x.rowFloors[k])
		case slices.Contains(x.keys, k):
			x.rowVersions[k] = k.row.Origin().Version
		}
	}
	if marked {
		w.checkMarked(x)
		w.checkEverywhere(x.covered)
	}
}

func (w *world) commitKey(x *write, k *key, exists, marked bool) {
	var through []string
	if marked && (k.cache != pages || slices.Contains(x.covered, k)) {
		through = x.through(k)
	}
	answer := k.Commit(exists, through...)
	k.commits = append(k.commits, time.Now())
	w.log([]string{k.id}, "  %v commits %v: v%d, exists %t, marked %t", x, k, answer.Version, exists, through != nil)
}

// noMoreCommits lets Set have the write's keys.
func (x *write) noMoreCommits() {
	for _, k := range x.changed {
		k.writers--
	}
}

// announce commits first, and then makes the call that tells the cache.
func (w *world) announce(x *write, tell func() error) {
	w.commit(x, false)
	x.noMoreCommits()
	w.begin(x.call, func(*call) func() {
		err := tell()
		return func() { w.checkWrite(x, err) }
	})
}

// checkWrite takes the result of a call whose commit has succeeded, or was never tried.
func (w *world) checkWrite(x *write, err error) {
	w.log(x.ids(), "%v returns %v", x, err)
	switch {
	case err == nil:
		w.checkPrompt(x)
		w.keepPromise(x)
		w.readAfter(x)
	case !x.mayFail():
		w.violate("P5", x.ids()[0], "%v failed though nothing was wrong: %v", x, err)
	case errors.Is(err, resicache.ErrNotInvalidated):
		w.reach("invalidation postponed", true)
		x.settleFrom = time.Now()
		x.in.owed = time.Now()
		for _, k := range w.promisedKeys(x) {
			x.promises[k].Postpone(x.in.number)
		}
		w.checkEverywhere(x.covered)
		w.readAfter(x)
	default:
		w.writes = without(w.writes, x)
	}
}

// keepPromise is P1: from now on, nothing may be left that is older than the write.
func (w *world) keepPromise(x *write) {
	w.writes = without(w.writes, x)
	for _, k := range w.promisedKeys(x) {
		x.promises[k].Succeed()
		if x.exposed[k] {
			w.violate("P1", k.id, "%v is done, but let %v be loaded again while its old row was still served", x, k)
		}
	}
	w.checkRemoved(x)
	w.checkEverywhere(x.covered)
}

// promisedKeys leaves out pages where the promise does: they may have been built from an old copy of their rows.
func (w *world) promisedKeys(x *write) []*key {
	markPutBackUnseen := x.marksLost && !x.in.markRepeated.Before(x.began)
	clearedOneByOne := !x.settleFrom.IsZero() && (x.in.owedWhole.Load() != x.owedWhole || x.wasOwedWhole)
	if markPutBackUnseen || clearedOneByOne || w.mayBeStale(x.began) {
		return only(x.covered, func(k *key) bool { return k.cache != pages })
	}
	return x.covered
}

// settle keeps the promises of the writes that the backlog has finished.
func (w *world) settle() {
	for _, x := range w.writes {
		due := !x.settleFrom.IsZero() && time.Now().After(x.settleFrom)
		if !x.settleFrom.IsZero() && !x.failed.IsZero() { // with no fault, that takes no time
			due = due || time.Since(later(x.failed.Add(w.MarkTTL), w.calmFrom)) > beat
		}
		switch {
		case x.in.crashed && !x.ran, due && x.in.closed, x.in.crashed && !x.committed.IsZero():
			w.writes = without(w.writes, x)
		case due && !x.in.closing && !x.in.hasBacklog():
			w.reach("promise kept by the backlog", true)
			w.log(x.ids(), "%v has nothing left to retry for %v", x.in, x)
			w.keepPromise(x)
		}
	}
}

// checkPrompt is for times with no fault, when a writer waits for nobody's lease.
func (w *world) checkPrompt(x *write) {
	if took := time.Since(x.committed); x.kind == "Invalidate" && x.began.After(w.calmFrom) && took > readLease/3 {
		w.violate("P7", rosterID, "%v took %v, though every instance was well or had closed", x, took.Round(ms))
	}
}

// readAfter often reads a key as soon as its write has returned.
func (w *world) readAfter(x *write) {
	if d := x.dice; !w.healed && len(x.covered) > 0 && d.chance(40) {
		if in := d.oneOf(x.in, d.oneOf(w.instances...)); !in.closing {
			w.get(step{dice: d, in: in, key: d.oneOf(x.covered...)})
		}
	}
}
