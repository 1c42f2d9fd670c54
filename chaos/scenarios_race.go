package chaos

import (
	"errors"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/linearizability"
)

func raceScenarios() []Scenario {
	return []Scenario{
		{Name: "overtaken-load", Fault: "A load reads a row, and returns only after the row was changed and invalidated.", Aims: []Promise{HarmlessTasks, Fresh}, needsOrigin: holdsLoad, script: overtakenLoad},
		{Name: "overtaken-refresh", Fault: "The same happens to the load that renews an entry about to expire.", Aims: []Promise{HarmlessTasks, Fresh}, ttl: time.Second, needsOrigin: holdsLoad, script: overtakenRefresh},
		{Name: "replayed-commands", Fault: "Every command of a load runs again after the row was invalidated.", Aims: []Promise{HarmlessTasks, Fresh}, script: replayedCommands},
		{Name: "late-joiner", Fault: "A read begins after an invalidation, while a load from before it still runs in the same process.", Aims: []Promise{Fresh}, needsOrigin: holdsLoad, script: lateJoiner},
		{Name: "read-after-invalidate", Fault: "One instance reads the moment another's invalidation has returned.", Aims: []Promise{Fresh}, script: readAfterInvalidate},
		{Name: "clear", Fault: "Under load, rows change unannounced and the whole cache is cleared, again and again.", Aims: []Promise{Fresh, Linearizable}, needsOrigin: clears, script: clearOften},
		{Name: "new-rows", Fault: "Rows are created while readers ask for them, and Redis loses everything on the way.", Aims: []Promise{NoFalseAbsence}, losesData: true, script: newRows},
	}
}

// startHeld starts a read of an uncached key, and returns once its load has read the row.
func (in *instance) startHeld(key string) (held *gate, reading task) {
	held = in.t.origin.hold(in.t.ctx, key)
	reading = in.t.start(func() { _, _ = in.get(in.ctx, key) }) // it may fail; what it returns is in the history
	in.t.await("a load to begin", held.reached)
	return held, reading
}

// holdLoad is startHeld as a fault. finish lets the load go on, and waits for the read.
func (in *instance) holdLoad(key string) (finish func()) {
	t := in.t
	held, reading := in.startHeld(key)
	healed := t.fault("a load of " + key + " is held")
	return func() {
		healed()
		held.open(nil)
		t.await("the held read to return", reading)
	}
}

// newRow creates a row that nobody has read.
func (in *instance) newRow() string {
	key := "row-" + in.t.origin.newValue()
	in.put(key)
	return key
}

func overtakenLoad(t *trial) {
	a, b := t.openPair()
	t.repeat(func() {
		key := b.rowToLoad()
		finish := a.holdLoad(key)
		b.put(key)
		finish()
		t.expectNothingStale(key, "a load that an invalidation had overtaken", a, b)
	})
}

func overtakenRefresh(t *trial) {
	a, b := t.openPair()
	key := b.newRow()
	a.awaitCached(key)
	held := t.origin.hold(t.ctx, key)
	reading := t.start(func() {
		const fiveTTLs = 500 // counted in reads, so that a stalled machine does not use them up
		for i := 0; i < fiveTTLs && !held.reached.within(10*time.Millisecond) && t.ctx.Err() == nil; i++ {
			_, _ = a.get(a.ctx, key)
		}
	})
	select {
	case <-held.reached:
	case <-reading:
		t.sleep(0)
		if !held.reached.within(settle) {
			t.notApplicable("it needs a row to expire after Env.TTL, here 1 s, and the subject kept it for 5 s")
		}
	}
	healed := t.fault("a reload is held")
	b.put(key)
	healed()
	held.open(nil)
	t.await("the held read to return", reading)
	t.expectNothingStale(key, "a reload that an invalidation had overtaken", a, b)
}

func replayedCommands(t *trial) {
	a, b := t.openPair()
	// Removing the rule delivers the copies.
	replay := proxy.Rule{Fault: proxy.Duplicate, Delay: patience, When: mayArriveAlone}
	t.repeat(func() {
		if !t.subject.isService() {
			key := b.rowToLoad()
			copies := a.inject(replay)
			finish := a.holdLoad(key)
			b.put(key)
			copies.Remove()
			finish()
			t.expectNothingStale(key, "a load whose first commands arrived again after an invalidation", a, b)
		}

		key := b.rowToLoad()
		copies := a.inject(replay)
		a.awaitCached(key)
		b.put(key)
		copies.Remove()
		t.expectNothingStale(key, "a fill that arrived again after an invalidation", a, b)
	})
}

func lateJoiner(t *trial) {
	const rounds = 20
	a, b := t.openPair()
	stale := 0
	for range rounds {
		key := b.rowToLoad()
		finish := a.holdLoad(key)
		b.put(key)
		joiner := t.start(func() {
			if got, ok := a.read(key); ok && got != t.origin.current(key) {
				stale++
			}
		})
		joiner.within(settle) // one that joined the old load waits for it
		finish()
		t.await("the later read to return", joiner)
	}
	t.measure("reads", rounds)
	t.measure("stale reads", float64(stale))
}

func readAfterInvalidate(t *trial) {
	reader, writer := t.openPair()
	key, reads, stale := writer.newRow(), 0, 0
	t.repeat(func() {
		if t.recorder.Len() > roundOps {
			t.checkHistory(minWorkloadOps)
			key = writer.newRow()
		}
		if t.subject.LocalTier {
			reader.awaitLocal(key)
		}
		for range 100 {
			reader.awaitCached(key)
			writer.put(key)
			t.fault("the row changes")()
			if got, ok := reader.read(key); ok && t.isStale(key, got) {
				stale++
			}
			reads++
		}
	})
	t.measure("reads", float64(reads))
	t.measure("stale reads", float64(stale))
}

func (in *instance) needClearer() Clearer {
	clearer, ok := in.cache.(Clearer)
	if !ok {
		in.t.notApplicable("the subject is no Clearer")
	}
	return clearer
}

func clearOften(t *trial) {
	in := t.open()
	clearer := in.needClearer()
	underLoad(func(t *trial) {
		t.often("Clear", func() error {
			for _, key := range numbered("row-", 6) {
				in.commit(key, t.origin.newValue())
			}
			_ = in.announce(linearizability.Clear, "", clearer.Clear) // one that fails promises nothing
			return nil
		})
	})(t)
}

func newRows(t *trial) {
	a, b := t.openPair()
	writers, created := []*instance{b, t.openAs(true)}, []string{}
	create := func() {
		i := len(created)
		key := []string{"row-", updatedPrefix}[i/2%2] + t.origin.newValue()
		a.read(key) // it may remember the absence
		asking := t.start(func() { a.read(key) })
		writers[i%2].put(key)
		a.expectPresent(key)
		t.await("a read to return", asking)
		created = append(created, key)
		t.sleep(10 * time.Millisecond)
	}
	t.repeat(create)
	t.must(t.servers.FlushAll(t.ctx))
	t.fault("FLUSHALL")()
	// Creations go on all through the rebuilding of a guard.
	if !t.eventually(func() bool {
		create()
		return !t.subject.Guard || a.spared("unknown-"+t.origin.newValue())
	}) {
		t.must(errors.New("the guard was not rebuilt after FLUSHALL"))
	}
	for _, key := range created {
		b.expectPresent(key)
	}
	t.measure("rows created", float64(len(created)))
}
