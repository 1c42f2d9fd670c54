package chaos

import (
	"context"
	"errors"
	"time"

	"github.com/resicache/resicache-go/linearizability"
)

func processScenarios() []Scenario {
	return []Scenario{
		{Name: "killed-loader", Fault: "The process that holds a key's lease gets SIGKILL, and a crowd wants the key.", Aims: []Promise{OneLoad, Available, Clean}, needsOrigin: holdsLoad, script: killedLoader},
		{Name: "stopped-loader", Fault: "A process gets SIGSTOP in the middle of a load, for longer than its lease; the row changes meanwhile.", Aims: []Promise{HarmlessTasks, Available}, needsOrigin: holdsLoad, script: stoppedLoader},
		{Name: "killed-writer", Fault: "A process gets SIGKILL after its commit, before it can tell the cache.", Aims: []Promise{Linearizable}, needsOrigin: holdsCommit, script: killedWriter},
		{Name: "killed-creator", Fault: "The same happens to a process that creates a row, while the cache is cleared and its guard rebuilt.", Aims: []Promise{Linearizable, NoFalseAbsence}, needsOrigin: holdsCommit, script: killedCreator},
		{Name: "stopped-writer", Fault: "A process gets SIGSTOP before its commit, until its write mark has expired and the old row is cached again.", Aims: []Promise{Fresh}, losesData: true, needsOrigin: holdsCommit, script: stoppedWriter},
		{Name: "panicking-loader", Fault: "The load that other callers wait for panics.", Aims: []Promise{OneLoad}, needsOrigin: holdsLoad, script: panickingLoader},
	}
}

// openWithChild opens one instance here and one in a child process.
func (t *trial) openWithChild() (here, there *instance) {
	here, there = t.open(), t.spawn()
	t.ready(here, there)
	return here, there
}

func killedLoader(t *trial) {
	survivor, victim := t.openWithChild()
	key := survivor.newRow()
	finish := victim.holdLoad(key)
	victim.kill()
	finish()
	t.origin.setLatency(fixed(settle))
	loads, took := t.rush(key, survivor)
	t.measure("wait, ms", float64(took.Milliseconds()))
	t.expectOneLoadPerLease(loads, took)
	if lease := t.subject.Limits.Lease; took > lease+slack {
		t.advise(Clean, adviceLease)
		t.violate(Clean, "a dead process held a key for %v; its lease is %v", took.Round(time.Millisecond), lease)
	}
	survivor.awaitCached(key)
}

func stoppedLoader(t *trial) {
	survivor, victim := t.openWithChild()
	key := survivor.rowToLoad()
	finish := victim.holdLoad(key)
	thaw := victim.freeze()
	outlast := time.After(t.subject.Limits.Lease + settle)
	survivor.read(key)
	<-outlast
	survivor.put(key)
	survivor.awaitCached(key)
	thaw()
	finish()
	t.expectNothingStale(key, "a load whose process had been stopped past its lease", survivor, victim)
}

// killAfterCommit has a child write key, and kills it the moment it has committed. meanwhile runs inside
// the write, before the commit.
func (in *instance) killAfterCommit(key string, meanwhile func()) {
	t := in.t
	begun, committed := newGate(t.ctx), newGate(t.ctx)
	writing := t.start(func() {
		_ = in.update(key, t.origin.newValue(), func(ctx context.Context, commit func()) error {
			if err := begun.pass(ctx); err != nil {
				return err
			}
			commit()
			return committed.pass(ctx)
		})
	})
	t.await("the write to begin", begun.reached)
	meanwhile()
	begun.open(nil)
	t.await("the commit", committed.reached)
	in.kill()
	t.await("the write to fail", writing)
	// Someone who asks the origin sees the commit. From then on the old value is out of order.
	t.recorder.Begin(in.id, linearizability.Read, key, "").Got(t.origin.current(key))
}

const crashKey = updatedPrefix + "row"

func killedWriter(t *trial) {
	survivor, victim := t.openWithChild()
	survivor.put(crashKey)
	survivor.awaitCached(crashKey)
	victim.killAfterCommit(crashKey, func() { survivor.read(crashKey) })
	survivor.awaitCached(crashKey)
}

func killedCreator(t *trial) {
	survivor, victim := t.openWithChild()
	victim.killAfterCommit(crashKey, func() {
		if clearer, ok := survivor.cache.(Clearer); ok {
			t.must(survivor.announce(linearizability.Clear, "", clearer.Clear))
		}
		survivor.read("unknown") // a miss may start the building of a guard
		t.sleep(settle)
	})
	t.ready(survivor)
	survivor.awaitCached(crashKey)
	survivor.expectPresent(crashKey)
}

func stoppedWriter(t *trial) {
	survivor, victim := t.openWithChild()
	key := survivor.newRow()
	begun := newGate(t.ctx)
	var err error
	writing := t.start(func() {
		err = victim.update(key, t.origin.newValue(), func(ctx context.Context, commit func()) error {
			defer commit()
			return begun.pass(ctx)
		})
	})
	t.await("the write to begin", begun.reached)
	thaw := victim.freeze()
	survivor.awaitCached(key)
	begun.open(nil)
	thaw()
	t.await("the write to return", writing)
	if err != nil { // it then promised nothing, and its application would invalidate
		t.eventually(func() bool { return victim.invalidate(key) == nil })
	}
	survivor.read(key)
	victim.read(key)
}

// panickingLoader runs in a child, since some caches panic where nobody can recover.
func panickingLoader(t *trial) {
	here, victim := t.openWithChild()
	key := here.newRow()
	held, first := victim.startHeld(key)
	others := t.startMany(8, func(int) {
		if _, err := victim.get(victim.ctx, key); errors.Is(err, errPanicked) {
			t.violate(OneLoad, "a loader's panic spread to a caller that waited for it")
		}
	})
	t.sleep(2 * settle)
	held.open(errPanicNow)
	t.fault("the loader panics")()
	t.await("the first caller to return", first)
	if limit := t.subject.Limits.ReadTime; !others.within(limit) {
		t.advise(OneLoad, adviceReadTime)
		t.abort(OneLoad, "%v after a loader's panic, the callers that waited for it were still blocked", limit)
	}
	if task(victim.child.process.Exited()).within(settle) {
		t.abort(OneLoad, "a loader's panic ended the process")
	}
	victim.awaitCached(key)
}
