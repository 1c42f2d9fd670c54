package stepwise

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Doubt drives Doubt.tla, with an Interval of one tick.
var Doubt = replay.Spec{Name: "Doubt", Start: startDoubt, Sample: 900}

// A tick ends with the backlog's next beat, so that a retry is sent just then. A renewal
// comes a little sooner than that, and deadlines fall between ticks.
const doubtMarkTTL = 3 * (beat - 30*time.Millisecond)

// lastCommit is how long after a failure the spec's last tick for a commit has begun.
const lastCommit = 2*beat + beat/5

// Whom an operation is for, besides a writer.
const (
	attempt = "attempt"
	offered = "offered" // a retry that is the spec's attempt only if the next step is Retry
	failing = "failing"
)

type doubtDriver struct {
	*system
	store  resicache.StoreOptions
	own    cache
	reader cache

	sender   string // whose step it is
	ticking  bool
	nextBeat time.Time
	retrying bool                 // the attempt is the backlog's own
	doubts   map[string]time.Time // until when each writer's commit may land
}

func startDoubt(setup replay.Setup) replay.Driver {
	d := &doubtDriver{store: plainStore(), doubts: map[string]time.Time{}, nextBeat: time.Now().Add(beat)}
	d.system = newSystem(setup, d, setup.Redis)
	d.store.MarkTTL = doubtMarkTTL
	d.store.MaxBacklog = 1
	d.own = d.startCache(owing)
	d.reader = d.startCache(reader)
	return d
}

func (d *doubtDriver) startCache(name string) cache {
	return newCache(d.system, d.start(name, d.store), row, plainCache(nil))
}

// route tells the operations of the store's timers from those of the step.
func (d *doubtDriver) route(op *operation) {
	op.by = ""
	renewing := d.tokens[op.token()]
	switch {
	case renewing != "" && renewing != "anonymous":
		if d.ticking && d.find(renewing, "", "") == nil {
			op.by = renewing
		} else {
			op.fail()
		}
	case d.sender == failing, d.sender == "" && op.key != row: // the second is the backlog's own Clear
		op.fail()
	case d.sender == attempt && op.key == "canary" && op.Name == "mark":
		op.finish()
	case d.sender == attempt, d.sender != "" && op.Name == "mark":
		op.by = d.sender
	case time.Now().Before(d.nextBeat): // the invalidation when a doubt ends, on which the spec does not rely
		op.acknowledge()
	default:
		op.by = offered
	}
}

func (d *doubtDriver) perform(step replay.Step) {
	if step.Action != "Retry" {
		d.withAll(offered, "", "", d.failRetry)
	}
	switch who := step.Who; step.Action {
	case "Tick":
		d.tick()
	case "Fill":
		d.reader.get(row)
	case "LoseMarks":
		d.expireMarks(rowID, func(who string) bool { return who != "anonymous" })
	case "Commit":
		d.commit()
		delete(d.doubts, who)
	case "PostponeAnother":
		d.send(failing, func(ctx context.Context) error { return d.own.Invalidate(ctx, row) })
	case "Overflow":
		d.send(failing, func(ctx context.Context) error { return d.own.Invalidate(ctx, "other") })
	case "Retry", "OtherWrite", "Clear", "AttemptLands", "AttemptReturns", "AttemptFails":
		d.attempt(step.Action)
	default:
		d.write(step)
	}
	d.sender = ""
}

func (d *doubtDriver) tick() {
	d.ticking = true
	d.pass(time.Until(d.nextBeat) + sim.Flush)
	d.ticking = false
	d.nextBeat = d.nextBeat.Add(beat)
}

// failRetry and the like note that the backlog's next beat counts from the end of its retry.
func (d *doubtDriver) failRetry(op *operation) {
	op.fail()
	d.nextBeat = time.Now().Add(beat)
}

// flush lets a new batch out, if it waits behind one that is held.
func (d *doubtDriver) flush() {
	if d.find(d.sender, "", "") == nil {
		d.pass(sim.Flush)
	}
}

func (d *doubtDriver) send(sender string, run func(context.Context) error) {
	d.sender = sender
	d.begin(&call{who: sender, unreported: true}, func(ctx context.Context) (string, error) { return "", run(ctx) })
	if d.callOf(sender) != nil {
		d.flush()
	}
}

func (d *doubtDriver) write(step replay.Step) {
	who := step.Who
	d.sender = who
	switch step.Action {
	case "Mark":
		if d.callOf(who) == nil {
			d.beginWrite(who)
		}
		d.finish(who, "mark", row)
	case "MissRenewal":
		d.fail(who, "mark", row)
	case "Crash":
		d.doubts[who] = time.Now().Add(lastCommit)
		d.crash(who)
	case "WriteFails":
		d.doubts[who] = time.Now().Add(lastCommit)
		d.withAll(who, "mark", row, (*operation).fail) // a renewal that is due
		d.resume(who, writing, errOrigin)
		d.flush()
	case "MarkInDoubt":
		d.finish(who, "mark", row)
	case "Postpone":
		if step.What == "landed" {
			d.with(who, "mark", row, (*operation).run)
		}
		d.fail(who, "mark", row)
	}
}

// beginWrite gives a writer that is to crash a store of its own: in the spec, the backlog outlives it.
func (d *doubtDriver) beginWrite(who string) {
	c := d.own
	if d.willTake("Crash", who) {
		c = d.startCache(who)
	}
	d.beginUpdate(who, func(ctx context.Context, write func(context.Context) error) error { return c.Update(ctx, row, write) })
	d.flush()
}

func (d *doubtDriver) attempt(action string) {
	switch action {
	case "Retry":
		if d.Directed() && d.find(offered, "", "") == nil {
			d.tick()
		}
		d.retrying = true
		d.with(offered, "", row, func(op *operation) { op.by = attempt })
	case "OtherWrite":
		d.retrying = false
		d.send(attempt, func(ctx context.Context) error { return d.own.Invalidate(ctx, row) })
	case "Clear":
		d.retrying = false
		d.send(attempt, d.own.Clear)
	case "AttemptLands":
		d.land()
	case "AttemptReturns":
		d.endAttempt((*operation).finish)
	case "AttemptFails":
		d.endAttempt((*operation).fail)
	}
}

// land keeps the last reply back. That of a Clear is the removal of its canary.
func (d *doubtDriver) land() {
	d.sender = attempt
	for d.find(attempt, "scan", "") != nil {
		d.finish(attempt, "scan", "")
		d.flush()
		d.withAll(attempt, "invalidate", "", (*operation).finish)
		d.flush()
	}
	d.with(attempt, "", "", (*operation).run)
}

func (d *doubtDriver) endAttempt(end func(*operation)) {
	d.with(attempt, "", "", end)
	if d.retrying {
		d.nextBeat = time.Now().Add(beat)
	}
}
