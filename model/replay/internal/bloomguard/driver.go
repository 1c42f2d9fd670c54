// Package bloomguard drives BloomGuard.tla: builders, a writer and a reader, each on an instance of its own.
package bloomguard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Spec ties the driver to its spec.
var Spec = replay.Spec{Name: "BloomGuard", Start: start, Sample: 300}

const (
	key      = "k"
	filterID = "rc:{" + sim.Rows + "}:bloom"

	markTTL = 90 * time.Millisecond
	long    = 20 * time.Minute // nothing else runs out
)

var errOrigin = errors.New("the origin failed")

type driver struct {
	setup replay.Setup
	net   *sim.Network
	tick  time.Duration
	ctx   context.Context
	end   context.CancelFunc

	exists   bool // in the origin
	begun    bool // the initial state is set up
	reader   *resicache.Cache[string, string]
	writer   writer
	builders map[string]*builder

	rejected bool // by the last read
	broken   error
}

func start(setup replay.Setup) replay.Driver {
	d := &driver{
		setup: setup, net: sim.NewNetwork(setup.Redis), builders: map[string]*builder{},
		tick: markTTL/time.Duration(setup.Constants.Int("MarkTTL")) + time.Millisecond,
	}
	d.ctx, d.end = context.WithCancel(context.Background())
	d.net.OnRequest = d.onRequest
	d.net.OnRest = func() bool { return false }
	d.net.OnMessage = func(*sim.Instance, string, string) bool { return true }
	_, d.reader = d.instance("reader", func(context.Context) keys { return func(func(string, error) bool) {} })
	if setup.Directed() {
		d.initialize(setup.Choose(2) == 0)
	}
	return d
}

func (d *driver) Close() {
	d.end()
	d.net.Close()
}

// instance has the Bloom option if it is given a scan of the origin.
func (d *driver) instance(name string, scan func(context.Context) keys) (*sim.Instance, *resicache.Cache[string, string]) {
	in := d.net.Start(name, resicache.StoreOptions{Timeout: long, LeaseTTL: long, MarkTTL: markTTL, NoLocalTiers: true})
	var options resicache.Options[string, string]
	if scan != nil {
		options.Bloom = &resicache.Bloom[string]{Keys: scan, ExpectedKeys: 1}
	}
	cache := in.NewCache(sim.Rows, options)
	d.net.Pass(0)
	return in, cache
}

func (d *driver) initialize(withFilter bool) {
	if withFilter {
		build := replay.Go(func() error { return d.reader.RebuildBloom(d.ctx) })
		d.net.PassUntil(2*markTTL, func() bool { return build.Returned() })
	}
	d.begun = true
}

func (d *driver) onRequest(request *sim.Request) {
	for _, c := range request.Commands {
		builder := d.builders[request.From.Name]
		switch {
		case !d.begun || c.IsCheck() || c.Name == "identify" || c.Name == "lookup" || c.Name == "bloom_check":
			c.Run()
			c.Answer()
		case builder != nil:
			builder.onCommand(c)
		case request.From == d.writer.instance:
			d.writer.onCommand(c)
		default: // so the reader caches nothing, and starts no build
			c.Fail()
		}
	}
}

func (d *driver) Do(step replay.Step) error {
	for _, b := range d.builders {
		b.wasOver = b.call.Returned()
	}
	if err := d.perform(step); err != nil {
		return err
	}
	d.net.Pass(0)
	return d.read(step)
}

func (d *driver) perform(step replay.Step) error {
	switch {
	case step.Action == "Init":
		d.initialize(step.Who == "ready")
	case step.Action == "Tick":
		d.net.Pass(d.tick)
	case step.Action == "Evict":
		d.net.Do("del", filterID)
	case step.Who == "writer":
		return d.write(step.Action)
	default:
		return d.build(step)
	}
	return nil
}

// read asks for the key, as the spec does in every state.
func (d *driver) read(step replay.Step) error {
	call := replay.Go(func() resicache.Outcome {
		_, outcome, _ := d.reader.Fetch(d.ctx, key, func(context.Context, string) (string, error) { return "", errOrigin })
		return outcome
	})
	d.net.Pass(0)
	outcome, returned := call.Result()
	if !returned {
		return errors.New("a read did not return")
	}
	d.rejected = outcome.Status == resicache.Rejected
	if d.rejected && (d.writer.succeeded() || d.exists && d.setup.Violates == "Linearizable") {
		d.broken = errors.Join(d.broken, fmt.Errorf("a key that exists is rejected after %s", step))
	}
	return nil
}

func (d *driver) Promise() error { return d.broken }
