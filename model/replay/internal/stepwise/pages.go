package stepwise

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Pages drives Pages.tla.
var Pages = replay.Spec{Name: "Pages", Start: startPages, Sample: 400}

// pagesRenewal is longer than any behaviour's steps take, so only a step that waits for it meets one.
const pagesRenewal = time.Second

var idOf = map[string]string{row: rowID, page: pageID, tag: tagID}

type pagesDriver struct {
	*system
	named            []string
	readers, members map[string]cache // by item
	changes          resicache.Changes
	versions         versionNames

	flying string // the item whose step it is
	source string // the cached row from which the next page is loaded, if any
}

func startPages(setup replay.Setup) replay.Driver {
	d := &pagesDriver{named: setup.Constants.Set("Named"), versions: versionNames{}}
	d.system = newSystem(setup, d, setup.Redis)
	d.pace = sim.Flush
	tier := setup.Constants.Bool("Tier")
	store := plainStore()
	d.readers = d.cachesOn(d.start(reader, store), 0)
	store.NoLocalTiers = !tier
	store.MarkTTL = 3 * pagesRenewal
	writers := d.cachesOn(d.start(writer, store), 0)
	if tier {
		d.members = d.cachesOn(d.start(member, store), 8)
		d.pass(warmUp)
	}
	for _, name := range d.named {
		if name == tag {
			d.changes.AddTags(tag)
		} else {
			d.changes.Add(writers[name].Cache, name)
		}
	}
	newCache(d.system, d.instances[reader], row, plainCache([]string{tag})).get("other") // makes the tag
	d.versions.of(d.net.Entry(tagID).Grant)
	if setup.Constants.Text("Write") == "commit" {
		d.beginUpdate(writer, func(ctx context.Context, write func(context.Context) error) error {
			return d.instances[writer].Store.Commit(ctx, &d.changes, write)
		})
		d.callOf(writer).unreported = true
	}
	return d
}

// cachesOn gives the tag to each item that the write does not name.
func (d *pagesDriver) cachesOn(in *sim.Instance, localEntries int) map[string]cache {
	caches := map[string]cache{}
	for _, item := range []string{row, page} {
		options := plainCache([]string{tag})
		if slices.Contains(d.named, item) {
			options.Tags = nil
		}
		options.LocalEntries = localEntries
		caches[item] = newCache(d.system, in, item, options)
	}
	return caches
}

func (d *pagesDriver) route(op *operation) {
	switch {
	case op.by != reader:
	case op.Name == "lookup":
		op.finish()
	case op.key == tag:
		op.by = d.flying
	default:
		op.by = op.key
	}
}

func (d *pagesDriver) perform(step replay.Step) {
	switch name := step.Who; step.Action {
	case "Acquire", "TagPin", "Load", "Fill":
		d.flying = name
		d.fly(step)
	case "Lookup":
		d.lookUp(name, name)
	case "ReadTag":
		d.lookUp(name, tag)
	case "Keep":
		d.keep()
	case "Evict":
		d.evict(idOf[name])
	default:
		d.write(step)
		d.awaitRetry()
	}
}

func (d *pagesDriver) fly(step replay.Step) {
	switch item := step.Who; step.Action {
	case "Acquire":
		d.readers[item].beginGet(&call{who: item}, func(ctx context.Context, _ string) (string, error) {
			err := pause(ctx, loading)
			return cmp.Or(d.source, sim.Row(d.origin())), err
		})
		d.pass(sim.Flush)
		d.finish(item, "acquire", item)
	case "TagPin":
		d.finish(item, "tag_pin", tag)
	case "Load":
		if item == page {
			d.source = d.cachedRow(step.What)
		}
		d.resume(item, loading, nil)
		d.source = ""
	case "Fill":
		d.fill(item)
	}
}

func (d *pagesDriver) fill(item string) {
	d.finish(item, "fill", item)
	d.pass(sim.Flush)
	d.withAll(item, "release", item, (*operation).finish) // it follows a fill that was fenced out
}

// cachedRow reads the row from where the step says. A counterexample does not say, and
// takes the oldest that is on offer: a reader of the row would wait for a fill that is under way.
func (d *pagesDriver) cachedRow(from string) (cached string) {
	if from == "" && d.find(row, "fill", row) != nil {
		d.fill(row)
	}
	if d.members != nil && (from == "" || from == "copy") {
		cached = d.members[row].localCopy()
	}
	if cached == "" && (from == "" || from == "hit") {
		cached, _ = d.readers[row].peek()
	}
	return cached
}

// lookUp runs one of the member's reads, and keeps its reply back.
func (d *pagesDriver) lookUp(item, key string) {
	if d.callOf(member) == nil {
		d.begin(&call{who: member, reads: true, unreported: true}, func(ctx context.Context) (string, error) {
			value, _, err := d.members[item].Peek(ctx, item)
			return value, err
		})
	}
	d.with(member, "lookup", key, (*operation).run)
}

func (d *pagesDriver) keep() { d.withAll(member, "lookup", "", (*operation).finish) }

func (d *pagesDriver) write(step replay.Step) {
	switch name := step.Who; step.Action {
	case "Commit":
		d.commitWrite()
	case "Mark":
		d.finish(writer, "mark", name)
	case "MarkFails":
		d.fail(writer, "mark", name)
	case "MarkAgain":
		d.await(pagesRenewal, func() bool { return d.find(writer, "mark", name) != nil })
		d.withAll(writer, "mark", "", (*operation).finish)
	case "Unmark", "TagRenew":
		d.unmark(name, (*operation).finish)
	case "UnmarkFails":
		d.unmark(name, (*operation).fail)
	case "Announce":
		if step.What != "early" { // one command announces all the names
			d.finish(writer, "announce", "")
		}
		if step.Expects("the lookup is void") {
			d.keep()
		}
	}
}

func (d *pagesDriver) commitWrite() {
	if d.Constants.Text("Write") == "commit" {
		d.resume(writer, writing, nil)
		return
	}
	d.beginInvalidation(writer, func(ctx context.Context) error { return d.instances[writer].Store.Invalidate(ctx, &d.changes) })
	d.callOf(writer).unreported = true
}

// unmark takes any operation that removes what is in an entry, so that a counterexample can go on with the wrong one.
func (d *pagesDriver) unmark(name string, do func(*operation)) {
	if d.find(writer, "mark", name) != nil {
		d.refuse()
		return
	}
	d.with(writer, "", name, do)
}

func (d *pagesDriver) writerIsIdle() bool {
	return d.callOf(writer) == nil && d.find(writer, "", "") == nil
}

func (d *pagesDriver) isOwed() bool { return d.instances[writer].Store.Health().Backlog > 0 }

func (d *pagesDriver) awaitRetry() {
	d.pass(sim.Flush)
	if d.writerIsIdle() && d.isOwed() {
		d.await(beat, func() bool { return !d.writerIsIdle() })
	}
}
