package machine

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// source is where a loader reads.
type source int

const (
	primary source = iota
	replica
	// unasked is for a loader that does not call MustReadPrimary. It reads the primary, so that its
	// answer can be judged like any other, and notes whether the replica's would have been stale.
	unasked
)

// mayBeStale starts the text of such an answer, if so.
const mayBeStale = "(unasked)"

func (s source) String() string { return []string{"", " from the replica", " without asking"}[s] }

func (l *load) chooseSource() source {
	switch {
	case l.call.step.neverAsks || isPage(l.keys[0]):
		return unasked
	case resicache.MustReadPrimary(l.ctx):
		return primary
	}
	return replica
}

// onReplica returns a row from a replica that is as far behind as it may be.
func (w *world) onReplica(key string) model.Answer {
	times := w.committed[key]
	applied, _ := slices.BinarySearchFunc(times, time.Now().Add(-w.setup.lag+1), time.Time.Compare)
	return w.keys[key].Behind(len(times) - applied)
}

func (w *world) readRows(l *load) map[string]string {
	rows := map[string]string{}
	for _, key := range l.keys {
		answer, behind := w.keys[key].Origin(), w.onReplica(key)
		if l.source == replica {
			w.reach("replica read", true)
			w.reach("replica read after a write", behind.Version > 0)
			w.reach("replica was behind", behind.Version < answer.Version)
			answer = behind
		}
		w.log("%s reads %s%v: %v", l.name, key, l.source, answer)
		if answer.Absent {
			continue
		}
		rows[key] = l.textOf(key, answer)
		behind.Tags = slices.Concat(w.keyTags(l.on, key), l.namedTags(key))
		if l.source == unasked && w.keys[key].CheckStored(behind) != nil {
			rows[key] = mayBeStale + rows[key]
		}
	}
	return rows
}

// checkUnasked takes a section that a read may be served.
func (w *world) checkUnasked(key string, s sim.Section) {
	if !strings.Contains(s.Body, mayBeStale) {
		return
	}
	w.reach("unasked value cached", true)
	if ttl := w.net.TTL(idOf(key)); ttl > w.setup.lag {
		w.violate("ReplicaLag's contract", "%s may be from a replica that lacked a write, and is cached for %v", key, ttl)
	}
}

// ageTags makes every tag, and waits until a load may read the replica.
func (w *world) ageTags() {
	w.begin("GetMany", w.instances[0], keyNames, step{names: tagNames})
	w.outlastLag()
	for _, key := range keyNames {
		w.net.Do("del", idOf(key))
	}
}

func (w *world) outlastLag() { w.net.Pass(w.setup.lag + w.setup.lag/10) }

// evictSlot takes the hidden tag of one row's slot.
func (w *world) evictSlot(pick int) {
	ids := w.net.Do("keys", sim.SlotPrefix+"*").Texts
	if len(ids) > 0 {
		w.net.Do("del", ids[pick%len(ids)])
		w.loseAllMarks()
	}
}
