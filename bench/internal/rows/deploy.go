package rows

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

// rollout is a workload on two instances.
type rollout struct {
	name      string
	twoShapes bool
	pattern   pattern
}

var rollouts = []rollout{
	{"one shape", false, uniform}, {"two shapes", true, uniform},
	{"one shape, Zipf", false, zipf}, {"two shapes, Zipf", true, zipf},
}

func deployRows() []Row {
	mostlyHits := func(name string) speed.Goal {
		return speed.Goal{Text: "95% hits with " + name, Metric: hitShare, Bound: 0.95, Of: variant(name)}
	}
	return section("Rolling deploys",
		newRow("two-shapes", "Two shapes side by side",
			"2 instances with 8 callers each share a cache of 1,000 keys. With two shapes, the second one's type has a field more. One operation in 100 commits a new revision and invalidates it, which costs each shape a load. A read that waited for another's load is no hit. A round is 10,000 operations, and one goes before those that count.",
			standalone(deploys), mostlyHits("two shapes"), mostlyHits("two shapes, Zipf"),
		).with(hitShare, speed.Throughput, loadsPerOp, speed.Reads, speed.StaleReads))
}

// ratedShop is the value of the next release.
type ratedShop struct {
	Shop  shop
	Stars int
}

// release is an instance whose values are shops in some shape. It counts its hits.
type release[V any] struct {
	contender.Numbered[V]
	shopIn func(V) shop
	hits   *atomic.Int64
}

func (r release[V]) Get(ctx context.Context, key int) (shop, error) {
	value, outcome, err := r.Fetch(ctx, key)
	if outcome.Status == resicache.Hit {
		r.hits.Add(1)
	}
	return r.shopIn(value), cmp.Or(err, outcome.Err)
}

// openRelease is not audited, since the audit takes another shape's entry for a fault.
func openRelease[V any](s *site, o *origin[shop], hits *atomic.Int64, wrap func(shop) V, unwrap func(V) shop) (contender.Cache[shop], error) {
	cache, err := contender.OpenOurs(contender.Config[V]{Addrs: o.Addrs, Name: o.Name, Load: func(ctx context.Context, key int) (V, error) {
		row, err := o.Load(ctx, key)
		return wrap(row), err
	}}, contender.Options[int, V]{})
	if err != nil {
		return nil, err
	}
	s.atEnd(cache.Close)
	return release[V]{cache, unwrap, hits}, nil
}

func (f rollout) open(s *site, o *origin[shop], hits *atomic.Int64) (caches [2]contender.Cache[shop], err error) {
	same := func(row shop) shop { return row }
	caches[0], err = openRelease(s, o, hits, same, same)
	switch {
	case err != nil:
	case f.twoShapes:
		caches[1], err = openRelease(s, o, hits, func(row shop) ratedShop { return ratedShop{row, 4} }, func(r ratedShop) shop { return r.Shop })
	default:
		caches[1], err = openRelease(s, o, hits, same, same)
	}
	return caches, err
}

func deploys(s *site) error {
	shops := newTable(s.scaled(1000), newShop)
	var texts []string
	for _, f := range rollouts {
		texts = append(texts, f.name)
	}
	return s.variants(texts, func(i int, name string) error {
		l := newLedger(shops)
		o := newOrigin(s, l.read)
		var hits atomic.Int64
		caches, err := rollouts[i].open(s, o, &hits)
		if err != nil {
			return err
		}
		pick := rollouts[i].pattern(len(shops))
		round := func() (speed.Sample, error) {
			var reads atomic.Int64
			hits.Store(0)
			o.loads.Store(0)
			sample, ops, err := s.measure(load.Plan{Callers: 16, Turns: s.scaled(10_000)}, func(c *load.Caller) error {
				cache := caches[c.Index%len(caches)]
				if c.Rand.IntN(100) == 0 {
					return l.write(c.Ctx, cache, pick(c))
				}
				reads.Add(1)
				return l.get(c.Ctx, cache, pick(c))
			})
			if err != nil {
				return nil, err
			}
			sample[speed.Reads] = float64(reads.Load())
			sample[hitShare] = float64(hits.Load()) / sample[speed.Reads]
			sample[loadsPerOp] = float64(o.loads.Load()) / float64(ops)
			return sample, l.takeStale(contender.Ours, sample)
		}
		s.enter(name, round)
		return cmp.Or(shops.readAll(s.env, caches[0]), shops.readAll(s.env, caches[1]), second(round()))
	})
}
