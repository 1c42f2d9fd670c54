package stepwise

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache/codec"
)

// Shapes drives Shapes.tla.
var Shapes = replay.Spec{Name: "Shapes", Start: startShapes, Sample: 700}

const shapesTick = 100 * time.Millisecond

// The two shapes differ in their codec.
type shapesDriver struct {
	*system
	ttl    time.Duration
	caches map[string]cache // by shape, and the writer's

	loads   int
	stored  map[string]time.Time // when each load's body was first seen in the entry
	revived string               // the entry that a failover brings back
}

func startShapes(setup replay.Setup) replay.Driver {
	d := &shapesDriver{stored: map[string]time.Time{}, caches: map[string]cache{}}
	d.system = newSystem(setup, d, setup.Redis)
	d.ttl = time.Duration(setup.Constants.Int("TTL"))*shapesTick - shapesTick/2
	if d.willTake("Promote", "") {
		for _, shape := range []string{"old", "new"} {
			for _, action := range []string{"Lookup", "Acquire", "Load", "Fill"} {
				d.perform(replay.Step{Action: action, Who: shape})
			}
		}
		d.revived = d.net.Entry(rowID).Text
		d.evict(rowID)
	}
	return d
}

// cacheOf gives the writer the new shape.
func (d *shapesDriver) cacheOf(who string) cache {
	if _, started := d.caches[who]; !started {
		options := plainCache([]string{tag})
		options.TTL = d.ttl
		if who != "old" {
			options.Codec = codec.JSON[string]()
		}
		d.caches[who] = newCache(d.system, d.start(who, plainStore()), row, options)
	}
	return d.caches[who]
}

// loaderOf returns bodies that name their shape and their load.
func (d *shapesDriver) loaderOf(shape string) func(context.Context, string) (string, error) {
	return func(context.Context, string) (string, error) {
		d.loads++
		return fmt.Sprint(shape, " shape ", d.loads, sim.Row(d.origin())), nil
	}
}

func (d *shapesDriver) route(op *operation) {
	if op.Name == "lookup" || op.Name == "release" || op.by == writer && op.Name != "unmark" {
		op.finish()
	}
}

func (d *shapesDriver) perform(step replay.Step) {
	switch shape := step.Who; step.Action {
	case "Lookup":
		d.cacheOf(shape).beginGet(&call{who: shape, unreported: true}, d.loaderOf(shape))
	case "Acquire":
		if step.What == "twice" {
			d.with(shape, "acquire", row, (*operation).loseReply)
		}
		d.with(shape, "acquire", row, d.acquire)
	case "Load": // the loader runs as soon as the tag is pinned
		d.finish(shape, "tag_pin", tag)
	case "Fill":
		d.finish(shape, "fill", row)
		if d.net.TTL(rowID) == 0 { // Redis has no life that is shorter than a millisecond
			d.pass(2 * time.Millisecond)
		}
	case "Evict":
		d.evict(rowID)
	case "Promote":
		d.revive()
		d.promote(d.Servers[0])
		d.pass(2 * time.Millisecond) // the shortest SwitchTime
	case "Tick":
		d.pass(shapesTick)
	default:
		d.write(step.Action)
	}
}

// revive stores the entry from before the write, as if it had just been filled.
func (d *shapesDriver) revive() {
	const atStamp = 50
	d.set(rowID, d.revived, d.ttl)
	d.net.Do("setrange", rowID, strconv.Itoa(atStamp), fmt.Sprintf("%016d", time.Now().UnixMicro()))
}

// acquire ends a read that gets no grant. The spec's reader then starts again.
func (d *shapesDriver) acquire(op *operation) {
	op.run()
	if granted := op.reply[0] == 'G' || op.reply[0] == 'R'; !granted {
		d.callOf(op.by).cancel()
		d.settle()
	}
	op.finish()
}

func (d *shapesDriver) write(action string) {
	c := d.cacheOf(writer)
	switch action {
	case "Mark":
		d.beginUpdate(writer, func(ctx context.Context, write func(context.Context) error) error {
			return c.Update(ctx, row, write)
		})
	case "Commit":
		if d.callOf(writer) == nil {
			d.commit()
		} else {
			d.resume(writer, writing, nil)
		}
	case "Unmark":
		d.finish(writer, "unmark", row)
	default:
		d.begin(&call{who: writer, committed: d.origin()}, func(ctx context.Context) (string, error) { return "", d.afterCommit(ctx, c, action) })
	}
}

func (d *shapesDriver) afterCommit(ctx context.Context, c cache, action string) error {
	switch action {
	case "Invalidate":
		return c.Invalidate(ctx, row)
	case "TagRenew":
		return c.in.Store.InvalidateTags(ctx, tag)
	}
	_, err := c.Refresh(ctx, row, d.loaderOf("new"))
	return err
}

func (d *shapesDriver) observe() []string {
	facts := slices.Concat(d.wireFacts(), d.callFacts(), d.cacheOf("old").hitFacts("the old shape hits"), d.cacheOf("new").hitFacts("the new shape hits"))
	entry := d.net.Entry(rowID)
	switch {
	case entry.Kind == "lease":
		return append(facts, "row is leased to "+d.tokens[sim.TokenOf(entry.Grant)])
	case entry.Kind != "value":
		return append(facts, "row is "+entry.Kind)
	case entry.Identity != d.Servers[0].Identity():
		return append(facts, "row is foreign")
	}
	left := d.net.TTL(rowID)
	facts = append(facts, "row ends in "+ticksLeft(left, shapesTick), "row is fresh for "+ticksLeft(time.Until(entry.Fresh), shapesTick))
	for _, section := range entry.Sections {
		shape := "new"
		if strings.Contains(section.Body, "old shape") {
			shape = "old"
		}
		facts = append(facts, "row holds "+versionOf(strings.Trim(section.Body, `"`))+" of the "+shape+" shape")
		d.checkLife(section.Body, left)
	}
	return facts
}

// checkLife is the spec's NoLongerLife.
func (d *shapesDriver) checkLife(body string, left time.Duration) {
	if _, seen := d.stored[body]; !seen {
		d.stored[body] = time.Now()
	}
	if life := time.Since(d.stored[body]) + left; life > d.ttl+time.Millisecond {
		d.breaks("a body lives for %v, and its TTL is %v", life, d.ttl)
	}
}
