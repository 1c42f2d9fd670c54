package chaos

import (
	"context"
	"time"
)

// crowd is how many callers an instance gets at once.
const crowd = 64

// manyCalls limits the calls that a Service gets at once. No scenario that it runs is about load.
func (t *trial) manyCalls(n int) int {
	if t.subject.isService() {
		return min(n, 8)
	}
	return n
}

func loadScenarios() []Scenario {
	return []Scenario{
		{Name: "stampede", Fault: "64 callers on each of 4 instances miss one key at once.", Aims: []Promise{OneLoad}, needsOrigin: countsLoads, script: stampede},
		{Name: "stampede-in-outage", Fault: "64 callers on each of 2 instances want one key while Redis is down.", Aims: []Promise{OneLoad, Available}, needsOrigin: countsLoads, script: stampedeInOutage},
		{Name: "first-caller-cancels", Fault: "The caller whose load the others wait for cancels.", Aims: []Promise{OneLoad}, needsOrigin: holdsLoad, script: firstCallerCancels},
		{Name: "frozen-redis", Fault: "Redis accepts connections and answers nothing, for longer than a read may take.", Aims: []Promise{Available}, real: true, script: frozenRedis},
		{Name: "origin-flood", Fault: "One instance gets four times its limit of loads, on different keys: first with Redis up, then down.", Aims: []Promise{Available}, needsOrigin: countsLoads, script: originFlood},
		{Name: "close-during-load", Fault: "An instance is closed while it loads, and another wants the key.", Aims: []Promise{Clean}, needsOrigin: holdsLoad, script: closeDuringLoad},
	}
}

// rush has a crowd on each instance read key, and returns how many loads that took, and how long.
func (t *trial) rush(key string, instances ...*instance) (loads int, took time.Duration) {
	before, start := t.origin.loadsOf(key), time.Now()
	defer t.fault("a crowd wants " + key)()
	t.await("the crowd to be served", t.startMany(crowd*len(instances), func(i int) { instances[i%len(instances)].read(key) }))
	return t.origin.loadsOf(key) - before, time.Since(start)
}

// expectOneLoadPerLease allows a further load for each lease that passed, as on a stalled machine.
func (t *trial) expectOneLoadPerLease(loads int, took time.Duration) {
	t.measure("loads", float64(loads))
	if loads > 1+int(took/t.subject.Limits.Lease) {
		t.advise(OneLoad, "If a lease is shorter than that, set Subject.Limits.Lease: each one that runs out allows another load.")
		t.violate(OneLoad, "concurrent misses of one key ran %d loads within %v", loads, took.Round(time.Millisecond))
	}
}

func stampede(t *trial) {
	all := []*instance{t.open(), t.open(), t.open(), t.open()}
	t.ready(all...)
	key := all[0].newRow()
	t.origin.setLatency(fixed(2 * settle))
	t.expectOneLoadPerLease(t.rush(key, all...))
}

func stampedeInOutage(t *trial) {
	a, b := t.openPair()
	key := a.newRow()
	t.origin.setLatency(fixed(2 * settle))
	restart := t.redisDown()
	loads, _ := t.rush(key, a, b)
	t.measure("loads", float64(loads))
	if peak := max(a.takePeak(), b.takePeak()); peak > 1 {
		t.violate(OneLoad, "without Redis, one instance ran %d loads of one key at once", peak)
	}
	t.origin.setLatency(fixed(0))
	restart()
	t.ready(a, b)
}

func firstCallerCancels(t *trial) {
	a, _ := t.openPair()
	key := a.newRow()
	held := t.origin.hold(t.ctx, key)
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	first := t.start(func() { _, _ = a.get(ctx, key) })
	t.await("a load to begin", held.reached)
	others := t.startMany(8, func(int) {
		if _, err := a.get(a.ctx, key); err != nil {
			t.violate(OneLoad, "one caller's cancellation failed another: %v", err)
		}
	})
	t.sleep(2 * settle)
	cancel()
	t.fault("the first caller cancels")()
	first.within(settle)
	held.open(nil)
	t.await("the first caller to return", first)
	t.await("the other callers to return", others)
	a.awaitCached(key)
}

func frozenRedis(t *trial) {
	a, b := t.openPair()
	warm, cold := a.newRow(), a.newRow()
	a.awaitCached(warm)
	resume, start := t.redisFrozen(), time.Now()
	reads := t.startMany(2, func(i int) { a.read([]string{warm, cold}[i]) })
	if reads.within(t.subject.Limits.ReadTime + settle) { // else the reads report themselves, once they can
		t.measure("longest read, ms", float64(time.Since(start).Milliseconds()))
	}
	resume()
	t.await("the reads to return", reads)
	t.ready(a, b)
}

func originFlood(t *trial) {
	a, b := t.openPair()
	keys := numbered("row-", 4*t.subject.Limits.Loads)
	a.put(keys...)
	t.origin.setLatency(fixed(2 * settle))
	flood := func() { t.await("the reads to return", t.startMany(len(keys), func(i int) { a.read(keys[i]) })) }
	flood()
	restart := t.redisDown()
	flood()
	t.expectBoundedLoads(a)
	t.origin.setLatency(fixed(0))
	restart()
	t.ready(a, b)
}

func closeDuringLoad(t *trial) {
	a, b := t.openPair()
	key := b.newRow()
	began := time.Now()
	finish := a.holdLoad(key)
	a.closed = true
	closing := t.start(func() { _ = a.call(a.ctx, a.callClose) })
	if !closing.within(slack) { // it may wait for its loads
		finish()
	}
	t.await("Close to return", closing)

	// A lease that was left would last until a Lease after the load began, at the least.
	asked := time.Now()
	b.read(key)
	waited, lease := time.Since(asked), t.subject.Limits.Lease
	t.measure("next read, ms", float64(waited.Milliseconds()))
	if waited > lease/2 && time.Since(began) >= lease*9/10 {
		t.advise(Clean, adviceLease)
		t.violate(Clean, "after Close, another instance waited %v for the key that it had been loading", waited.Round(time.Millisecond))
	}
	finish()
}
