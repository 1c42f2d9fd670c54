package failover

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// atRecord is an offset in the reply of identify.
const atRecord = 24

type store struct {
	*sim.Instance
	cache *resicache.Cache[string, string]

	home         *sim.Server // that it last probed
	info, record string      // what that one answered
	probes       []*sim.Request

	servedAt     *sim.Server // if set, all its requests run there
	failsProbes  bool
	failsACheck  bool
	expects      string // the command of the batch that a step is waiting for
	batch        *batch
	leader       *call // its flight has a grant
	fill         *sim.Command
	renewal      *sim.Command
	leasedAt     *sim.Server
	buildsAt     *sim.Server
	loaderMayEnd chan struct{}
}

// store starts one on first use.
func (d *driver) store(name string) *store {
	if d.stores[name] != nil {
		return d.stores[name]
	}
	options := resicache.Options[string, string]{TTL: time.Hour, MaxWait: long, LoadTimeout: long}
	if d.tiered() {
		options.LocalEntries = 16
	}
	if d.extra() == "filter" {
		options.Bloom = &resicache.Bloom[string]{Keys: d.scan, ExpectedKeys: 1}
	}
	s := &store{Instance: d.net.Start(name, d.options), loaderMayEnd: make(chan struct{})}
	s.cache = s.NewCache(sim.Rows, options)
	d.stores[name] = s
	d.net.Pass(0)
	return s
}

func (d *driver) scan(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if d.origin > 0 {
			yield(key, nil)
		}
	}
}

func has(request *sim.Request, name string) bool {
	return slices.ContainsFunc(request.Commands, func(c *sim.Command) bool { return c.Name == name })
}

func (d *driver) onStoreRequest(s *store, request *sim.Request) {
	switch {
	case d.extra() == "shard" && has(request, "heartbeat"):
		d.sideline(s, request.Commands...)
	case s.failsACheck && has(request, "lookup"):
		s.failsACheck = false
		fail(request.Commands...)
	case s.servedAt != nil:
		d.serveProbe(s, request)
	case has(request, s.expects):
		s.expects = ""
		s.batch.left = request.Commands
	case has(request, "identify") && s.failsProbes:
		fail(request.Commands...)
	case has(request, "identify") || has(request, "heartbeat"):
		s.probes = append(s.probes, request)
	default:
		d.sideline(s, request.Commands...)
	}
}

func fail(commands ...*sim.Command) {
	for _, c := range commands {
		c.Fail()
	}
}

// sideline deals with commands that are no step's: a lookup misses, a check passes, and most scripts fail.
func (d *driver) sideline(s *store, commands ...*sim.Command) {
	for _, c := range commands {
		switch c.Name {
		case "info":
			c.AnswerText(s.info)
		case "witness":
			c.AnswerText(s.record)
		case "lookup", "pexpire", "acknowledge":
			d.serve(d.spare, c)
		case "heartbeat":
			d.serveRoster(c)
		case "bloom_merge", "bloom_finish":
			d.serve(s.buildsAt, c)
		case "fill":
			s.fill = c
		case "renew":
			s.renewal = c.Copy()
			c.Fail()
		default:
			c.Fail()
		}
	}
}

// serveRoster stands in for a shard that never fails, and so has one identity for good.
func (d *driver) serveRoster(c *sim.Command) {
	c.SharedArgs()[0] = d.spare.Identity
	d.serve(d.spare, c)
}

func (d *driver) serveProbe(s *store, request *sim.Request) {
	confirmed := false
	for _, c := range request.Commands {
		reply := d.run(s.servedAt, c)
		switch {
		case c.Name == "identify" && !reply.Failed:
			confirmed = true
			s.home, s.record = s.servedAt, reply.Texts[0][atRecord:]
		case c.Name == "info" && confirmed:
			s.info = reply.Texts[0]
		}
		c.Answer()
	}
}

func (d *driver) watch(s *store, step replay.Step) error {
	switch step.Action {
	case "SeeRefusal":
		d.probe(s, d.inRole(sim.Replica)[0], sim.Flush)
	case "LateReply": // the oldest probe that is out is as old as one can be
		if len(s.probes) == 0 || s.home.Role != sim.Primary {
			return replay.ErrRefused
		}
		s.probes = s.probes[:1]
		d.probe(s, s.home, 0)
	default:
		wait := sim.Flush
		if d.tiered() && d.comes("Lookup") {
			wait = warmUp
		} else if d.tiered() && s.home == nil {
			wait = beat + sim.Flush
		}
		d.probe(s, d.where(step, d.identified...), wait)
	}
	return nil
}

// probe lets the store talk to a server for a while, or until its tier keeps copies.
func (d *driver) probe(s *store, x *sim.Server, wait time.Duration) {
	s.servedAt = x
	if len(s.probes) == 0 { // a check that fails makes it probe at once
		s.failsACheck = true
		d.peekElsewhere(s)
	}
	for _, request := range slices.Backward(s.probes) {
		d.serveProbe(s, request)
	}
	s.probes = nil
	d.settle()
	if d.tiered() {
		d.net.PassUntil(wait, func() bool { return s.Store.Health().LocalTier == nil })
	}
	s.servedAt, s.failsACheck = nil, false
}

func (d *driver) peekElsewhere(s *store) {
	call := replay.Go(func() error {
		_, _, err := s.cache.Peek(d.ctx, "another")
		return err
	})
	d.net.PassUntil(sim.Flush, call.Returned)
}
