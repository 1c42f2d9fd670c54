package rows

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/figure"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

const (
	replicaKeys, replicaWrites = 100_000, 100 // a second
	replicaLag, replicaWindow  = 2 * time.Second, 5 * time.Second
	defaultMeanTTL             = 570 * time.Second // after jitter
)

var (
	onReplica   = speed.Metric{Name: "loads on the replica", Unit: speed.Success}
	justWritten = speed.Metric{Name: "loads of a key written within the lag", Unit: speed.Share}
	allLoads    = speed.Metric{Name: "loads", Unit: speed.Total}

	replicaUses = []replicaUse{{reads: 2000, asks: true}, {reads: 10_000, asks: true}, {reads: 2000}}
)

// replicaUse is a workload on an origin with a replica.
type replicaUse struct {
	reads int  // a second
	asks  bool // MustReadPrimary; otherwise it always reads the replica
}

func (u replicaUse) String() string {
	if u.asks {
		return figure.Grouped(u.reads) + " reads/s"
	}
	return figure.Grouped(u.reads) + " reads/s, always on the replica"
}

// uncached is the share of the keys that are not cached in the steady state. A key is
// cached until its TTL or its next write, and then uncached until its next read.
func (u replicaUse) uncached() float64 {
	const untilWrite = replicaKeys / replicaWrites // in seconds
	cached := untilWrite * (1 - math.Exp(-defaultMeanTTL.Seconds()/untilWrite))
	untilRead := replicaKeys / float64(u.reads)
	return untilRead / (cached + untilRead)
}

func replicaRows() []Row {
	judged := variant(replicaUses[0].String())
	return section("Database replicas", newRow("replica", "Loads that go to a lagging replica",
		"100 writes a second over 100,000 keys, a replica that is always 2 s behind, and a `ReplicaLag` of 2 s. Reads and writes pick keys evenly, and begin at a steady rate for 7 s; the loads of the last 5 s are counted. "+
			"The steady state under the default TTL is set up, not waited for: every key is loaded once, and the share that would be uncached at that read rate is left so. "+
			"A key that was written within the lag has to be loaded on the primary, and the more reads there are, the more loads are of such keys. "+
			"The last line has no `ReplicaLag`, and shows that the count can see a stale read. Run once.",
		standalone(replicas),
		speed.Goal{Text: fmt.Sprintf("90%% of the loads go to the replica at %v", replicaUses[0]), Metric: onReplica, Bound: 0.9, Of: judged},
		speed.Goal{Text: "0 stale reads", Metric: speed.StaleReads, Of: judged},
	).with(onReplica, justWritten, allLoads, speed.Reads, speed.StaleReads).runOnce())
}

// replicated is a ledger with a replica, which gets each commit replicaLag later.
type replicated struct {
	*ledger
	use replicaUse

	mu      sync.Mutex
	commits map[int][]time.Time
	// countFrom is zero while the cache is being filled.
	countFrom                     time.Time
	loads, onReplica, justWritten float64
}

func (r *replicated) write(ctx context.Context, cache contender.Cache[shop], key int) error {
	r.mu.Lock()
	r.commits[key] = append(r.commits[key], time.Now())
	r.mu.Unlock()
	return r.ledger.write(ctx, cache, key)
}

func (r *replicated) load(ctx context.Context, key int) (shop, error) {
	fromReplica := !r.use.asks || !resicache.MustReadPrimary(ctx)
	row, err := r.read(key)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.countFrom.IsZero() {
		if rand.Float64() < r.use.uncached() {
			resicache.SetKeyTTL(ctx, key, 0)
		}
		return row, err
	}
	applied := 0
	for _, at := range r.commits[key] {
		if time.Since(at) >= replicaLag {
			applied++
		}
	}
	if fromReplica {
		row.Revision = min(row.Revision, int64(applied))
	}
	if time.Now().After(r.countFrom) {
		r.count(fromReplica, applied < len(r.commits[key]))
	}
	return row, err
}

func (r *replicated) count(fromReplica, written bool) {
	r.loads++
	if fromReplica {
		r.onReplica++
	}
	if written {
		r.justWritten++
	}
}

func replicas(s *site) error {
	shops := newTable(s.scaled(replicaKeys), newShop)
	var texts []string
	for _, use := range replicaUses {
		texts = append(texts, use.String())
	}
	return s.variants(texts, func(i int, name string) error {
		r := &replicated{ledger: newLedger(shops), use: replicaUses[i], commits: map[int][]time.Time{}}
		o := newOrigin(s, r.read)
		o.Load = r.load
		var options contender.Options[int, shop]
		if r.use.asks {
			options.Store.ReplicaLag = replicaLag
		}
		cache, err := o.openOurs(s.env, options)
		if err != nil {
			return err
		}
		s.enter(name, func() (speed.Sample, error) { return r.round(s, cache) })
		const batch = 100
		return s.forKeys(len(shops)/batch, func(ctx context.Context, n int) error {
			return shops.getMany(ctx, cache, consecutive(make([]int, batch), n*batch, len(shops)))
		})
	})
}

func (r *replicated) round(s *site, cache contender.Cache[shop]) (speed.Sample, error) {
	r.mu.Lock()
	r.countFrom = time.Now().Add(replicaLag)
	r.mu.Unlock()
	each := r.use.reads/replicaWrites + 1 // one in so many operations is a write
	arrivals := load.Arrivals{PerSecond: float64(r.use.reads + replicaWrites), For: replicaLag + replicaWindow, Deadline: time.Minute}
	endings, err := arrivals.Run(s.ctx, func(ctx context.Context, turn int) error {
		key := rand.IntN(len(r.shops))
		if turn%each == 0 {
			return r.write(ctx, cache, key)
		}
		return r.get(ctx, cache, key)
	})
	for _, ending := range endings {
		err = cmp.Or(err, ending.Err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	sample := speed.Sample{
		onReplica: r.onReplica / r.loads, justWritten: r.justWritten / r.loads,
		allLoads: r.loads, speed.Reads: float64(len(endings) - len(endings)/each),
	}
	name := "a control"
	if r.use.asks {
		name = contender.Ours
	}
	return sample, cmp.Or(err, r.takeStale(name, sample))
}
