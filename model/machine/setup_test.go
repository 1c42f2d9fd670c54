package machine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/model/internal/sim"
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
	instances     []options
	exists        []bool // each key's row, at the start
	ttl, maxWait  time.Duration
	cold          bool // the run does not wait for the filter and the local tiers
	unfenced      bool
	noInfo        bool
	maxBacklog    int
	lag           time.Duration // of the origin's replica
	keyTags       map[string][]string
	pages, shapes bool
}

// options may differ between instances, as during a rollout.
type options struct {
	early                  resicache.EarlyMode
	flight                 string
	bloom, notFound, local bool
	tagging                tagging
	bytes                  bool // its values are []byte, and not string
}

const shared, processOnly, flightOff = "shared", "process-only", "off"

func (o options) String() string {
	early := []string{"off", "sync", "async", "logical"}[o.early]
	return fmt.Sprintf("single-flight %s, early %s, bloom %t, not-found %t, local %t, tags %s, bytes %t",
		o.flight, early, o.bloom, o.notFound, o.local, []string{"none", "the loader's", "all"}[o.tagging], o.bytes)
}

func (s setup) GoString() string {
	return fmt.Sprintf("TTL %v, MaxWait %v, rows %v, failover fence %t, INFO %t, backlog %d, lag %v, tags %v",
		s.ttl, s.maxWait, s.exists, !s.unfenced, !s.noInfo, s.maxBacklog, s.lag, s.keyTags)
}

func (s setup) anyBloom() bool {
	return slices.ContainsFunc(s.instances, func(o options) bool { return o.bloom })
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
		if m.tags+m.lags+m.shapes > 0 {
			m.addShapes(d, &s)
		}
		return s
	})
}

// addShapes gives a run its tags, pages, replica and value types.
func (m machine) addShapes(d dice, s *setup) {
	s.pages, s.shapes = m.pages > 0, m.shapes > 0
	if d.chance(m.lags) {
		s.lag = oneOf(d, 150*time.Millisecond, 150*time.Millisecond, 1200*time.Millisecond) // the last outlasts a mark
	}
	s.keyTags = map[string][]string{
		"x": oneOf(d, []string{"a"}, []string{"a"}, []string{"a", "b"}, nil), "y": oneOf(d, []string{"a"}, nil),
		"X": oneOf(d, []string{"a"}, []string{"b"}), "Y": oneOf(d, []string{"b"}, nil),
	}
	tagged := d.chance(m.tags)
	for i := range s.instances {
		o := &s.instances[i]
		if tagged {
			o.bloom = false
			o.tagging = allTags
		}
		if tagged && d.extra(10) {
			o.tagging = loaderTags
		}
		differs := i > 0 && d.chance(m.shapes)
		if differs && tagged && d.chance(50) {
			o.tagging = untagged
		} else if differs {
			o.bytes = true
		}
	}
}

func (w *world) start(slot int) *instance {
	o := w.setup.instances[slot]
	in := &instance{
		id: len(w.bySim), options: o,
		grants: map[grant]bool{}, awaited: map[grant]string{}, excused: map[string]bool{}, failedLoads: map[string]bool{},
	}
	in.Instance = w.net.Start(string(rune('A'+in.id)), resicache.StoreOptions{
		Timeout: timeout, LeaseTTL: leaseTTL, MarkTTL: markTTL, SwitchTime: switchTime,
		MaxBacklog: w.setup.maxBacklog, NoFailoverFence: w.setup.unfenced, ReplicaLag: w.setup.lag,
	})
	newCache := w.newCache[string]
	if o.bytes {
		newCache = w.newCache[[]byte]
	}
	in.rows = newCache(in, sim.Rows)
	if w.setup.pages {
		in.pages = newCache(in, sim.Pages)
	}
	w.bySim[in.Instance] = in
	w.log("%s starts: %v", in.Name, o)
	return in
}

func (w *world) newCache[V string | []byte](in *instance, name string) cache {
	options := resicache.Options[string, V]{
		TTL: w.setup.ttl, MaxWait: w.setup.maxWait, LoadTimeout: time.Hour, ProcessOnly: in.flight == processOnly,
		Early: resicache.Early{Mode: in.early, Threshold: 0.99, Grace: 230 * time.Millisecond, StaleFor: 5 * time.Second, Backoff: 110 * time.Millisecond},
	}
	if in.flight == flightOff {
		options.Disable = resicache.SingleFlight
	}
	if in.bloom && name == sim.Rows {
		options.Bloom = &resicache.Bloom[string]{Keys: w.scanner(in), ExpectedKeys: 10, FalsePositiveRate: 0.3}
	}
	if in.notFound {
		options.NotFoundTTL = w.setup.ttl
	}
	if in.local {
		options.LocalEntries = 8
	}
	if in.tagging != untagged {
		options.Tags = func(key string) []string { return w.keyTags(in, key) }
	}
	return cacheOf[V]{in.NewCache(name, options)}
}
