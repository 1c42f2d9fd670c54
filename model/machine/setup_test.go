package machine

import (
	"fmt"
	"math/rand/v2"
	"time"

	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/resicache"
)

// Short times keep idle heartbeats, the main cost of a run, few.
const (
	timeout    = 190 * time.Millisecond
	leaseTTL   = 330 * time.Millisecond
	markTTL    = 360 * time.Millisecond
	switchTime = 700 * time.Millisecond
)

var keyNames = []string{"x", "y"}

// setup is what varies from run to run.
type setup struct {
	instances    []options
	exists       []bool // each key's row, at the start
	ttl, maxWait time.Duration
	cold         bool // the run does not wait for the filter and the local tiers
	unfenced     bool
	noInfo       bool
	maxBacklog   int
}

// options may differ between instances, as during a rollout.
type options struct {
	early                  resicache.EarlyMode
	flight                 string
	bloom, notFound, local bool
}

const shared, processOnly, flightOff = "shared", "process-only", "off"

func (o options) String() string {
	early := []string{"off", "sync", "async", "logical"}[o.early]
	return fmt.Sprintf("single-flight %s, early %s, bloom %t, not-found %t, local %t", o.flight, early, o.bloom, o.notFound, o.local)
}

func (s setup) GoString() string {
	return fmt.Sprintf("TTL %v, MaxWait %v, rows %v, failover fence %t, INFO %t, backlog %d", s.ttl, s.maxWait, s.exists, !s.unfenced, !s.noInfo, s.maxBacklog)
}

// dice make uniform choices. rapid's own integers favour small values, which
// would swamp a table of weights.
type dice struct {
	*rand.Rand
	t *rapid.T
}

func newDice(t *rapid.T) dice {
	seed := func() uint64 { return rapid.Uint64().Draw(t, "dice") }
	return dice{rand.New(rand.NewPCG(seed()*0x9e3779b97f4a7c15+seed(), seed())), t}
}

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// extra is a chance, of at most one in two, that shrinking can take away.
func (d dice) extra(percent int) bool {
	rolled := d.chance(2 * percent)
	return rapid.Bool().Draw(d.t, "extra") && rolled
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (m machine) setups() *rapid.Generator[setup] {
	return rapid.Custom(func(t *rapid.T) setup {
		d := newDice(t)
		s := setup{ttl: oneOf(d, m.ttls...) * time.Millisecond, unfenced: d.extra(15), maxBacklog: oneOf(d, 10, 10, 1)}
		s.maxWait, s.cold = oneOf(d, 100*time.Millisecond, time.Second), d.extra(20)
		s.noInfo = d.extra(m.noInfo)
		for range keyNames {
			s.exists = append(s.exists, !d.chance(m.absent))
		}
		early, local := oneOf(d, resicache.EarlySync, resicache.EarlyAsync, resicache.EarlyLogical), d.chance(m.local)
		if !d.extra(40) && !m.early {
			early = resicache.EarlyOff
		}
		for i := range 3 {
			o := options{early: oneOf(d, early, early, early, resicache.EarlyOff), flight: oneOf(d, processOnly, flightOff)}
			o.bloom, o.notFound, o.local = d.chance(m.bloom), d.extra(50), local && (i == 1 || d.chance(40))
			if !d.extra(20) {
				o.flight = shared
			}
			s.instances = append(s.instances, o)
		}
		if !d.extra(30) {
			s.instances = s.instances[:2]
		}
		return s
	})
}

func (w *world) start(slot int) *instance {
	o := w.setup.instances[slot]
	in := &instance{
		id: len(w.bySim), options: o,
		grants: map[grant]bool{}, awaited: map[grant]string{}, excused: map[string]bool{}, failedLoads: map[string]bool{},
	}
	cache := resicache.Options[string, string]{
		TTL: w.setup.ttl, MaxWait: w.setup.maxWait, LoadTimeout: time.Hour, ProcessOnly: o.flight == processOnly,
		Early: resicache.Early{Mode: o.early, Threshold: 0.99, Grace: 230 * time.Millisecond, StaleFor: 5 * time.Second, Backoff: 110 * time.Millisecond},
	}
	if o.flight == flightOff {
		cache.Disable = resicache.SingleFlight
	}
	if o.bloom {
		cache.Bloom = &resicache.Bloom[string]{Keys: w.scanner(in), ExpectedKeys: 10, FalsePositiveRate: 0.3}
	}
	if o.notFound {
		cache.NotFoundTTL = w.setup.ttl
	}
	if o.local {
		cache.LocalEntries = 8
	}
	in.Instance = w.net.Start(string(rune('A'+in.id)), resicache.StoreOptions{
		Timeout: timeout, LeaseTTL: leaseTTL, MarkTTL: markTTL, SwitchTime: switchTime,
		MaxBacklog: w.setup.maxBacklog, NoFailoverFence: w.setup.unfenced,
	}, cache)
	w.bySim[in.Instance] = in
	w.log("%s starts: %v", in.Name, o)
	return in
}
