// Package clearing drives Clear.tla: a real Cluster client, against nodes whose slots and scans are simulated.
package clearing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Spec ties the driver to its spec.
var Spec = replay.Spec{Name: "Clear", Start: start, Sample: 200}

const (
	// longestPause covers the backlog's wait between two tries.
	longestPause = 10 * time.Second
	// mostPages is enough for a Clear that meets no more faults.
	mostPages = 16
)

type driver struct {
	setup replay.Setup
	net   *sim.Network
	ctx   context.Context
	end   context.CancelFunc
	*cluster

	client *redis.ClusterClient
	store  *resicache.Store
	call   *replay.Call[error]

	planting    *sim.Command
	page        *page
	refuses     bool  // to invalidate
	invalidated []int // the keys, in order
	before      int   // how many of those came before this step
	broken      error
}

func start(setup replay.Setup) replay.Driver {
	d := &driver{setup: setup, cluster: newCluster(setup)}
	d.ctx, d.end = context.WithCancel(context.Background())
	d.net = sim.NewNetwork(d.cluster)
	d.net.OnRequest = d.onRequest
	d.net.OnRest = func() bool { return false }
	for _, s := range d.slots {
		d.do("set", d.idOf(s), "old", "px", "3600000")
	}
	if setup.Directed() {
		d.broken = d.initialize(setup.Choose(2) == 0)
	}
	return d
}

// initialize begins a Clear. Its canary has a random name, whose Cluster slot becomes part of the spec's slot 1.
func (d *driver) initialize(seed bool) error {
	for _, n := range d.nodes {
		n.seed = seed
	}
	for d.planting == nil || !d.adoptCanary(d.planting.Keys[0]) {
		if err := d.beginClear(); err != nil {
			return err
		}
	}
	reload := replay.Go(func() error {
		return d.client.ForEachMaster(d.ctx, func(context.Context, *redis.Client) error { return nil })
	})
	d.net.PassUntil(0, reload.Returned)
	d.serve(d.rest, d.planting)
	d.net.Pass(0)
	return nil
}

func (d *driver) beginClear() error {
	d.closeStore()
	d.planting = nil
	d.client = d.net.NewClusterClient(d.clientMap)
	store, err := resicache.NewStore(d.client, resicache.StoreOptions{Timeout: time.Hour, NoLocalTiers: true, NoBloomGuards: true})
	if err != nil {
		return err
	}
	d.store = store
	cache, err := resicache.New(store, resicache.Options[string, string]{Name: sim.Rows})
	if err != nil {
		return err
	}
	d.call = replay.Go(func() error { return cache.Clear(d.ctx) })
	d.net.Pass(0)
	if d.planting == nil {
		return errors.New("no canary was planted")
	}
	return nil
}

func (d *driver) closeStore() {
	if d.store != nil {
		_ = d.client.Close()
		_ = d.store.Close() // it reports the Clear that it abandons
	}
}

func (d *driver) Close() {
	d.end()
	d.closeStore()
	time.Sleep(time.Second) // go-redis sleeps after it has reloaded its map, even once it is closed
}

func (d *driver) do(args ...string) sim.Reply {
	d.current = d.rest
	return d.net.Do(args...)
}

func (d *driver) Do(step replay.Step) error {
	d.before = len(d.invalidated)
	switch step.Action {
	case "Init":
		return d.initialize(step.Who == "TRUE")
	case "Reload", "Finish": // the code does these by itself
		return nil
	case "Begin", "Account", "Scan", "Invalidate", "Fails", "Abandon":
		return d.sweep(step)
	case "Restart", "TakeOver":
		d.interrupt(d.nodes[step.Who], step.Action)
		return nil
	case "Migrate", "MoveKey", "TakeSlot", "GiveUpSlot", "EvictCanary":
		return d.move(step)
	}
	return errors.ErrUnsupported
}

// finished reports whether Clear has returned nil, or its retry has landed.
func (d *driver) finished() bool { return d.call.Returned() && d.store.Health().BypassedCaches == 0 }

func (d *driver) oldKeys() (facts []string) {
	for _, s := range d.slots {
		if d.do("exists", d.idOf(s)).Texts[0] == "1" {
			facts = append(facts, fmt.Sprint("old ", s))
		}
	}
	return facts
}

func (d *driver) Facts() []string {
	facts := d.oldKeys()
	for _, k := range d.invalidated[d.before:] {
		facts = append(facts, fmt.Sprint("invalidated ", k))
	}
	if p := d.page; p != nil && p.begun {
		facts = append(facts, fmt.Sprint("scanning ", p.at.name, " page ", p.number))
	}
	if d.finished() {
		facts = append(facts, "finished")
	}
	return facts
}

// Promise lets the sweep go on with no further fault.
func (d *driver) Promise() error {
	for range mostPages {
		if d.blind && d.call.Returned() || !d.awaitPage() {
			break
		}
		d.finishPage()
	}
	slices.Sort(d.invalidated)
	twice := len(slices.Compact(slices.Clone(d.invalidated))) < len(d.invalidated)
	switch {
	case d.finished() && d.oldKeys() != nil:
		return fmt.Errorf("the Clear has finished, and left %v", d.oldKeys())
	case !d.finished() && !d.blind:
		return errors.New("the Clear does not finish")
	case twice && d.setup.Violates == "SweptOnce":
		return errors.New("a slot that was done was swept again")
	}
	return d.broken
}
