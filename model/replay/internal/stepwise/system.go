// Package stepwise has the drivers of the specs in which one step is one operation on one
// key: Tags, Pages, Replica, Shapes, TagFailover, Backlog and Doubt. The real stores run until
// they send an operation, or enter a loader or a write. That is held until a step lets it go on.
//
// Each driver says how it takes a step, and which facts it then finds. All else is in system.
package stepwise

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

const (
	// long is for whatever must not run out unless a step makes it.
	long = 20 * time.Minute
	// beat is the time between a store's heartbeats, probes and retries.
	beat = 250 * time.Millisecond
	// warmUp is enough for a new store's local tier to keep copies, and for writers to know of it.
	warmUp = 6*beat + time.Millisecond
)

// The instances that several drivers have. The last is a store whose writes fail.
const reader, member, writer, flight, owing = "reader", "member", "writer", "flight", "owing"

// driver is what differs from spec to spec.
type driver interface {
	// route is given each new operation. It leaves alone one that is to wait for a step.
	route(*operation)
	// perform does what the spec's environment does in a step.
	perform(replay.Step)
	// observe says the facts. It also makes a read, which the promise binds like any other.
	observe() []string
}

// system is the real stores during one behaviour. It implements replay.Driver.
type system struct {
	replay.Setup
	driver driver
	net    *sim.Network
	// pace is how long each step takes.
	pace time.Duration
	// pickServer is called before any command of a request is run.
	pickServer func(*sim.Request)

	ctx     context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	instances map[string]*sim.Instance
	unheld    []*sim.Instance // whose operations run as they come
	ignored   []string        // whose operations are acknowledged, and not run
	wire      []*operation
	tokens    map[string]string // who has each
	calls     []*call           // that have not returned

	commits  []time.Time // the origin's version is their number
	promised int         // the oldest version that a read may return
	broken   []error

	refused  bool     // of this step
	returned []string // facts of this step
	facts    []string
}

func newSystem(setup replay.Setup, d driver, redis sim.Redis) *system {
	s := &system{
		Setup: setup, driver: d, net: sim.NewNetwork(redis), pickServer: func(*sim.Request) {},
		instances: map[string]*sim.Instance{},
		tokens:    map[string]string{"-----------": "anonymous"},
	}
	s.ctx, s.end = context.WithCancel(context.Background())
	s.net.OnRequest = s.onRequest
	s.net.OnRest = func() bool { return false }
	s.net.OnMessage = func(*sim.Instance, string, string) bool { return true }
	return s
}

// plainStore has no timer that runs out, no tier and no filter.
func plainStore() resicache.StoreOptions {
	return resicache.StoreOptions{
		Timeout: long, LeaseTTL: long, MarkTTL: long, SwitchTime: time.Millisecond,
		NoLocalTiers: true, NoBloomGuards: true, Observers: []resicache.Observer{loadStarts{}},
	}
}

// plainCache has keys that give these tags. With nil, it is a cache without tags.
func plainCache(tags []string) resicache.Options[string, string] {
	options := resicache.Options[string, string]{TTL: time.Hour, MaxWait: long, LoadTimeout: long}
	if tags != nil {
		options.Tags = func(string) []string { return tags }
	}
	return options
}

// start adds an instance, and lets it find its primary.
func (s *system) start(name string, options resicache.StoreOptions) *sim.Instance {
	in := s.net.Start(name, options)
	s.instances[name] = in
	s.settle()
	return in
}

// Do implements replay.Driver.
func (s *system) Do(step replay.Step) error {
	s.refused = false
	s.returned = nil
	s.driver.perform(step)
	s.pass(s.pace)
	s.facts = s.driver.observe()
	if s.refused {
		return replay.ErrRefused
	}
	return nil
}

// Facts implements replay.Driver.
func (s *system) Facts() []string { return s.facts }

// Promise lets every call end, and then reads once more.
func (s *system) Promise() error {
	s.finishCalls()
	s.driver.observe()
	return errors.Join(s.broken...)
}

// finishCalls takes readers first, so that a write does not remove what they should never have stored.
func (s *system) finishCalls() {
	const mostRounds = 1000
	for range mostRounds {
		if len(s.calls) == 0 {
			return
		}
		c := s.calls[max(slices.IndexFunc(s.calls, func(c *call) bool { return c.reads }), 0)]
		switch {
		case c.pausedAt != "":
			s.resume(c.who, c.pausedAt, nil)
		case s.find(c.who, "", "") != nil:
			s.finish(c.who, "", "")
		case len(s.wire) > 0:
			s.wire[0].finish()
			s.pass(sim.Flush)
		default:
			s.pass(beat / 10)
		}
		s.driver.observe()
	}
	s.breaks("%s never returns", s.calls[0].who)
}

// Close implements replay.Driver.
func (s *system) Close() {
	s.end()
	s.net.Close()
	s.running.Wait()
}

func (s *system) breaks(format string, args ...any) {
	s.broken = append(s.broken, fmt.Errorf(format, args...))
}

func (s *system) commit()     { s.commits = append(s.commits, time.Now()) }
func (s *system) origin() int { return len(s.commits) }

// refuse notes that the code is in no state to take the step.
func (s *system) refuse() { s.refused = true }

// settle lets the code come to rest, with no time passing.
func (s *system) settle() { s.pass(0) }

func (s *system) pass(d time.Duration) {
	s.net.Pass(d)
	s.collectReturns()
}

// await passes time until something is so, and refuses the step if it is not within the limit.
func (s *system) await(limit time.Duration, done func() bool) {
	if !s.net.PassUntil(limit, done) {
		s.refuse()
	}
	s.collectReturns()
}

// willTake reports whether the behaviour has such a step. With no name, it may be anyone's.
func (s *system) willTake(action, who string) bool {
	return slices.ContainsFunc(s.Steps, func(step replay.Step) bool {
		return step.Action == action && (who == "" || step.Who == who)
	})
}

// initially returns the one of the options that the behaviour's first step names.
// A counterexample names none, and is run with each.
func (s *system) initially(options ...string) string {
	if s.Directed() {
		return options[s.Choose(len(options))]
	}
	return options[slices.IndexFunc(options, s.Steps[0].Expects)]
}
