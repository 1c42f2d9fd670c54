// Package onekey drives SingleFlight, Close and StaleTaskFence, the specs that extend Redis.tla.
package onekey

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

const (
	key    = "k"
	id     = sim.Prefix + key
	writer = "writer" // SingleFlight's, each of whose calls is one step
	warm   = "warm"   // the author of the value that is cached at the start

	// Nothing runs out by itself, on the bubble's clock or on a real server's: a step makes it.
	long = 20 * time.Minute
	// The clock that instances are told of is this far ahead, so every value is due for early expiration.
	skew = time.Minute
	poll = 200 * time.Millisecond
)

var errOrigin = errors.New("the origin failed")

// The specs.
var (
	SingleFlight = replay.Spec{
		Name: "SingleFlight", Start: start, Sample: 300, OnRedis: true,
		Undriven: map[string]string{
			"broken-most-leaders": "its limit is one leader, and the code's is three: the schedule has too few callers to reach that",
		},
	}
	StaleTaskFence = replay.Spec{Name: "StaleTaskFence", Start: start, Sample: 300, OnRedis: true}
)

// run is the real system during one behaviour.
type run struct {
	net    *sim.Network
	flying bool // the spec is SingleFlight
	setup  replay.Setup
	now    replay.Step
	ctx    context.Context
	end    context.CancelFunc

	instances map[string]*sim.Instance
	caches    map[*sim.Instance]*resicache.Cache[string, string]
	origin    int
	wire      []*command
	names     names
	entry     []string // facts, or nil if it may have changed
	wakes     map[*sim.Instance][2]string
	renewed   bool
	cancels   map[string]context.CancelFunc
	running   sync.WaitGroup
	closing   closeCall

	mu       sync.Mutex
	calling  map[string]bool
	returned []string // facts, of this step
	loads    int
	visits   []*visit
	failure  string
}

func start(setup replay.Setup) replay.Driver {
	r := &run{
		net: sim.NewNetwork(setup.Redis), flying: setup.Constants["Callers"] != "", setup: setup, names: newNames(),
		instances: map[string]*sim.Instance{}, wakes: map[*sim.Instance][2]string{},
		caches:  map[*sim.Instance]*resicache.Cache[string, string]{},
		cancels: map[string]context.CancelFunc{}, calling: map[string]bool{},
	}
	r.ctx, r.end = context.WithCancel(context.Background())
	r.net.OnRequest, r.net.OnRest = r.onRequest, func() bool { return false }
	r.net.OnMessage = func(to *sim.Instance, channel, message string) bool {
		r.wakes[to] = [2]string{channel, message}
		return false
	}
	if !r.flying && setup.Constants.Bool("StartWarm") {
		r.now = replay.Step{Who: warm}
		cache := r.caches[r.instance(setup.Steps[0].Who)]
		r.running.Go(func() { r.check(cache.Set(r.ctx, key, sim.Row(0))) })
		r.net.Pass(0)
	}
	if setup.Directed() {
		return newJudge(r)
	}
	return r
}

func (r *run) Close() {
	r.end()
	r.net.Close()
	r.running.Wait()
}

// home names the instance on which a task or caller runs.
func (r *run) home(who string) string {
	switch {
	case !r.flying || who == writer:
		return who
	case who == "nested":
		return "a"
	}
	return who[:1]
}

func (r *run) count(home string, actions ...string) (n int) {
	for _, s := range r.setup.Steps {
		if slices.Contains(actions, s.Action) && (home == "" || r.home(s.Who) == home) {
			n++
		}
	}
	return n
}

// instance starts one on first use. Its timers are short only if a step needs them.
func (r *run) instance(who string) *sim.Instance {
	home := r.home(who)
	if r.instances[home] != nil {
		return r.instances[home]
	}
	store := resicache.StoreOptions{Timeout: long, LeaseTTL: long, MarkTTL: long}
	cache := resicache.Options[string, string]{
		TTL: time.Hour, MaxWait: long, LoadTimeout: long,
		Early: resicache.Early{Threshold: 0.99, Grace: long, Backoff: long},
	}
	cache.Early.Mode = map[string]resicache.EarlyMode{"early": resicache.EarlyLogical, "shorten": resicache.EarlyAsync}[who]
	if r.count(home, "RenewalDue") > 0 {
		store.LeaseTTL, store.MarkTTL = poll, poll
	}
	if r.count(home, "StopWaiting") > 0 || r.setup.Violates == "CloseReturns" {
		store.LeaseTTL, store.Timeout = poll, poll
	}
	if r.count(home, "GiveUp") > 0 {
		cache.MaxWait = time.Duration(2+r.count("", "Poll", "RenewalDue")) * poll
	}
	in := r.net.Start(home, store)
	r.instances[home] = in
	r.caches[in] = in.NewCache(sim.Rows, cache)
	r.net.Pass(0)
	return in
}

func (r *run) Do(step replay.Step) error {
	r.now = step
	if r.setup.Directed() && !r.canTake(step) {
		return replay.ErrRefused
	}
	if err := r.perform(step); err != nil {
		return err
	}
	r.net.Pass(sim.Flush)
	if r.failure != "" {
		return errors.New(r.failure)
	}
	return nil
}

// Promise is the judge's to answer.
func (r *run) Promise() error { return errors.ErrUnsupported }

func (r *run) fail(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure += text + "\n"
}

func (r *run) check(err error) {
	if err != nil {
		r.fail("a call that cannot fail did: " + err.Error())
	}
}
