package system

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// entry is what one node holds for a key or a tag.
type entry struct {
	sim.Entry
	expires time.Time // by Redis's clock
}

// parseEntry takes a text that is no entry for a violation: only the scripts write there.
func (w *world) parseEntry(id string, r servers.Record) entry {
	defer func() {
		if recover() != nil {
			w.violate("the stored format", id, "%s holds %q", id, r.Text)
		}
	}()
	return entry{sim.ParseEntry(r.Text), r.Expires}
}

// trustedEntry returns what a read would find for a key, and nothing if that is from another primary.
func (w *world) trustedEntry(id string) entry {
	node := w.redis.Holder(id)
	e := w.parseEntry(id, node.Get(id))
	if e.Identity != "" && !w.trusts(node, e.Identity) {
		return entry{}
	}
	return e
}

func (e entry) isAnswer() bool { return e.Stamp != "" }

// granted reports whether someone holds the entry's grant at Redis's time now.
func (e entry) granted(now time.Time) bool {
	return e.Kind == "lease" || e.isAnswer() && e.Deadline.After(now)
}

// marks returns the deadline of each writer whose mark holds at Redis's time now.
func (e entry) marks(now time.Time) map[string]time.Time {
	const digits = 13
	if e.Marks == nil {
		return nil
	}
	live := map[string]time.Time{}
	for _, m := range e.Marks {
		if deadline := millis(e.Text[m.AtDeadline : m.AtDeadline+digits]); deadline.After(now) {
			live[m.Token] = deadline
		}
	}
	return live
}

// checkEverywhere follows a new promise: no tier may hold an answer that breaks it.
func (w *world) checkEverywhere(keys []*key) {
	for _, k := range keys {
		w.checkStored(k)
		w.checkFilterHas(k)
	}
	for _, in := range w.instances {
		w.probeCopies(in, keys)
	}
}

// checkStored is P4: Redis never holds what a read may not return.
func (w *world) checkStored(k *key) {
	if w.mayBeStale(time.Now()) {
		return
	}
	for _, section := range w.trustedEntry(k.id).Sections {
		if answer, servable := w.storedAnswer(k, section); servable {
			if err := k.CheckStored(answer); err != nil {
				w.violate("P4", k.id, "Redis holds a stale %v that a read would take: %v", k, err)
			}
		}
	}
}

// storedAnswer reports false if the section is damaged, or lists a tag that has moved on.
func (w *world) storedAnswer(k *key, s sim.Section) (model.Answer, bool) {
	for name, version := range s.Tags {
		if w.trustedEntry(tagID(name)).Grant != version {
			return model.Answer{}, false
		}
	}
	listed := slices.Sorted(maps.Keys(s.Tags))
	if s.Absent {
		return w.absence(k, listed), true
	}
	v := w.valueIn(s.Body)
	if v == nil {
		return model.Answer{}, false
	}
	return model.Answer{Version: v.Version, Tags: append(listed, v.Tags...)}, true
}

// checkMarked is what P2 rests on: at a commit, all that it changes is marked.
func (w *world) checkMarked(x *write) {
	for _, id := range w.markIDs(x) {
		if len(w.trustedEntry(id).marks(w.redis.Now())) == 0 {
			w.violate("P2", id, "%v commits while %s is not marked, though Redis has lost nothing", x, id)
		}
	}
}

// checkRemoved is what P1 rests on. Once a write is done, Redis holds nothing for its keys from before
// its commit: no value, no grant under which one could be stored, and no version of a tag that vouches for one.
func (w *world) checkRemoved(x *write) {
	if w.mayBeStale(x.began) || x.kind == "Refresh" {
		return
	}
	ids := w.markIDs(x)
	pastLag := time.Since(x.committed) >= w.ReplicaLag
	switch {
	case x.kind == "Clear" && !pastLag:
		w.violate("P1", "", "%v is done, though replicas may still lack its commit", x)
	case x.kind == "Clear":
		ids = idsOf(x.keys)
	case !x.settleFrom.IsZero() && x.in.hasScanned && pastLag: // a Clear may have paid its debt, and renews no slot
		ids = append(idsOf(x.keys), tagIDs(x.tags)...)
	}
	for _, id := range ids {
		e := w.trustedEntry(id)
		if born := w.births[grantOn{id, e.Grant}]; born != nil && born.at.Before(x.committed) {
			w.violate("P1", id, "%v is done, but %s still holds a %s from before its commit", x, id, e.Kind)
		}
	}
	for _, k := range x.keys {
		w.checkAdded(x, k)
	}
}

// checkExpiry is P3 and P7: a store that is well renews its leases and marks, and then removes them.
func (w *world) checkExpiry(node *servers.Node, id string, r servers.Record) {
	if !w.holdsEntry(id) || node != node.Shard.Primary || isCanary(id) {
		return
	}
	if leftover, owner := w.leftBy(id, w.parseEntry(id, r)); owner != nil {
		w.violate("P3 or P7", id, "%v's %s on %s ran out, though nothing kept it from Redis", owner, leftover, id)
	}
}

// leftBy returns the instance that has a lease or a mark in an entry, unless a fault may have kept it from removing that.
func (w *world) leftBy(id string, e entry) (what string, owner *instance) {
	if born := w.births[grantOn{id, e.Grant}]; e.Kind == "lease" && born != nil {
		if !born.young && !born.owner.harmedSince(born.at) && time.Since(born.at) < w.LoadTimeout {
			return "lease", born.owner
		}
	}
	for _, m := range e.Marks {
		born := w.markers[m.Token]
		abandoned := born.owner != nil && born.owner.closed && born.owner.closedAt.IsZero()
		if born.owner != nil && m.Token != inDoubt && !born.owner.harmedSince(born.at) && !abandoned {
			return "mark", born.owner
		}
	}
	return "", nil
}

// inDoubt is the token of the mark that a failed write leaves.
const inDoubt = "-----------"

func (w *world) holdsEntry(id string) bool {
	return w.byID[id] != nil || strings.HasPrefix(id, sim.TagPrefix) || strings.HasPrefix(id, sim.SlotPrefix) || isCanary(id)
}

func isCanary(id string) bool { return strings.Contains(id, ":canary:") }
