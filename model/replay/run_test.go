package replay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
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

// step is the spec's step variable, with the facts that hold after it.
type step struct {
	action, who, what string
	facts             []string
}

// run is the real system during one behaviour.
type run struct {
	net    *sim.Network
	flying bool // the spec is SingleFlight
	steps  []step
	now    step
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

	mu       sync.Mutex
	calling  map[string]bool
	returned []string // facts, of this step
	visits   []*visit
	failure  string
}

func newRun(redis sim.Redis, flying bool, steps []step) *run {
	r := &run{
		net: sim.NewNetwork(redis), flying: flying, steps: steps, names: newNames(),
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
	return r
}

func (r *run) close() {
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
	for _, s := range r.steps {
		if slices.Contains(actions, s.action) && (home == "" || r.home(s.who) == home) {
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
	if r.count(home, "GiveUp") > 0 {
		cache.MaxWait = time.Duration(2+r.count("", "Poll", "RenewalDue")) * poll
	}
	in := r.net.Start(home, store)
	r.instances[home] = in
	r.caches[in] = in.NewCache(sim.Rows, cache)
	r.net.Pass(0)
	return in
}

// replay returns the first step after which the system and the spec differ, and how; or -1.
func (r *run) replay(startWarm bool) (at int, difference string) {
	if startWarm {
		r.now = step{who: warm}
		cache := r.caches[r.instance(r.steps[0].who)]
		r.running.Go(func() { r.check(cache.Set(r.ctx, key, sim.Row(0))) })
		r.net.Pass(0)
	}
	for at, r.now = range r.steps {
		r.perform(r.now)
		r.net.Pass(sim.Flush)
		if got := r.facts(); r.failure != "" {
			return at, r.failure
		} else if want := slices.DeleteFunc(slices.Clone(r.now.facts), isHint); !slices.Equal(got, want) {
			return at, "the spec has:\n\t" + strings.Join(want, "\n\t") + "\nthe code has:\n\t" + strings.Join(got, "\n\t")
		}
	}
	return -1, ""
}

// isHint is for what shows only in the steps that may follow.
func isHint(fact string) bool { return strings.HasPrefix(fact, "waiting ") }

func (r *run) expects(fact string) bool { return slices.Contains(r.now.facts, fact) }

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
