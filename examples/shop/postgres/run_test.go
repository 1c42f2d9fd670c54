//go:build !race

package postgres_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
	"github.com/resicache/resicache-go/linearizability"
	"github.com/resicache/resicache-go/resicache"
)

// run is three instances, and clients that record what they see.
type run struct {
	*site
	variant
	members   [3]atomic.Pointer[member]
	histories map[linearizability.Promise]*linearizability.Recorder
	tally     tally
	names     atomic.Int64  // makes each written name unique
	worstLag  time.Duration // read it after stop

	running context.Context
	clients sync.WaitGroup
	// stop waits for the clients, and ends the instances.
	stop func()
}

type member struct {
	*instance
	handler http.Handler
	crashed atomic.Bool
}

func startRun(t *testing.T, primary, replica *pgtest.Server, v variant) *run {
	r := &run{site: newSite(t, primary, replica, 0), variant: v}
	r.histories = map[linearizability.Promise]*linearizability.Recorder{linearizability.Linearizable: {}, linearizability.Fresh: {}}
	r.seed()
	watchReplica := r.newReplicaWatch()
	r.awaitReplica()
	for i := range r.members {
		r.startMember(i)
	}
	var cancel func()
	r.running, cancel = context.WithCancel(t.Context())
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.clients.Wait()
		for i := range r.members {
			r.crashMember(i)
		}
	})
	t.Cleanup(r.stop)
	r.repeat(40*time.Millisecond, watchReplica)
	r.startClients()
	return r
}

// repeat runs step until the run stops, with pauses of a random length around the given one.
func (r *run) repeat(pause time.Duration, step func()) {
	r.clients.Go(func() {
		for {
			select {
			case <-time.After(rand.N(2 * pause)):
				step()
			case <-r.running.Done():
				return
			}
		}
	})
}

// startMember gives all but the first a local tier. Entries live from 0.4 to 4 s,
// so that keys which nobody has written lately are loaded too.
func (r *run) startMember(i int) {
	in := r.start(shop.Config{
		TTL: 4 * time.Second, Jitter: 0.9, LocalEntries: 1000 * min(i, 1),
		Store: resicache.StoreOptions{ReplicaLag: replicaLag, MarkTTL: 2 * time.Second},
	}, !r.dropsOutbox)
	r.members[i].Store(&member{instance: in, handler: r.handler(r, in)})
}

func (r *run) crashMember(i int) {
	m := r.members[i].Load()
	m.crashed.Store(true)
	m.crash()
	for event, stats := range map[string]resicache.Stats{rowHit: m.Shops.Stats(), slugHit: m.Slugs.Stats(), pageHit: m.Pages.Stats()} {
		r.tally.add(event, int(stats.Hits))
		r.tally.add(localHit, int(stats.LocalHits))
		r.tally.add(load, int(stats.Loads))
	}
}

// anyMember returns a running member's number, and where to send it requests.
func (r *run) anyMember() (int, http.Handler) {
	i := rand.N(len(r.members))
	if r.members[i].Load().crashed.Load() { // only one is down at a time
		i = (i + 1) % len(r.members)
	}
	return i, r.members[i].Load().handler
}

// The events that a run counts.
const (
	rowHit        = "hit of a row"
	slugHit       = "hit of a slug"
	pageHit       = "hit of a page"
	localHit      = "hit in a local tier"
	load          = "load"
	rowOnReplica  = "row loaded from the replica while it lagged"
	slugOnReplica = "slug loaded from the replica while it lagged"
	pageOnReplica = "page loaded from the replica while it lagged"

	committed      = "transaction committed"
	created        = "transaction committed that created a shop"
	notInvalidated = "transaction committed, but not invalidated"
	notRun         = "transaction refused for want of Redis"
	inDoubt        = "transaction in doubt"
	refusedEarly   = "transaction rolled back before its commit"
	refusedLate    = "transaction rolled back by its commit"
	psqlCommitted  = "psql write committed"
	psqlRolledBack = "psql write rolled back"
	failedRead     = "read that failed"
)

// Without these, and its faults, a run's clean history would mean little.
var (
	evidence = []string{
		rowOnReplica, slugOnReplica, pageOnReplica,
		committed, created, notInvalidated, notRun, refusedEarly, refusedLate, psqlCommitted, psqlRolledBack,
	}
	// An instance's hits are counted when it ends.
	hits = []string{rowHit, slugHit, pageHit, localHit}
)

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(event string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[event] += n
}

func (t *tally) count(event string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[event]
}

func (t *tally) missing(events []string) []string {
	return slices.DeleteFunc(slices.Clone(events), func(event string) bool { return t.count(event) > 0 })
}

func (t *tally) log(to *testing.T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range slices.Sorted(maps.Keys(t.counts)) {
		to.Logf("%8d  %s", t.counts[event], event)
	}
}
