package chaos

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// Loads are slow in these scenarios, so that little traffic fills the limit and a busy machine changes little.
// None of them counts the origin's loads against Limits.Loads: "origin-flood" does that.
func overloadScenarios() []Scenario {
	return []Scenario{
		{Name: "popular-uncached-keys", Fault: "12 instances keep reading a row that is absent, and one whose load fails.", Aims: []Promise{Available}, needsOrigin: countsLoads, script: popularUncachedKeys},
		{Name: "overload", Fault: "Misses with deadlines arrive twice as fast as the limit on loads lets them through.", Aims: []Promise{Available}, needsOrigin: countsLoads, script: overload},
		{Name: "hung-origin", Fault: "The origin of another cache in the same process hangs, and its loads ignore their contexts.", Aims: []Promise{Available}, needsOrigin: holdsLoad, script: hungOrigin},
		{Name: "hot-written-key", Fault: "One key is written and read 100 times in the time of one load, while other keys miss.", Aims: []Promise{Available, Linearizable}, needsOrigin: countsLoads, script: hotWrittenKey},
		{Name: "starved-process", Fault: "Redis stalls for 1.5 s under a process with one core, 1,500 readers and loads that take 2 ms of that core.", Aims: []Promise{Available}, real: true, needsOrigin: countsLoads, script: starvedProcess},
	}
}

var errLoadFails = errors.New("the load fails, as the scenario asked")

func popularUncachedKeys(t *trial) {
	const instances, loadTime = 12, 250 * time.Millisecond
	all := make([]*instance, instances)
	for i := range all {
		all[i] = t.open()
	}
	t.ready(all...)
	failingKey := all[0].newRow()
	t.origin.setLatency(fixed(loadTime))

	reads := traffic{perSecond: 8 * instances, lasts: 8 * loadTime, deadline: 10 * loadTime}
	finishAbsent := t.offer(reads, func(ctx context.Context, i int) error {
		_, err := all[i%instances].get(ctx, "absent")
		return err
	})
	finishFailing := t.offer(reads, func(ctx context.Context, i int) error {
		in := all[i%instances]
		_, err := in.getThrough(ctx, failingKey, func(ctx context.Context, key string) (string, error) {
			defer t.fault("a load of " + key + " fails")()
			_, _ = in.load(ctx, key)
			return "", errLoadFails
		})
		return err
	})
	expectNoTurns := func(row string, reads endings) {
		took := reads.percentile(90)
		t.measure("p90 for the "+row+" row, ms", float64(took.Milliseconds()))
		if took > 6*loadTime { // in turn, they would take 12
			t.violate(Available, "a tenth of the reads of a popular %s row took %v or more; a load takes %v", row, took.Round(time.Millisecond), loadTime)
		}
	}
	expectNoTurns("absent", finishAbsent())
	expectNoTurns("failing", finishFailing())
	t.origin.setLatency(fixed(0))
	all[0].awaitCached(failingKey)
}

func overload(t *trial) {
	// The first reads meet a short queue, and succeed under any policy. They have ended by judgedFrom.
	const loadTime, judgedFrom, judgedFor = time.Second, 3 * time.Second, 2 * time.Second
	limits := t.subject.Limits
	capacity := traffic{perSecond: limits.Loads * int(time.Second/loadTime)}
	reads := traffic{perSecond: 2 * capacity.perSecond, lasts: judgedFrom + judgedFor, deadline: 2 * loadTime}
	a := t.open()
	t.ready(a)
	keys := numbered("row-", reads.calls())
	a.putAll(keys)
	t.origin.setLatency(fixed(loadTime))

	all := t.offer(reads, a.reading(keys))()
	peak := a.takePeak()
	t.measure("most loads at once", float64(peak))
	if peak >= limits.Loads {
		t.fault("the loads reach their limit")()
	} else {
		t.advise(Available, adviceLoads)
	}

	judged := slices.DeleteFunc(all, func(e ending) bool { return e.at < judgedFrom || e.at >= reads.lasts })
	answered := judged.with(nil)
	possible := capacity.callsIn(judgedFor)
	t.measure("answered, % of capacity", float64(100*answered/possible))
	if answered < possible/2 {
		t.advise(Available, adviceLoads)
		t.violate(Available, "under overload %d reads were answered, where the limit on loads allows %d", answered, possible)
	}
	if failed := len(judged) - answered; failed > 0 && limits.Overloaded != nil {
		refused := judged.with(limits.Overloaded)
		t.measure("refused early, % of failures", float64(100*refused/failed))
		if refused < failed/2 {
			t.advise(Available, "If reads wait out their deadline under overload, unset Subject.Limits.Overloaded.")
			t.violate(Available, "of %d reads that failed under overload, only %d were refused before their deadline", failed, refused)
		}
	}
	t.origin.setLatency(fixed(0))
	t.ready(a)
}

func hungOrigin(t *trial) {
	a := t.open()
	sharer, ok := a.cache.(Sharer)
	if !ok {
		t.notApplicable("the subject shares no limit on loads with other caches")
	}
	other, err := sharer.OpenOther()
	t.must(err)
	t.ready(a)
	reads := traffic{perSecond: 50, lasts: 1500 * time.Millisecond, deadline: slack}
	keys := numbered("row-", reads.calls())
	a.putAll(keys)

	hanging, recoverOrigin := context.WithCancel(t.ctx)
	defer recoverOrigin()
	var hung atomic.Int64
	hang := func(context.Context, string) (string, error) {
		defer t.fault("a load of the other cache hangs")()
		hung.Add(1)
		<-hanging.Done()
		return "", errLoadFails
	}
	otherKeys := numbered("other-", 2*t.subject.Limits.Loads)
	otherReads := t.startMany(len(otherKeys), func(i int) {
		_ = a.call(a.ctx, func(ctx context.Context) error {
			_, err := other.Get(ctx, otherKeys[i], hang)
			return err
		})
	})
	if !t.eventually(func() bool { return hung.Load() >= int64(t.subject.Limits.Loads/4) }) {
		t.must(errors.New("too few loads of the other cache began for the limit in Subject.Limits.Loads"))
	}
	t.sleep(2 * settle) // for them to take all the slots that they can

	t.expectAnswered(t.offer(reads, a.reading(keys))(), "while another cache's origin hung")
	t.measure("hung loads", float64(hung.Load()))
	recoverOrigin()
	t.await("the other cache's reads to return", otherReads)
}

// expectAnswered lets a tenth of the misses fail, as on a machine that stalls past their deadline.
func (t *trial) expectAnswered(misses endings, when string) {
	answered := misses.with(nil)
	t.measure("other misses answered, %", float64(100*answered/len(misses)))
	if answered < len(misses)*9/10 {
		t.advise(Available, adviceLoads)
		t.violate(Available, "%s, only %d of %d misses were answered", when, answered, len(misses))
	}
}

func hotWrittenKey(t *trial) {
	const hotKey, loadTime = updatedPrefix + "hot", time.Second
	limits := t.subject.Limits
	hot := traffic{perSecond: 100, lasts: 2 * loadTime, deadline: 2*loadTime + slack}
	cold := traffic{perSecond: max(limits.Loads/4, 1), lasts: hot.lasts, deadline: loadTime + slack}
	reader, writer := t.openPair()
	keys := numbered("row-", cold.calls())
	writer.putAll(append(keys, hotKey))
	t.origin.setLatency(fixed(loadTime))

	var hotLoads gauge
	finishWrites := t.offer(hot, func(context.Context, int) error { return writer.set(hotKey, t.origin.newValue()) })
	t.sleep(5 * time.Millisecond) // each read falls between two writes, when the key has no mark
	finishReads := t.offer(hot, func(ctx context.Context, _ int) error {
		_, err := reader.getThrough(ctx, hotKey, func(ctx context.Context, key string) (string, error) {
			defer hotLoads.enter()()
			before := t.origin.current(key)
			value, err := reader.load(ctx, key)
			if t.origin.current(key) != before {
				t.fault("writes overtake a load of " + key)()
			}
			return value, err
		})
		return err
	})
	t.expectAnswered(t.offer(cold, reader.reading(keys))(), "while one key was written all the time")
	finishWrites()
	finishReads()

	peak := hotLoads.takePeak()
	t.measure("most loads of the key at once", float64(peak))
	if hasLimit := limits.Overloaded != nil; hasLimit && peak > max(limits.Loads/4, 8) {
		t.advise(Available, adviceLoads)
		t.violate(Available, "one key ran %d loads at once, of the %d that its instance may run", peak, limits.Loads)
	}
	t.origin.setLatency(fixed(0))
	reader.awaitCached(hotKey)
}

func starvedProcess(t *trial) {
	const stall, limit = 1500 * time.Millisecond, 5 * time.Second
	here, starved := t.openWithChild()
	keys := numbered("row-", 1500)
	value := t.origin.newValue()
	t.await("the rows to be cached", t.startMany(crowd, func(first int) {
		for i := first; i < len(keys); i += crowd {
			if here.set(keys[i], value) == nil {
				here.read(keys[i])
			}
		}
	}))
	starved.startReaders(keys, value)
	_, loadsBefore, hitting := starved.awaitHits(patience)
	if !hitting {
		t.advise(Available, adviceTTL)
		t.abort(Available, "with no fault in force, most reads of a busy process still missed after %v", patience)
	}

	resume := t.redisFrozen()
	t.sleep(stall)
	resume()
	took, loadsAfter, hitting := starved.awaitHits(limit + slack)
	if !hitting {
		t.abort(Available, "%v after a stall of Redis, most reads of a starved process still missed", limit+slack)
	}
	loads := loadsAfter - loadsBefore
	if loads > int64(t.subject.Limits.Loads) { // a subject that waits out the stall is never starved
		t.fault("loads take the whole core")()
	}
	t.measure("loads", float64(loads))
	t.measure("hits are back, ms", float64(took.Milliseconds()))
}
