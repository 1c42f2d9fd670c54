package stepwise

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Backlog drives Backlog.tla.
var Backlog = replay.Spec{Name: "Backlog", Start: startBacklog, Sample: 400}

// Whom an operation is for, besides a write.
const retry, guard = "retry", "guard"

// The spec has the oldest value that each place can hold. So the driver fills
// each place again as soon as it is empty, and every write is a creation.
type backlogDriver struct {
	*system
	own, guarded cache // on the store that writes: with a tier, and with a filter
	other, plain cache // on another: with a tier, and without

	filterID, emptyFilter string

	sender   string // the task whose step it is
	asked    bool   // the filter was, in the last read of guarded
	bypassed bool   // the last read of own did
}

func startBacklog(setup replay.Setup) replay.Driver {
	d := &backlogDriver{}
	d.system = newSystem(setup, d, setup.Redis)
	d.pace = sim.Flush
	store := plainStore()
	store.NoLocalTiers, store.NoBloomGuards = false, false
	store.MarkTTL = beat // a build waits for longer than this
	plain, local, guarded := plainCache(nil), plainCache(nil), plainCache(nil)
	local.LocalEntries = 8
	guarded.Bloom = &resicache.Bloom[string]{ExpectedKeys: 8, Keys: noKeys}

	in, other := d.start(owing, store), d.start("other", store)
	d.own, d.guarded = newCache(d.system, in, row, local), newCache(d.system, in, row, guarded)
	d.other, d.plain = newCache(d.system, other, row, local), newCache(d.system, other, row, plain)
	warm := time.Now().Add(warmUp)
	d.mustComplete(in, d.guarded.RebuildBloom)
	d.pass(time.Until(warm))
	d.filterID = d.net.Do("keys", "*bloom*").Texts[0]
	d.emptyFilter = d.filter()
	d.mustComplete(in, func(ctx context.Context) error { return d.own.Invalidate(ctx, row) })
	d.observe()
	return d
}

func noKeys(context.Context) iter.Seq2[string, error] { return func(func(string, error) bool) {} }

func (d *backlogDriver) filter() string { return d.net.Do("get", d.filterID).Texts[0] }

func (d *backlogDriver) route(op *operation) {
	op.by = d.sender
	switch {
	case op.by == retry && op.Name == "invalidate" && !d.bypassed:
		d.breaks("a retry removes the entry, whose change is not owed")
	case op.by != guard:
	case op.Name == "lookup": // the filter is asked only about a miss
		op.answer("")
	case op.Name == "acquire": // the read is to store nothing
		op.answer("M")
	default:
		d.asked = true
		op.finish()
	}
}

func (d *backlogDriver) perform(step replay.Step) {
	d.sender = step.Who
	switch step.Action {
	case "Commit":
		d.set(d.filterID, d.emptyFilter, long)
		d.beginInvalidation(step.Who, func(ctx context.Context) error { return d.own.Invalidate(ctx, row) })
	case "Retry":
		d.sender = retry
		d.await(beat, func() bool { return d.find(retry, "", "") != nil })
	case "Land":
		d.land(step.Who, step.What)
	case "Succeed":
		d.endRound(step.Who)
	case "Postpone":
		d.failRest(step.Who)
	case "RetryFails":
		d.sender = retry
		d.failRest(retry)
	}
}

// land keeps the reply back. The announcement is sent only after the replies to the
// other parts, so an add that has not landed by then has failed.
func (d *backlogDriver) land(task, part string) {
	change := d.find(task, "invalidate", row)
	if part == "announce" && d.find(task, "announce", "") == nil && (change == nil || change.ran) {
		d.endRound(task)
	}
	d.with(task, map[string]string{"change": "invalidate", "add": "bloom_add", "announce": "announce"}[part], "", (*operation).run)
}

// endRound answers what has landed, and fails the rest.
func (d *backlogDriver) endRound(task string) {
	d.withAll(task, "", "", func(op *operation) {
		if op.ran {
			op.finish()
			return
		}
		if op.Name == "announce" {
			d.returned = append(d.returned, task+" is refused its announcement")
		}
		op.fail()
	})
	d.pass(sim.Flush)
}

func (d *backlogDriver) failRest(task string) {
	d.endRound(task)
	d.endRound(task)
}

// Promise is the spec's NothingIsForgotten.
func (d *backlogDriver) Promise() error {
	d.finishCalls()
	d.release(owing)
	d.pass(4 * beat)
	d.promised = d.origin()
	d.other.peek()
	d.plain.peek()
	if d.filter() == d.emptyFilter || d.own.in.Store.Health().Backlog > 0 {
		d.breaks("the key stays in the backlog, or is never added to the filter")
	}
	return d.system.Promise()
}

func (d *backlogDriver) observe() []string {
	d.plain.get(row)
	facts := slices.Concat(d.wireFacts(), d.callFacts(), d.plain.hitFacts("a hit gets"), d.other.hitFacts("another tier serves"))
	if d.filter() != d.emptyFilter {
		facts = append(facts, "the filter has the key")
	}
	if d.own.in.Store.Health().Backlog > 0 {
		facts = append(facts, "the key is owed")
	}
	own, outcome := d.own.peek()
	d.bypassed = outcome.Bypassed
	switch {
	case len(d.calls) > 0: // the spec only bounds what the store reads while it writes
	case d.bypassed:
		facts = append(facts, "the store bypasses Redis")
	default:
		d.checkRead("the store that wrote", own, d.origin())
		facts = append(facts, "the store reads "+versionOf(own))
	}
	if len(d.calls) == 0 && len(d.wire) == 0 && d.asksFilter() {
		facts = append(facts, "the store asks the filter")
	}
	return facts
}

func (d *backlogDriver) asksFilter() bool {
	d.sender, d.asked = guard, false
	read := &call{who: guard, unreported: true}
	d.guarded.beginGet(read, d.loadOrigin)
	if read.err != nil {
		d.breaks("the store that created the row fails to read it: %v", read.err)
	}
	return d.asked
}
