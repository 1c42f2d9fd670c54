package stepwise

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// TagFailover drives TagFailover.tla, where Second and SwitchTime are one tick.
var TagFailover = replay.Spec{Name: "TagFailover", Start: startTagFailover, Sample: 200}

const (
	failingTag   = secondShardTag
	failingTagID = sim.TagPrefix + failingTag

	// ageMargin is more than a hundredth of any behaviour, which is by how much a store doubts an age.
	ageMargin = 100 * time.Millisecond
)

var otherServer = map[string]string{"a": "b", "b": "a"}

// Each server has a member of its own, named after it. Each flight has a key
// of its own, since the spec's entry stays in place until the next is filled.
type tagFailoverDriver struct {
	*system
	shards   *shards
	store    resicache.StoreOptions
	accepts  map[string]bool
	versions versionNames
	lastBorn time.Time

	flights int
	filled  string           // the key of the last fill
	hits    map[string]cache // by member
	copied  *cache           // the tier of the last Keep
}

func startTagFailover(setup replay.Setup) replay.Driver {
	d := &tagFailoverDriver{
		shards: newShards(setup.Servers), store: plainStore(),
		accepts: map[string]bool{"a": true}, versions: versionNames{}, hits: map[string]cache{},
	}
	d.system = newSystem(setup, d, d.shards)
	d.pickServer = d.shards.pick
	d.pace = 200 * time.Microsecond
	if !d.willTake("Restart", "") { // a server that restarts is not young
		d.store.SwitchTime = time.Second
	}
	d.newCache(flight, "first", failingTag).get("first") // makes the tag
	d.copyTag("a", "b")
	d.store.NoLocalTiers = false
	for _, x := range []string{"a", "b"} {
		d.hits[x] = d.newCache(x, "")
		if d.willTake("Keep", x) {
			d.newTier(x)
		}
	}
	if d.willTake("Keep", "") {
		d.pass(warmUp)
	}
	d.observe()
	return d
}

// instance starts one at its first use, on a server that takes writes.
func (d *tagFailoverDriver) instance(name string) *sim.Instance {
	if d.instances[name] == nil {
		d.shards.reaches[name] = "a"
		if !d.accepts["a"] {
			d.shards.reaches[name] = "b"
		}
		d.instances[name] = d.net.StartOnCluster(name, d.store, twoShards)
		d.settle()
	}
	return d.instances[name]
}

func (d *tagFailoverDriver) newCache(name, key string, tags ...string) cache {
	return newCache(d.system, d.instance(name), key, plainCache(append([]string{}, tags...)))
}

func (d *tagFailoverDriver) newTier(name string) cache {
	options := plainCache([]string{})
	options.LocalEntries = 8
	return newCache(d.system, d.instance(name), d.filled, options)
}

// reach has an instance turn to a server, with what it has on the wire to that shard.
func (d *tagFailoverDriver) reach(name, x string) {
	in := d.instance(name)
	d.shards.reaches[name] = x
	d.probe(in, secondShardTag)
	d.withAll(name, "tag_pin", "", func(op *operation) {
		if op.SharedArgs()[0] != d.shards.second[x].Identity() {
			d.redirect(op)
		}
	})
}

func (d *tagFailoverDriver) route(op *operation) {
	if op.Name == "lookup" || op.Name == "acquire" || op.Name == "release" {
		op.finish()
	}
}

func (d *tagFailoverDriver) perform(step replay.Step) {
	switch x := step.Who; step.Action {
	case "Replicate":
		d.copyTag(otherServer[x], x)
	case "Promote":
		d.replace(x)
		if step.What != "switch" && (!d.Directed() || !slices.Contains(d.Constants.Set("Faults"), "switch")) {
			d.retire(otherServer[x])
		}
	case "Retire":
		d.retire(x)
	case "Restart":
		d.copyTag(otherServer[x], x)
		d.replace(x)
		d.pass(2 * time.Millisecond) // the shortest SwitchTime
	case "MarkExpires":
		d.on(x).Do("del", failingTagID)
	case "Tick":
		d.pass(time.Second + sim.Flush)
	case "TagPin", "Load", "Fill":
		d.fly(step.Action, x)
	case "Keep":
		d.keep(x)
	default:
		d.write(step.Action, x)
	}
}

// on returns the network, with its next command going to a server of the second shard.
func (d *tagFailoverDriver) on(x string) *sim.Network {
	d.shards.picked = d.shards.second[x]
	return d.net
}

func (d *tagFailoverDriver) copyTag(from, to string) {
	text, left := d.on(from).Entry(failingTagID).Text, d.net.TTL(failingTagID)
	d.on(to).Do("del", failingTagID)
	if text != "" {
		d.set(failingTagID, text, left)
	}
}

// replace gives a server a new identity, which those who use it notice.
func (d *tagFailoverDriver) replace(x string) {
	d.shards.second[x].Promote()
	d.accepts[x] = true
	d.shards.reaches[x] = x
	d.move(x, x)
}

func (d *tagFailoverDriver) retire(x string) {
	d.accepts[x] = false
	d.move(x, otherServer[x])
}

func (d *tagFailoverDriver) move(from, to string) {
	for _, name := range slices.Sorted(maps.Keys(d.instances)) {
		if d.shards.reaches[name] == from {
			d.reach(name, to)
		}
	}
}

func (d *tagFailoverDriver) fly(action, x string) {
	idle := d.callOf(flight) == nil
	switch {
	case action == "TagPin":
		d.reach(flight, x)
		if idle {
			d.beginFlight(func(ctx context.Context) error { return pause(ctx, loading) }, failingTag)
		}
		d.finish(flight, "tag_pin", "")
	case action == "Load" && idle:
		d.pass(max(ageMargin-time.Since(d.lastBorn), 0))
		d.beginFlight(func(ctx context.Context) error { resicache.Tag(ctx, failingTag); return nil })
	case action == "Load":
		d.resume(flight, loading, nil)
	default:
		d.finish(flight, "fill", "")
	}
}

func (d *tagFailoverDriver) beginFlight(beforeRead func(context.Context) error, keyTags ...string) {
	d.flights++
	c := d.newCache(flight, d.flightKey(), keyTags...)
	c.beginGet(&call{who: flight}, func(ctx context.Context, key string) (string, error) {
		if err := beforeRead(ctx); err != nil {
			return "", err
		}
		return d.loadOrigin(ctx, key)
	})
}

func (d *tagFailoverDriver) flightKey() string { return row + strconv.Itoa(d.flights) }

// keep waits for the member's lease, which it gives up when its primary changes.
func (d *tagFailoverDriver) keep(x string) {
	tier := d.newTier(x)
	d.await(2*beat, func() bool { return tier.in.Store.Health().LocalTier == nil })
	tier.peek()
	d.copied = &tier
}

// write holds the announcement of the mark until the renewal, since the spec has only one.
func (d *tagFailoverDriver) write(action, x string) {
	switch action {
	case "Commit":
		store := d.instance(writer).Store
		d.beginInvalidation(writer, func(ctx context.Context) error { return store.InvalidateTags(ctx, failingTag) })
	case "Mark":
		d.reach(writer, x)
		d.finish(writer, "mark", "")
	case "TagRenew":
		d.reach(writer, x)
		d.withAll(writer, "announce", "", (*operation).finish)
		d.with(writer, "tag_renew", "", func(op *operation) {
			d.readdress(op, secondShardTag)
			op.finish()
		})
		d.withAll(writer, "announce", "", (*operation).finish)
	}
}
