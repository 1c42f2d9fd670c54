// Package failover drives Failover.tla. All instances have one address, and each step says which server is behind it.
package failover

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Spec ties the driver to its spec.
var Spec = replay.Spec{Name: "Failover", Start: start, Sample: 300}

const (
	key = "k"
	id  = sim.Prefix + key

	beat    = 250 * time.Millisecond
	markTTL = 30 * time.Millisecond // a build waits for that; no mark is renewed by it
	long    = 20 * time.Minute      // nothing else runs out
	// warmUp is enough for a store to subscribe, and to get through its first lease on a roster.
	warmUp = 2 * time.Second
)

type driver struct {
	setup   replay.Setup
	net     *sim.Network
	ctx     context.Context
	end     context.CancelFunc
	tick    time.Duration
	options resicache.StoreOptions
	later   []replay.Step // than this one

	servers
	stores map[string]*store
	writer writer
	origin int

	promised int // the newest value that a write which returned stands for
	calm     int // counts down one second from when the last client switched
	events   []string
	broken   error
}

func start(setup replay.Setup) replay.Driver {
	d := &driver{setup: setup, later: setup.Steps, servers: newServers(setup), stores: map[string]*store{}}
	d.ctx, d.end = context.WithCancel(context.Background())
	d.net = sim.NewNetwork(d.dropping)
	d.net.OnRequest, d.net.OnMessage = d.onRequest, d.onMessage
	d.net.OnRest = func() bool { return false }

	const margin = 20 * time.Millisecond
	d.tick = time.Second/time.Duration(setup.Constants.Int("Second")) + margin
	d.options = resicache.StoreOptions{
		Timeout: long, LeaseTTL: long, MarkTTL: long,
		SwitchTime:   time.Duration(setup.Constants.Int("SwitchTime"))*d.tick - margin,
		NoLocalTiers: !d.tiered(), NoBloomGuards: d.extra() != "filter",
	}
	switch {
	case d.tiered():
		d.options.SwitchTime += 2 * warmUp // the spec's members need none, and its writers wait for none
	case d.extra() == "filter":
		d.options.MarkTTL = markTTL
	case d.comes("Renew"):
		d.options.LeaseTTL = 1200 * time.Millisecond // renewed within a tick, and to beyond a second
	}
	return d
}

func (d *driver) Close() {
	d.end()
	d.net.Close()
}

func (d *driver) extra() string { return d.setup.Constants.Text("Extra") }
func (d *driver) tiered() bool  { return d.extra() == "tier" || d.extra() == "shard" }

// comes reports whether a later step is one of these.
func (d *driver) comes(actions ...string) bool {
	return slices.ContainsFunc(d.later, func(s replay.Step) bool { return slices.Contains(actions, s.Action) })
}

// settle gives a script the time to be sent, which it waits for if another is out.
func (d *driver) settle() { d.net.Pass(sim.Flush) }

func (d *driver) onRequest(request *sim.Request) {
	switch s := d.stores[request.From.Name]; {
	case s != nil:
		d.onStoreRequest(s, request)
	case request.From == d.writer.instance:
		d.onWriterRequest(request)
	default:
		d.serve(d.identifying, request.Commands...)
	}
}

// onMessage lets a store hear only the server that it last probed, and the roster's own shard.
func (d *driver) onMessage(to *sim.Instance, _, _ string) bool {
	s := d.stores[to.Name]
	hears := s == nil || d.address.Redis == s.home || d.address.Redis == d.spare
	if !hears {
		d.dropping.Drop()
	}
	return hears
}

func (d *driver) Do(step replay.Step) error {
	d.later, d.events = d.later[1:], nil
	if err := d.perform(step); err != nil {
		return err
	}
	for _, s := range d.stores {
		if s.fill != nil && s.batch == nil {
			d.callAgain(s)
		}
	}
	return nil
}

// callAgain shows whether a second call would join the flight whose fill is out.
func (d *driver) callAgain(s *store) {
	for _, name := range names {
		if version, ok := d.offer(s, d.named[name]); ok {
			d.note("a call at %s gets v%d", name, version)
		}
	}
}

func (d *driver) perform(step replay.Step) error {
	switch step.Action {
	case "Tick":
		d.net.Pass(d.tick)
		if !d.twoPrimaries() {
			d.calm = max(d.calm-1, 0)
		}
	case "Replicate", "Promote", "Retire", "Demote", "Restart", "EvictRecord", "Identify":
		d.change(step)
	case "Mark", "Commit", "Invalidate", "Announce":
		return d.write(step)
	case "Probe", "SeeRefusal", "LateReply":
		return d.watch(d.store(step.Who), step)
	case "Lookup", "BloomCheck", "Acquire", "CheckWrite", "CheckIdentity", "Renew", "Fill", "Build":
		return d.read(d.store(step.Who), step)
	default:
		return errors.ErrUnsupported
	}
	return nil
}
