package failover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// call is one read.
type call struct {
	*replay.Call[int] // the version that it returned, or -1

	cancel context.CancelFunc
	loaded atomic.Bool // its own loader ran
	oldest int         // that it may return
}

// batch is a call's pipeline, whose commands run one by one.
type batch struct {
	*call
	at        *sim.Server
	left, ran []*sim.Command
}

var commandOf = map[string]string{"Lookup": "lookup", "BloomCheck": "bloom_check", "Acquire": "acquire"}

func (d *driver) read(s *store, step replay.Step) error {
	switch step.Action {
	case "Build":
		d.build(s, d.where(step, s.home))
		return nil
	case "Renew":
		if s.renewal == nil {
			return replay.ErrRefused
		}
		d.run(s.leasedAt, s.renewal)
		return nil
	case "Fill":
		return d.fill(s, d.where(step, s.leasedAt))
	case "CheckWrite", "CheckIdentity":
		if s.batch == nil {
			return replay.ErrRefused
		}
	default:
		d.finishBatch(s)
		if !d.beginBatch(s, commandOf[step.Action], d.where(step, d.candidates(s)...)) {
			return replay.ErrRefused
		}
	}
	if len(s.batch.left) > 1 { // the check is last
		d.runNext(s.batch)
	}
	if step.Action == "CheckIdentity" || !d.setup.Directed() && !step.Expects("the batch goes on") {
		d.finishBatch(s)
	}
	return nil
}

// candidates are where a counterexample's batch may go. Only its last is worth sending astray.
func (d *driver) candidates(s *store) []*sim.Server {
	home := s.home
	if home == nil {
		home = d.named["a"]
	}
	if d.comes("Lookup", "Acquire", "BloomCheck") {
		return []*sim.Server{home}
	}
	return []*sim.Server{home, d.other(home)}
}

// beginBatch makes a call, and holds the pipeline that has this command. It reports false if there is none.
func (d *driver) beginBatch(s *store, command string, at *sim.Server) bool {
	s.expects, s.batch = command, &batch{call: d.newCall(s, command == "acquire" && d.comes("Renew")), at: at}
	d.net.PassUntil(2*sim.Flush, func() bool { return s.expects == "" || s.batch.Returned() })
	s.expects = ""
	if s.batch.left == nil {
		d.finishBatch(s)
	}
	return s.batch != nil
}

func (d *driver) newCall(s *store, slow bool) *call {
	ctx, cancel := context.WithCancel(d.ctx)
	c := &call{cancel: cancel}
	if d.calm == 0 {
		c.oldest = d.promised
	}
	load := func(ctx context.Context, _ string) (string, error) {
		c.loaded.Store(true)
		row := sim.Row(d.origin)
		if slow {
			select {
			case <-s.loaderMayEnd:
			case <-ctx.Done():
			}
		}
		return row, ctx.Err()
	}
	c.Call = replay.Go(func() int {
		row, err := s.cache.Get(ctx, key, load)
		if errors.Is(err, resicache.ErrNotFound) {
			return 0 // in the spec, that value is the key's absence
		}
		return sim.VersionIn(row)
	})
	return c
}

func (d *driver) runNext(b *batch) {
	d.run(b.at, b.left[0])
	b.left, b.ran = b.left[1:], append(b.ran, b.left[0])
}

// finishBatch runs the rest of the pipeline, and reports what its call got without loading.
func (d *driver) finishBatch(s *store) (version int, ok bool) {
	b := s.batch
	if b == nil {
		return 0, false
	}
	for len(b.left) > 0 {
		d.runNext(b)
	}
	s.batch = nil
	fillWasOut := s.fill != nil
	s.failsProbes = true // after a failed check the code would probe, and send the batch again
	for _, c := range b.ran {
		c.Answer()
	}
	d.net.Pass(0)
	s.failsProbes = false
	d.net.PassUntil(sim.Flush, func() bool { return b.Returned() || s.fill != nil && !fillWasOut })
	d.peekElsewhere(s) // a success, or failed checks would add up and open the breaker

	if b.loaded.Load() && !b.Returned() {
		s.leader, s.leasedAt = b.call, b.at
		return 0, false
	}
	b.cancel() // if it has joined a flight that is filling, it takes the value with it
	d.net.Pass(0)
	version, _ = b.Result()
	if b.loaded.Load() || version < 0 {
		return 0, false
	}
	if version < b.oldest {
		d.broken = errors.Join(d.broken, fmt.Errorf("a read returned v%d, and a write stands for v%d", version, b.oldest))
	}
	if s.leader == nil {
		d.note("the call gets v%d", version)
	}
	return version, true
}

// offer is what a call would get without loading, if it began now and its lookup went to this server.
func (d *driver) offer(s *store, x *sim.Server) (version int, ok bool) {
	if !d.beginBatch(s, "lookup", x) {
		return 0, false
	}
	return d.finishBatch(s)
}

// disconnect fails the batch that a store has out on a server.
func (d *driver) disconnect(s *store, x *sim.Server) {
	if s.home == x && d.extra() == "tier" {
		s.home = nil
	}
	if b := s.batch; b != nil && b.at == x {
		fail(b.ran...)
		fail(b.left[:len(b.left)-1]...)
		b.ran, b.left, b.at = nil, b.left[len(b.left)-1:], d.spare // whose identity fails the check
		d.finishBatch(s)
	}
}

func (d *driver) fill(s *store, x *sim.Server) error {
	if s.fill == nil {
		return replay.ErrRefused
	}
	for s.fill != nil { // go-redis sends it again if the server refuses writes
		c := s.fill
		s.fill = nil
		d.serve(x, c)
		d.settle()
	}
	s.leader = nil
	return nil
}

func (d *driver) build(s *store, x *sim.Server) {
	s.servedAt, s.buildsAt = x, x
	call := replay.Go(func() error { return s.cache.RebuildBloom(d.ctx) })
	d.settle()
	s.servedAt = nil
	d.net.PassUntil(2*markTTL, call.Returned)
}
