// Package localtier drives LocalTier.tla. Each store is an instance, and one more refills the entry.
package localtier

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// Spec ties the driver to its spec.
var Spec = replay.Spec{Name: "LocalTier", Start: start, Sample: 400}

const (
	key      = "k"
	rosterID = "rc:{#}:roster"

	beat = 250 * time.Millisecond
	// A lease of the code, with or without its margin, outlasts one tick and not two.
	tick = 520 * time.Millisecond
	long = 20 * time.Minute // nothing else runs out
)

type driver struct {
	setup replay.Setup
	net   *sim.Network
	redis *sim.Dropping
	ctx   context.Context
	end   context.CancelFunc

	stores map[string]*store
	other  *store // is none of the spec's
	origin int

	incarnations []string
	judge        judge
}

// store is a member, a writer or both.
type store struct {
	*sim.Instance
	cache *resicache.Cache[string, string]
	id    string // on the roster

	heartbeats
	*member
	*writer
}

func start(setup replay.Setup) replay.Driver {
	d := &driver{setup: setup, redis: &sim.Dropping{Redis: setup.Redis}, stores: map[string]*store{}}
	d.ctx, d.end = context.WithCancel(context.Background())
	d.net = sim.NewNetwork(d.redis)
	d.net.OnRequest, d.net.OnMessage, d.net.OnRest = d.onRequest, d.onMessage, d.onRest

	members := setup.Constants.Set("Members")
	for _, name := range members {
		d.stores[name] = d.newStore(name, 16)
		d.stores[name].member = &member{}
	}
	for _, name := range setup.Constants.Set("Writers") {
		if d.stores[name] == nil {
			d.stores[name] = d.newStore(name, 0)
		}
		d.stores[name].writer = &writer{proceed: make(chan struct{})}
	}
	d.other = d.newStore("other", 0)
	d.settle()
	d.refill()
	d.initialize(members)
	return d
}

func (d *driver) newStore(name string, copies int) *store {
	in := d.net.Start(name, resicache.StoreOptions{Timeout: long, LeaseTTL: long, MarkTTL: long, NoBloomGuards: true})
	return &store{Instance: in, cache: in.NewCache(sim.Rows, resicache.Options[string, string]{TTL: time.Hour, LocalEntries: copies})}
}

// initialize takes the spec's own steps to a roster that is past its first lease.
func (d *driver) initialize(members []string) {
	each := func(actions ...string) {
		for _, name := range members {
			for _, action := range actions {
				d.judge.note(d.perform(replay.Step{Action: action, Who: name}))
			}
		}
	}
	warm := d.setup.Constants.Bool("StartWarm")
	d.other.sent.Copy().Run()
	each("Receive")
	d.net.Pass(beat)
	for round := range 3 {
		if warm {
			each("Heartbeat", "HeartbeatReturns")
		}
		if round < 2 {
			d.net.Pass(tick)
		}
	}
	if warm {
		each("Lookup", "Keep")
	}
	d.rosterFacts() // numbers the first incarnation
}

func (d *driver) Close() {
	d.end()
	d.net.OnRequest = func(request *sim.Request) { request.Commands[0].Break() }
	for _, s := range d.stores {
		if s.member != nil && s.closing != nil { // a second Close would wait on a mutex, and that stops the bubble
			s.Disconnect()
			d.net.PassUntil(2*time.Second, s.closing.Returned)
		}
	}
	d.net.Close()
}

// settle gives a script the time to be sent, which it waits for if a heartbeat is out.
func (d *driver) settle() { d.net.Pass(sim.Flush) }

// refill caches what the origin holds: the spec's entry is never empty.
func (d *driver) refill() {
	row := sim.Row(d.origin)
	call := replay.Go(func() error {
		_, err := d.other.cache.Get(d.ctx, key, func(context.Context, string) (string, error) { return row, nil })
		return err
	})
	for range 2 { // acquire, and fill
		d.net.PassUntil(sim.Flush, call.Returned)
	}
}

func (d *driver) onRequest(request *sim.Request) {
	s := d.stores[request.From.Name]
	if s == nil {
		s = d.other
	}
	for _, c := range request.Commands {
		switch {
		case c.Name == "heartbeat":
			s.onHeartbeat(c)
		case c.Name == "acknowledge" && d.isWriting(c.Args(0)[0]):
			s.owes = append(s.owes, c)
		case c.Name == "lookup" && s.member != nil:
			c.Run()
			s.lookup = c
		case s.writer != nil && slices.Contains([]string{"mark", "unmark", "invalidate"}, c.Name):
			c.Run()
			s.changed = c
		default:
			if c.Name == "announce" {
				s.id = c.Args(0)[1]
			}
			c.Run()
			c.Answer()
		}
	}
}

func (d *driver) onMessage(to *sim.Instance, channel, message string) bool {
	s := d.stores[to.Name]
	switch {
	case s == nil || s.member == nil:
		return true
	case s.cut:
		d.redis.Drop()
	case strings.HasSuffix(channel, ":changes") || message == left:
		s.inbox = append(s.inbox, published{channel, message})
	default:
		return true
	}
	return false
}

func (d *driver) Do(step replay.Step) error {
	if err := d.perform(step); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(d.stores)) {
		// A lookup that the spec has voided returns as soon as the code could make the mistake of keeping it.
		s := d.stores[name]
		if step.Expects(name+" keeps copies") && !step.Expects(name+" awaits a lookup") {
			_ = d.keep(s) // if there is one
		}
	}
	d.judge.check(d)
	return nil
}

func (d *driver) perform(step replay.Step) error {
	s := d.stores[step.Who]
	switch step.Action {
	case "Tick":
		d.net.Pass(tick)
	case "Evict":
		d.net.Do("del", rosterID)
	case "LoseMark":
		d.net.Do("del", sim.Prefix+key)
		d.refill()
	case "OtherKey":
		replay.Go(func() error { return d.other.cache.Invalidate(d.ctx, "another") })
		d.net.Pass(2 * sim.Flush)
	case "Heartbeat", "HeartbeatReturns", "LateHeartbeat", "SkipAhead":
		return d.beat(s, step.Action)
	case "Receive", "LoseMessage", "Acknowledge", "Lookup", "Keep", "Cut", "Notice", "Subscribe", "Leave", "Close":
		return d.serve(s, step.Action)
	case "Mark", "Commit", "Invalidate", "Announce", "Proceed":
		return d.write(s, step.Action)
	default:
		return errors.ErrUnsupported
	}
	return nil
}
