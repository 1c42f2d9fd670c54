package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/resicache/resicache-go/linearizability"
)

const absent = linearizability.Absent

// origin stands for the database. A load reads first and is slow afterwards, which is what lets a write
// overtake it.
type origin struct {
	mu      sync.Mutex
	rows    map[string]string
	replica replica
	loads   map[string]int // by key
	calls   int
	version int
	gates   map[string]*gate
	random  *rand.Rand
	latency func(*rand.Rand) time.Duration
}

func newOrigin(random *rand.Rand, replicaLag time.Duration) *origin {
	return &origin{
		rows: map[string]string{}, replica: replica{lag: replicaLag, rows: map[string]string{}},
		loads: map[string]int{}, gates: map[string]*gate{}, random: random, latency: fixed(0),
	}
}

func fixed(d time.Duration) func(*rand.Rand) time.Duration {
	return func(*rand.Rand) time.Duration { return d }
}

func (o *origin) setLatency(latency func(*rand.Rand) time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.latency = latency
}

// newValue returns a value that no write has had.
func (o *origin) newValue() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.version++
	return "v" + strconv.Itoa(o.version)
}

// A change is one row's part in a commit.
type change struct {
	key, value string
	op         linearizability.Pending
}

func (c change) applyTo(rows map[string]string) {
	if c.value == absent {
		delete(rows, c.key)
	} else {
		rows[c.key] = c.value
	}
}

func (o *origin) commit(changes ...change) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, c := range changes {
		c.applyTo(o.rows)
		o.replica.receive(c)
		c.op.Committed()
	}
}

// load reads the keys in one query.
func (o *origin) load(ctx context.Context, keys ...string) (map[string]string, error) {
	found := make(map[string]string, len(keys))
	o.mu.Lock()
	o.calls++
	rows := o.rows
	if onReplica(ctx) && o.replica.lag > 0 {
		rows = o.replica.catchUp()
	}
	for _, key := range keys {
		o.loads[key]++
		if value, ok := rows[key]; ok {
			found[key] = value
		}
	}
	var held *gate
	if len(keys) == 1 {
		held = o.gates[keys[0]]
		delete(o.gates, keys[0])
	}
	latency := o.latency(o.random)
	o.mu.Unlock()
	if held != nil {
		return found, held.pass(ctx)
	}
	return found, pause(ctx, latency)
}

func (o *origin) current(key string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.rows[key]
}

func (o *origin) keys(context.Context) ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.rows)), nil
}

func (o *origin) loadsOf(key string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.loads[key]
}

func (o *origin) total() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.calls
}

// forget drops rows that will not be used again.
func (o *origin) forget(keys []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range keys {
		delete(o.rows, key)
		delete(o.replica.rows, key)
		delete(o.loads, key)
	}
}

// hold makes the next load of key wait at a gate, after it has read the row.
func (o *origin) hold(ctx context.Context, key string) *gate {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.gates[key] = newGate(ctx)
	return o.gates[key]
}

// A gate holds one call at an exact point, until it is opened or the trial ends.
type gate struct {
	reached task
	arrive  chan<- struct{}
	opened  context.Context
	open    context.CancelCauseFunc // the cause, if not nil, is what the call returns
}

func newGate(ctx context.Context) *gate {
	reached := make(chan struct{})
	g := &gate{reached: reached, arrive: reached}
	g.opened, g.open = context.WithCancelCause(ctx)
	return g
}

func (g *gate) pass(ctx context.Context) error {
	close(g.arrive)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-g.opened.Done():
	}
	if cause := context.Cause(g.opened); cause != context.Canceled { //nolint:errorlint // exactly what open(nil) gives
		return cause
	}
	return nil
}
