package system

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// sighting is what Redis held for a key and its tags when a read began.
type sighting struct {
	entry    entry
	versions map[string]string // by tag
	hasCopy  bool              // the reader does, and needs neither
}

func (w *world) sight(in *instance, k *key) sighting {
	s := sighting{entry: w.trustedEntry(k.id), hasCopy: in.local && in.copyOf(k).outcome.Local}
	if k.cache != rows {
		s.versions = map[string]string{}
	}
	for _, name := range k.allTags() {
		s.versions[name] = w.trustedEntry(tagID(name)).Grant
	}
	return s
}

// checkVouched is for a value whose load is older than the read that got it, by a hit or by joining a flight.
// Redis must still have vouched for that load when the read began, or a write might have come between.
func (w *world) checkVouched(c *call, v *value, s sighting) {
	if v == nil || s.hasCopy || v.loadBegan.IsZero() || !v.loadBegan.Before(c.began) || w.mayBeStale(c.began) {
		return
	}
	k := v.key
	predatesLoad := func(id, grant string) bool {
		born := w.births[grantOn{id, grant}]
		return born != nil && !born.at.After(v.loadBegan)
	}
	born := w.births[grantOn{k.id, s.entry.Grant}]
	mayBeCarried := born != nil && w.holds(born.replaced, v)
	if !predatesLoad(k.id, s.entry.Grant) && !w.holds(s.entry, v) && !mayBeCarried {
		w.violate("P1", k.id, "%v got an older load's value of %v, though neither that nor its grant was in the entry", c, k)
	}
	for _, name := range slices.Concat(w.keyTags(c.in, k), v.Tags) {
		if !predatesLoad(tagID(name), s.versions[name]) {
			w.violate("P1", k.id, "%v got a value of %v whose tag %s had no version from before its load", c, k, name)
		}
	}
}

func (w *world) holds(e entry, v *value) bool {
	for _, s := range e.Sections {
		if w.valueIn(s.Body) == v {
			return true
		}
	}
	return false
}

// pin is a version of a tag that an instance has been told of, and that no old primary can have outdated unseen.
type pin struct{ heard, born time.Time }

func (w *world) notePin(c *conn, id, reply string) {
	const atVersion, atToken = 16, 24
	if len(reply) < atToken {
		return
	}
	born := w.births[grantOn{id, reply[atVersion:]}]
	if !w.bornYoung(c.node, reply[atVersion:atToken], born) {
		c.from.pins[id] = append(c.from.pins[id], pin{time.Now(), born.at})
	}
}

// checkQuiet is for a load that reads a replica. Its call must have learned that none of these tags was written within the lag.
func (w *world) checkQuiet(l *load, k *key, ids []string) {
	if l.began.Sub(l.call.began) >= w.ReplicaLag { // the replica has all that came before the call
		return
	}
	isQuiet := func(p pin) bool { return !p.heard.Before(l.call.began) && l.began.Sub(p.born) >= w.ReplicaLag }
	for _, id := range ids {
		if !slices.ContainsFunc(l.call.in.pins[id], isQuiet) {
			w.violate("P1", k.id, "%v relied on a replica for %v, with no sign that %s is older than the lag", l.call, k, id)
		}
	}
}

// checkSlotCameFirst is for an invalidate under ReplicaLag: once the entry is gone, a load goes by the tag of its slot.
// A Clear waits out the lag instead, and a Set or a Refresh is no write.
func (w *world) checkSlotCameFirst(in *instance, k *key) {
	if w.ReplicaLag > 0 && k != nil && !in.renewed[w.slotTagOf(k)] && !in.hasScanned && !in.overwrote[k] {
		w.violate("P1", k.id, "%v invalidates %v before it has heard that its slot was renewed", in, k)
	}
}

// checkOrder is P7: what takes back a grant or a mark must not overtake it, or that would stay.
func (w *world) checkOrder(t *transition) {
	if t.failure != "" || strings.HasPrefix(t.id, sim.SlotPrefix) { // several keys of one write may share a slot
		return
	}
	for _, op := range t.ops {
		switch t.name {
		case "release", "unmark":
			w.undone[grantOn{t.id, op[0]}] = time.Now()
		case "acquire", "mark":
			if at, undone := w.undone[grantOn{t.id, op[0]}]; undone && !t.in.harmedSince(at.Add(-harmless)) {
				w.broke("P7", t, "was overtaken by the call that takes it back")
			}
		}
	}
}

// noteExposure follows a script that lets a page be loaded again. It notes whether that load could still be
// served an older row than a write of both has committed. The last such script of the write must leave no chance of it.
func (w *world) noteExposure(in *instance, page *key) {
	for _, x := range w.writes {
		if version, hasBoth := x.rowVersions[page]; hasBoth && x.in == in {
			x.exposed[page] = slices.ContainsFunc(w.servable(page.row), func(v *value) bool { return v != nil && v.Version < version })
		}
	}
}

// servable lists the values of a key with no tags that Redis and the local tiers would serve.
func (w *world) servable(k *key) (values []*value) {
	for _, s := range w.trustedEntry(k.id).Sections {
		values = append(values, w.valueIn(s.Body))
	}
	for _, in := range only(w.instances, func(in *instance) bool { return in.local }) {
		values = append(values, w.valueIn(in.copyOf(k).texts[k.name]))
	}
	return values
}
