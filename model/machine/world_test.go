package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// tick follows each step. It is odd, so that timers of different steps never tie.
const tick = sim.Flush + 17*time.Microsecond

// world is one run. All but the inbox belongs to the bubble's root goroutine.
type world struct {
	fail    func(verdict, trace string) // does not return
	setup   setup
	redis   *sim.Memory
	net     *sim.Network
	reached map[string]bool
	trace   []line
	born    time.Time
	ctx     context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	keys      map[string]*model.Key
	committed map[string][]time.Time // when each version after the first was
	replaced  map[string]heldEntry   // by id and the grant of the lease that replaced it
	instances []*instance            // those alive
	bySim     map[*sim.Instance]*instance
	calls     []*call // those open
	begun     int
	loads     []*load // those running
	pauses    []*pause
	traps     []trap
	postponed []postponed

	healed     bool
	failedOver time.Time // when last
	lastFault  time.Time
	lastDoubt  time.Time       // when a write last failed
	updates    []*call         // all, since a commit in doubt outlives its call
	witnessed  map[string]bool // the identities that stores without INFO gave this primary
	rollBack   func()          // to what Redis's replica has

	mu    sync.Mutex
	inbox []event
}

type instance struct {
	*sim.Instance
	options
	rows, pages         cache
	id                  int
	cutOff, losesProbes bool
	faulted             bool // ever
	losesNext, pauses   bool // its next message; its scans of the origin
	grants              map[grant]bool
	awaited             map[grant]string // the lease that each acquire last found
	excused             map[string]bool  // by id: a reply has let a flight go on without a lease
	failedLoads         map[string]bool
}

// event is how other goroutines have the root act. order sorts those of one instant.
type event struct {
	order string
	act   func()
}

// pause is something held in mid-flight. resume moves it on by one stage.
type pause struct {
	name   string
	resume func()
	fail   func()      // nil unless it is the user's code
	ready  func() bool // nil if it can always resume
	gone   func() bool // nil if it never ends by itself
	eager  bool        // it resumes as soon as it is ready
}

type line struct {
	at     time.Duration
	format string
	args   []any
}

func newWorld(redis *sim.Memory, s setup, fail func(verdict, trace string)) *world {
	w := &world{
		fail: fail, setup: s, redis: redis, net: sim.NewNetwork(redis), born: time.Now(),
		reached: map[string]bool{}, witnessed: map[string]bool{}, keys: map[string]*model.Key{}, bySim: map[*sim.Instance]*instance{},
		committed: map[string][]time.Time{}, replaced: map[string]heldEntry{},
	}
	w.ctx, w.end = context.WithCancel(context.Background())
	w.net.OnRequest, w.net.OnRest, w.net.OnMessage = w.onRequest, w.onRest, w.onMessage
	redis.DeniesInfo = s.noInfo
	w.rollBack = redis.Snapshot()
	for i, name := range w.withPages(keyNames) {
		w.keys[name] = model.NewKey(s.exists[i%len(keyNames)])
	}
	return w
}

// warmUp starts the instances and, where there are any, waits for the filter, the local tiers and the replica.
func (w *world) warmUp() {
	w.log("%#v", w.setup)
	for slot := range w.setup.instances {
		w.instances = append(w.instances, w.start(slot))
		w.net.Pass(tick)
	}
	if w.setup.cold {
		return
	}
	if i := slices.IndexFunc(w.instances, func(in *instance) bool { return in.bloom }); i >= 0 {
		w.begin("RebuildBloom", w.instances[i], nil, step{})
	}
	w.await("the instances to be ready", func() bool { return len(w.calls) == 0 && w.healthy() })
	if w.setup.lag > 0 {
		w.ageTags()
	}
}

func (w *world) close() {
	w.end()
	w.net.Close()
	w.running.Wait()
}

func (w *world) post(order string, act func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inbox = append(w.inbox, event{order, act})
	w.net.Wake()
}

func (w *world) onRest() bool {
	w.mu.Lock()
	events := w.inbox
	w.inbox = nil
	w.mu.Unlock()
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.order, b.order) })
	for _, e := range events {
		e.act()
	}
	w.pauses = slices.DeleteFunc(w.pauses, func(p *pause) bool { return p.gone != nil && p.gone() })
	return len(events) > 0 || w.resume(0, func(p *pause) bool { return p.eager || w.healed })
}

// take removes the pick-th of the pauses that pass, if any does.
func (w *world) take(pick int, pass func(*pause) bool) *pause {
	p, ok := choose(w.pauses, pick, pass)
	if ok {
		w.pauses = slices.DeleteFunc(w.pauses, func(other *pause) bool { return other == p })
	}
	return p
}

func (w *world) resume(pick int, pass func(*pause) bool) bool {
	p := w.take(pick, func(p *pause) bool { return pass(p) && (p.ready == nil || p.ready()) })
	if p != nil {
		p.resume()
	}
	return p != nil
}

func choose[T any](all []T, pick int, pass func(T) bool) (chosen T, ok bool) {
	var passed []T
	for _, element := range all {
		if pass(element) {
			passed = append(passed, element)
		}
	}
	if len(passed) == 0 {
		return chosen, false
	}
	return passed[pick%len(passed)], true
}

func (w *world) healthy() bool {
	return !slices.ContainsFunc(w.instances, func(in *instance) bool {
		health := in.Store.Health()
		health.FailoverFence = nil
		return health != resicache.Health{}
	})
}

// await has a limit well above the sum of all leases and timeouts.
func (w *world) await(what string, done func() bool) {
	if !w.net.PassUntil(10*time.Second, done) {
		w.violate("recovery", "still waiting for %s", what)
	}
}

// log keeps its arguments unformatted, so they must not change.
func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, line{time.Since(w.born), format, args})
}

func (w *world) story() string {
	var text strings.Builder
	for _, l := range w.trace {
		fmt.Fprintf(&text, "\n%5d ms  %s", l.at.Milliseconds(), fmt.Sprintf(l.format, l.args...))
	}
	return text.String()
}

func (w *world) violate(promise, format string, args ...any) {
	w.fail(promise+" violated: "+fmt.Sprintf(format, args...), w.story())
}

func (w *world) reach(branch string, reached bool) {
	if reached {
		w.reached[branch] = true
	}
}
