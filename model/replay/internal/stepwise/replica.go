package stepwise

import (
	"context"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Replica drives Replica.tla.
var Replica = replay.Spec{Name: "Replica", Start: startReplica, Sample: 700}

const (
	replicaTick = 50 * time.Millisecond
	// slotMate is another key in the row's slot.
	slotMate = "{" + rowID + "}"
)

type replicaDriver struct {
	*system
	lag     time.Duration
	asks    bool
	source  string
	keyTags []string
	store   resicache.StoreOptions
	caches  map[string]cache  // by who uses it
	ids     map[string]string // by the spec's names
	oldSlot string            // the slot's first version, as stored
	young   []string          // the versions that a young primary gave

	flight *call
	told   bool   // what MustReadPrimary told its loader
	loaded string // what that returned
}

func startReplica(setup replay.Setup) replay.Driver {
	d := &replicaDriver{
		asks: setup.Constants.Bool("Asks"), source: setup.Constants.Text("Source"),
		store: plainStore(), caches: map[string]cache{},
	}
	d.system = newSystem(setup, d, setup.Redis)
	// Steps take some time too, and ages err by a hundredth, so the lag ends a little before its last tick.
	d.pace = 50 * time.Microsecond
	d.lag = time.Duration(setup.Constants.Int("Lag"))*replicaTick - replicaTick/5
	d.store.ReplicaLag = d.lag
	if d.willTake("Promote", "switch") {
		d.store.SwitchTime = d.lag
	}
	d.keyTags = map[string][]string{"key": {tag}, "loader": {}}[d.source]
	d.prepare()
	return d
}

// prepare makes both tags, and lets them grow old.
func (d *replicaDriver) prepare() {
	d.pinTag(row)
	d.evict(rowID)
	d.ids = map[string]string{"entry": rowID, "own": tagID, slot: d.net.Do("keys", sim.SlotPrefix+"*").Texts[0]}
	d.oldSlot = d.net.Entry(d.ids[slot]).Text
	d.pass(d.lag + replicaTick)
	if d.initially("slot is a version aged 2", "slot is missing") == "slot is missing" {
		d.evict(d.ids[slot])
	}
	if d.source == "nobody" || d.initially("tag is a version aged 2", "tag is missing") == "tag is missing" {
		d.evict(tagID)
	}
}

// pinTag has the flight's store load a key that gives the tag.
func (d *replicaDriver) pinTag(key string) {
	d.evict(sim.Prefix + key)
	newCache(d.system, d.cacheOf(flight).in, row, plainCache([]string{tag})).get(key)
}

func (d *replicaDriver) cacheOf(who string) cache {
	if _, started := d.caches[who]; !started {
		d.caches[who] = newCache(d.system, d.start(who, d.store), row, plainCache(d.keyTags))
	}
	return d.caches[who]
}

func (d *replicaDriver) route(op *operation) {
	switch {
	case op.by == flight && op.Name == "lookup": // the spec's flight begins whatever is cached
		op.answer("")
	case op.by == "clear" && op.Name != "scan":
		op.finish()
	}
}

func (d *replicaDriver) perform(step replay.Step) {
	switch {
	case step.Action == "Init":
	case step.Action == "Tick":
		d.pass(replicaTick)
	case step.Action == "Evict":
		d.evict(d.ids[step.Who])
	case step.Action == "Promote":
		d.failOver()
	case step.Who == "other":
		d.evict(sim.Prefix + slotMate)
		newCache(d.system, d.cacheOf("other").in, row, plainCache(nil)).get(slotMate)
	case step.Who == flight:
		d.fly(step.Action)
	default:
		d.write(step)
	}
}

// failOver leaves a value or a lease in the entry: it is of another primary, and must count as empty.
func (d *replicaDriver) failOver() {
	if d.net.Entry(rowID).Kind == "mark" {
		d.evict(rowID)
	}
	d.set(d.ids[slot], d.oldSlot, long)
	d.promote(d.Servers[0])
	d.pass(2 * time.Millisecond) // the shortest SwitchTime
}

func (d *replicaDriver) fly(action string) {
	switch action {
	case "Begin":
		d.flight = &call{who: flight, unreported: true}
		d.cacheOf(flight).beginGet(d.flight, d.load)
	case "Acquire":
		d.with(flight, "acquire", row, d.acquire)
	case "TagPin":
		d.finish(flight, "tag_pin", "")
	case "PinFails":
		d.fail(flight, "tag_pin", "")
	case "Start":
		if d.net.Entry(tagID).Kind == "tag" { // or a version that is a moment old may not count as older than the load
			d.pinTag("other")
		}
		d.resume(flight, starting, nil)
	case "Load":
		d.resume(flight, loading, nil)
	case "Fill":
		d.fill()
	}
}

// acquire replaces any value, as an early reload does.
func (d *replicaDriver) acquire(op *operation) {
	const atVersion = 3
	entry := d.net.Entry(rowID)
	op.Args(0)[atVersion] = entry.Stamp
	d.flight.pausesAtStart = d.source == "loader" && entry.Kind != "mark"
	op.finish()
}

func (d *replicaDriver) load(ctx context.Context, _ string) (string, error) {
	d.told = d.asks && resicache.MustReadPrimary(ctx)
	if d.source == "loader" {
		resicache.Tag(ctx, tag)
	}
	if err := pause(ctx, loading); err != nil {
		return "", err
	}
	version := d.origin()
	for !d.told && version > 0 && time.Since(d.commits[version-1]) < d.lag {
		version--
	}
	d.loaded = sim.Row(version)
	return d.loaded, nil
}

// fill gives a value whose life was cut the whole lag, which is the most that the spec allows.
func (d *replicaDriver) fill() {
	before := d.net.Entry(rowID).Text
	d.withAll(flight, "fill", row, (*operation).finish)
	d.withAll(flight, "release", row, (*operation).finish)
	if !d.flight.done {
		d.refuse()
		return
	}
	d.returned = append(d.returned, "flight returned "+d.judge(d.flight))
	d.flight = nil
	if d.net.Entry(rowID).Text != before && d.endsWithinLag() {
		d.net.Do("pexpire", rowID, millis(d.lag))
	}
}

func (d *replicaDriver) write(step replay.Step) {
	who, c := step.Who, d.cacheOf(step.Who)
	switch step.Action {
	case "Mark":
		if d.callOf(who) == nil {
			d.beginCommit(c, who)
		}
		d.with(who, "mark", d.nextKey(who), (*operation).finish)
	case "Commit":
		d.commitAs(c, who)
	case "TagRenew":
		if strings.HasSuffix(who, tag) {
			d.with(who, "tag_renew", tag, d.finishLast)
		} else {
			d.finish(who, "tag_renew", slot)
		}
	case "Unmark":
		d.finish(who, "unmark", row)
	case "Invalidate":
		if who == "clear" {
			d.finish(who, "scan", "")
		} else {
			d.finish(who, "invalidate", row)
		}
	case "OnOldPrimary":
		if d.callOf(who) == nil {
			d.beginCommit(c, who)
		}
		d.with(who, "", d.nextKey(who), (*operation).acknowledge)
	case "Crash":
		d.crash(who)
	case "MarkExpires":
		d.expireMark(who, step.What)
	}
}

// nextKey has the entry marked before its slot, as in the spec.
func (d *replicaDriver) nextKey(who string) string {
	if d.find(who, "", row) != nil {
		return row
	}
	return ""
}

// expireMark takes the first that there is if the step names no place.
func (d *replicaDriver) expireMark(who, place string) {
	for _, name := range []string{"entry", slot, "own"} {
		if (place == "" || place == name) && d.expireMarks(d.ids[name], only(who)) {
			return
		}
	}
	d.refuse()
}
