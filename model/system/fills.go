package system

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// checkFill is P4, for an entry that has a new answer.
func (w *world) checkFill(t *transition) {
	if t.name != "fill" || !t.before.granted(t.now) || !t.hasArg(0, t.before.Grant) || t.after.Grant != t.before.Grant {
		w.broke("P4", t, "stored an answer without the entry's grant")
	}
	granted := w.births[grantOn{t.id, t.after.Grant}]
	sections := t.after.Sections
	own := sections[len(sections)-1]
	if len(sections) > 1 {
		w.reach("other shape carried", true)
		w.checkCarried(t, sections[0], granted.replaced)
	}
	k := w.byID[t.id]
	w.checkListed(t, own, w.keyTags(t.in, k))
	if own.Absent {
		return
	}
	v := w.valueIn(own.Body)
	if v == nil || v.key != k {
		w.broke("P4", t, "stored what no loader returned for that key")
	}
	w.checkListed(t, own, v.Tags)
	if !v.loadBegan.IsZero() && v.loadBegan.Before(granted.at) {
		w.broke("P4", t, "stored a value whose load began before its grant")
	}
	if v.doubtful && t.after.expires.Sub(t.now) > w.ReplicaLag {
		w.broke("ReplicaLag's contract", t, "stored for longer than the lag what a replica may have given")
	}
	w.reach("value cached only for the lag", v.doubtful)
	v.storedOn = t.node.Identity
	w.noteLife(t, v, own)
}

// checkListed checks that a write of any of these tags would outdate the section.
func (w *world) checkListed(t *transition, own sim.Section, tags []string) {
	for _, name := range tags {
		if own.Tags[name] == "" {
			w.broke("P1", t, "stored an answer that does not list its tag "+name)
		}
	}
}

// noteLife notes for how long a local tier may serve a value. It also checks that no tag was written during its load.
func (w *world) noteLife(t *transition, v *value, own sim.Section) {
	until := t.after.expires.Add(-w.ClockOffset)
	for name, version := range own.Tags {
		born := w.births[grantOn{tagID(name), version}]
		if born == nil || !v.loadBegan.IsZero() && born.at.After(v.loadBegan) {
			w.broke("P4", t, "stored a value under a version of "+name+" that is newer than its load")
		}
		if end := born.at.Add(youngLife); born.young && !w.Unfenced && end.Before(until) {
			until = end
		}
	}
	v.servedUntil = later(v.servedUntil, until.Add(2*time.Millisecond))
}

// checkCarried is for the section of another shape. It must be the very one that the grant replaced.
func (w *world) checkCarried(t *transition, carried sim.Section, replaced entry) {
	same := func(s sim.Section) bool { return s.Body == carried.Body }
	switch {
	case !slices.ContainsFunc(replaced.Sections, same):
		w.broke("P4", t, "carried an answer that its grant had not replaced")
	case !w.Unfenced && replaced.Identity != t.after.Identity:
		w.broke("P1", t, "carried an answer that another primary had stored")
	case t.after.expires.After(later(replaced.expires, t.now.Add(ms))):
		w.broke("P4", t, "lengthened the life of the answer that it carried")
	case t.now.Sub(replaced.expires) > harmless+4*w.Latency && !t.in.harmedSince(w.births[grantOn{t.id, t.after.Grant}].at):
		w.broke("P4", t, "carried an answer that had expired")
	}
}
