package chaos

import (
	"errors"
	"maps"
	"slices"
	"time"
)

func restartScenarios() []Scenario {
	few := Scenario{Name: "restarts", Fault: "Under load, Redis restarts 4 times, each time from a snapshot with entries that were invalidated since.",
		Aims: []Promise{Fresh, Available}, real: true, losesData: true, revives: true, script: restartFromSnapshots(4)}
	many := Scenario{Name: "100-restarts", Fault: "Under load, Redis restarts 100 times, each time from a snapshot with entries that were invalidated since.",
		Aims: few.Aims, real: true, losesData: true, onRequest: true, extraTime: 20 * time.Minute, revives: true, script: restartFromSnapshots(100)}
	return []Scenario{few, few.restricted(), many}
}

func restartFromSnapshots(restarts int) func(*trial) {
	return func(t *trial) {
		all := []*instance{t.open(), t.open(), t.openAs(true)}
		writer := all[2]
		t.ready(all...)
		// Nobody reads the unread rows after a restart, so their entries can show what it brought back.
		watched, unread := locatableKeys(writer, "watched-", 24), locatableKeys(writer, "unread-", 4)
		changing := slices.Concat(watched, unread)
		writer.putAll(changing)
		traffic := t.newSteadyTraffic()
		keys, stopWrites := traffic.startWrites(all)
		keys = append(keys, watched...)
		stopReads := traffic.startReads(all, keys)

		revived := 0
		for range restarts {
			saved := writer.saveEntries(changing, unread)
			crash := t.prepareLoss(takeSnapshot)
			writer.putAll(changing)
			traffic.noteWritten(changing...)
			intact := t.countIntact(saved)
			t.awaitHits(all, watched)
			crash()
			back := t.countIntact(saved) - intact
			if back <= 0 && !t.subject.isService() {
				t.must(errors.New("a restart brought back no entry that had been invalidated"))
			}
			revived += back
			t.sleep(t.subject.Limits.FailoverWindow)
			t.awaitOps(minWorkloadOps)
			t.awaitHits(all, watched) // reads that bypass Redis would pass whatever it holds
		}
		stopWrites()
		stopReads()
		stale, _ := traffic.staleReads()
		t.measure("restarts", float64(restarts))
		if !t.subject.isService() {
			t.measure("unread entries seen to come back", float64(revived))
		}
		t.measure("stale reads", float64(stale))
		workload{instances: all, keys: keys}.recover(t)
	}
}

// saveEntries has the rows cached, and returns the entries of those that are unread. Those of a Service cannot be told by their names.
func (in *instance) saveEntries(rows, unread []string) map[string]string {
	if in.service != nil {
		in.awaitCached(rows...)
		return nil
	}
	in.awaitLasting(rows)
	saved := map[string]string{}
	for _, row := range unread {
		maps.Copy(saved, in.t.entriesOf(in.t.servers.Nodes()[0], row))
	}
	return saved
}

// awaitLasting demands that each row is cached for long. After a restart a subject may cache only briefly, as after
// a promotion, and such entries would expire before a snapshot could bring them back.
func (in *instance) awaitLasting(rows []string) {
	t := in.t
	for _, row := range rows {
		if !t.eventually(func() bool {
			in.awaitCached(row)
			return t.lasts(row)
		}) {
			t.lacks("it needs a row to be cached for a minute, as Env.TTL asks, in a Redis key with the row's key in its name; none has " + row)
		}
	}
}

func (t *trial) lasts(row string) bool {
	const noExpiry = -1
	node := t.servers.Nodes()[0]
	for name := range t.entriesOf(node, row) {
		if ttl := node.Admin().PTTL(t.ctx, name).Val(); ttl == noExpiry || ttl > time.Minute {
			return true
		}
	}
	return false
}

// countIntact returns how many of the entries the standalone server holds, with the same content.
func (t *trial) countIntact(entries map[string]string) (intact int) {
	for name, content := range entries {
		if t.servers.Nodes()[0].Admin().Dump(t.ctx, name).Val() == content {
			intact++
		}
	}
	return intact
}

// awaitHits demands that each instance serves the keys from the cache, and one of them from its local tier if it has one.
func (t *trial) awaitHits(instances []*instance, keys []string) {
	for _, in := range instances {
		in.awaitCached(keys...)
		if t.subject.LocalTier && !in.plain {
			in.awaitLocal(keys[0])
		}
	}
}
