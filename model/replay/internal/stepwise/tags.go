package stepwise

import (
	"context"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Tags drives Tags.tla.
var Tags = replay.Spec{Name: "Tags", Start: startTags, Sample: 600}

const wakeChannel = "rc:{#}:0:wake"

type tagsDriver struct {
	*system
	keyTags []string
	caches  map[string]cache // by who uses it
	reader  cache

	flights  []*call // that have sent an acquire
	versions versionNames
	copies   map[string][]*sim.Command // of what each has sent to the tag
}

func startTags(setup replay.Setup) replay.Driver {
	d := &tagsDriver{
		keyTags: []string{}, caches: map[string]cache{},
		versions: versionNames{}, copies: map[string][]*sim.Command{},
	}
	d.system = newSystem(setup, d, setup.Redis)
	d.pace = sim.Flush
	if setup.Constants.Text("Source") == "key" {
		d.keyTags = []string{tag}
	}
	d.reader = newCache(d.system, d.start("reader", plainStore()), row, plainCache(d.keyTags))
	d.prepare()
	return d
}

// prepare makes the initial entry and tag.
func (d *tagsDriver) prepare() {
	fill := func(tags ...string) {
		d.evict(rowID)
		newCache(d.system, d.reader.in, row, plainCache(append([]string{}, tags...))).get(row)
	}
	fill(tag)
	d.versions[d.net.Entry(tagID).Grant] = 0
	switch d.initially("row lists version 0", "row lists nothing", "row is empty") {
	case "row lists nothing":
		if len(d.keyTags) > 0 {
			fill()
		}
	case "row is empty":
		d.evict(rowID)
	}
	if d.initially("tag has version 0", "tag is empty") == "tag is empty" {
		d.evict(tagID)
	}
}

// cacheOf gives each caller and writer an instance of its own, unless one caller is to join another.
func (d *tagsDriver) cacheOf(who string) cache {
	if d.willTake("Join", "") && slices.Contains(d.Constants.Set("Callers"), who) {
		who = "callers"
	}
	if _, started := d.caches[who]; !started {
		d.caches[who] = newCache(d.system, d.start(who, plainStore()), row, plainCache(d.keyTags))
	}
	return d.caches[who]
}

func (d *tagsDriver) route(*operation) {}

func (d *tagsDriver) perform(step replay.Step) {
	who := step.Who
	switch step.Action {
	case "Init", "Return":
	case "EvictTag":
		d.evict(tagID)
	case "EvictEntry":
		d.evict(rowID)
	case "LateCopy":
		d.runCopy(who, step.What)
	case "Mark", "Commit", "RollBack", "TagRenew", "Unmark", "Invalidate", "Crash", "MarkExpires":
		d.write(step.Action, who)
	default:
		d.read(step.Action, who)
		d.pass(sim.Flush)
		d.attribute(who)
	}
}

func (d *tagsDriver) read(action, who string) {
	switch action {
	case "ReadTagFirst":
		d.beginRead(who)
		d.finish(who, "lookup", tag)
	case "Lookup", "Join":
		if d.callOf(who) == nil {
			d.beginRead(who)
		}
		if d.net.Entry(rowID).Kind != "value" {
			d.withAll(who, "lookup", tag, (*operation).finish)
		}
		d.finish(who, "lookup", row)
	case "ReadTag":
		if !d.isPaused(who, starting) { // an answer with no list has no tag to read
			d.finish(who, "lookup", tag)
		}
	case "Acquire":
		d.with(who, "acquire", row, d.acquire)
		d.cacheOf(who).in.Hear(wakeChannel, rowID) // so that a waiter's next acquire is on the wire
	case "TagPin":
		d.onTag(who, "tag_pin", (*operation).finish)
	case "PinFails":
		d.onTag(who, "tag_pin", (*operation).fail)
	case "Load":
		d.resume(who, starting, nil)
	case "Fill":
		d.finish(who, "fill", row)
		d.attribute(who)
		d.withAll(who, "release", row, (*operation).finish) // it follows a fill that was fenced out
	case "Release":
		d.finish(who, "release", row)
	}
}

// acquire holds a flight to the promise from its first command on: it stands for any caller that has begun by then.
func (d *tagsDriver) acquire(op *operation) {
	if c := d.callOf(op.by); c != nil && !slices.Contains(d.flights, c) {
		d.flights = append(d.flights, c)
		c.oldest = d.oldestAllowed()
	}
	op.finish()
}

func (d *tagsDriver) beginRead(who string) {
	d.cacheOf(who).beginGet(&call{who: who, pausesAtStart: true}, func(ctx context.Context, key string) (string, error) {
		if len(d.keyTags) == 0 {
			resicache.Tag(ctx, tag)
		}
		return d.loadOrigin(ctx, key)
	})
	d.attribute(who)
}

// attribute gives the new operations of a shared instance to the caller whose
// step it is or, once that has returned, to its follower.
func (d *tagsDriver) attribute(who string) {
	for _, caller := range slices.Insert(d.Constants.Set("Callers"), 0, who) {
		if d.callOf(caller) != nil {
			d.withAll("callers", "", "", func(op *operation) { op.by = caller })
		}
	}
}

// onTag keeps a copy of the operation, which may land later.
func (d *tagsDriver) onTag(who, script string, do func(*operation)) {
	d.with(who, script, tag, func(op *operation) {
		d.copies[who] = append(d.copies[who], op.Copy())
		do(op)
	})
}

// runCopy takes the latest if the step names no script.
func (d *tagsDriver) runCopy(who, script string) {
	for _, c := range slices.Backward(d.copies[who]) {
		if script == "" || c.Name == script {
			c.Run()
			return
		}
	}
	d.refuse()
}

func (d *tagsDriver) write(action, who string) {
	switch action {
	case "Mark":
		d.mark(who)
	case "Commit":
		d.commitWrite(who)
	case "RollBack":
		d.resume(who, writing, resicache.RolledBack(errOrigin))
	case "TagRenew":
		d.onTag(who, "tag_renew", d.finishLast)
	case "Unmark", "Invalidate":
		d.finish(who, strings.ToLower(action), row)
	case "Crash":
		d.crash(who)
	case "MarkExpires":
		d.expireMarks(rowID, only(who))
		d.expireMarks(tagID, only(who))
	}
}

func (d *tagsDriver) commitWrite(who string) {
	c := d.cacheOf(who)
	if who == "invalidate-key" && !c.in.Crashed() { // here that is the cache's own Invalidate
		d.beginInvalidation(who, func(ctx context.Context) error { return c.Invalidate(ctx, row) })
	} else {
		d.commitAs(c, who)
	}
}

func (d *tagsDriver) mark(who string) {
	if strings.HasPrefix(who, "commit") {
		d.beginCommit(d.cacheOf(who), who)
	}
	if strings.HasSuffix(who, "key") {
		d.finish(who, "mark", row)
	} else {
		d.onTag(who, "mark", (*operation).finish)
	}
}

func (d *tagsDriver) observe() []string {
	return slices.Concat(d.wireFacts(), d.callFacts(), d.reader.hitFacts("a hit gets"),
		d.entryFacts(tag, tagID, d.versions), d.entryFacts(row, rowID, d.versions))
}
