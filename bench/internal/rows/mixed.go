package rows

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
)

const instances = 4

var (
	loadsPerOp = speed.Metric{Name: "loads/op", Unit: speed.Mean}
	lastCaller = speed.Metric{Name: "last caller", Unit: speed.Seconds}
	afterLoad  = speed.Metric{Name: "after the first load", Unit: speed.Seconds}
	mostLoads  = speed.Metric{Name: "loads, at most", Unit: speed.Most}
)

// ledger is an origin whose rows change. It tells a stale read exactly: one that
// returns a revision older than a write whose invalidation had returned when it began.
type ledger struct {
	shops table[shop]
	rows  []struct{ committed, invalidated atomic.Int64 }
	stale atomic.Int64
}

func newLedger(shops table[shop]) *ledger {
	return &ledger{shops: shops, rows: make([]struct{ committed, invalidated atomic.Int64 }, len(shops))}
}

func (l *ledger) read(key int) (shop, error) {
	s := l.shops[key]
	s.Revision = l.rows[key].committed.Load()
	return s, nil
}

// write commits, and then invalidates.
func (l *ledger) write(ctx context.Context, cache contender.Cache[shop], key int) error {
	row := &l.rows[key]
	revision := row.committed.Add(1)
	if err := cache.Invalidate(ctx, key); err != nil {
		return err
	}
	for {
		if old := row.invalidated.Load(); old >= revision || row.invalidated.CompareAndSwap(old, revision) {
			return nil
		}
	}
}

// get reads a key, checks its value, and counts it if it is stale.
func (l *ledger) get(ctx context.Context, cache contender.Cache[shop], key int) error {
	row := &l.rows[key]
	floor := row.invalidated.Load()
	got, err := cache.Get(ctx, key)
	switch {
	case err != nil:
		return err
	case got.Revision > row.committed.Load():
		return fmt.Errorf("key %d gave a revision that was never committed", key)
	case got.Revision < floor:
		l.stale.Add(1)
	}
	got.Revision = 0
	return l.shops.check(key, got, true)
}

// takeStale moves the count into a sample. Any stale read of ours is an error.
func (l *ledger) takeStale(name string, sample speed.Sample) error {
	stale := l.stale.Swap(0)
	if sample[speed.StaleReads] = float64(stale); stale > 0 && name == contender.Ours {
		return fmt.Errorf("%d reads were stale", stale)
	}
	return nil
}

// mixed has 64 callers on several instances, each with a local tier, make 19 reads to each write.
func mixed(names []string) func(*site) error {
	return func(s *site) error {
		const callers = 64
		shops := newTable(s.scaled(usualKeys), newShop)
		pick := zipf(len(shops))
		return s.each(names, func(name string) error {
			l := newLedger(shops)
			o := newOrigin(s, l.read)
			o.Keys, o.Callers, o.Contended = len(shops), callers/instances, true
			o.Local = 2 * len(shops)
			caches, err := o.open(s.env, name, instances)
			if err = cmp.Or(err, s.ready()); err != nil {
				return err
			}
			s.enter(name, func() (speed.Sample, error) {
				var writes atomic.Int64
				o.loads.Store(0)
				sample, ops, err := s.measure(load.Plan{Callers: callers}, func(c *load.Caller) error {
					cache, key := caches[c.Index%instances], pick(c)
					if c.Rand.IntN(20) > 0 {
						return l.get(c.Ctx, cache, key)
					}
					writes.Add(1)
					return l.write(c.Ctx, cache, key)
				})
				if err != nil {
					return nil, err
				}
				sample[speed.Reads], sample[loadsPerOp] = float64(ops)-float64(writes.Load()), float64(o.loads.Load())/float64(ops)
				return sample, l.takeStale(name, sample)
			})
			for _, cache := range append(caches, caches[0]) { // the first pass only loads
				err = cmp.Or(err, shops.readAll(s.env, cache))
			}
			return err
		})
	}
}

// stampede releases 64 callers on each instance at one cold key, again and again.
func stampede(s *site) error {
	const callers, loadTime = 64, 5 * time.Millisecond
	shops := newTable(s.scaled(usualKeys), newShop)
	return s.each(everyone, func(name string) error {
		var loaded atomic.Pointer[time.Time]
		o := newOrigin(s, func(key int) (shop, error) {
			time.Sleep(loadTime)
			loaded.CompareAndSwap(nil, new(time.Now()))
			return shops.read(key)
		})
		o.Callers, o.Contended = callers, true
		caches, err := o.open(s.env, name, instances)
		key := 0
		s.enter(name, func() (speed.Sample, error) {
			var last, after []float64
			var loads int64
			for began := time.Now(); last == nil || time.Since(began) < s.Round; key++ {
				loaded.Store(nil)
				report, err := load.Plan{Callers: instances * callers, Turns: instances * callers, Untimed: true}.Run(s.ctx, func(c *load.Caller) error {
					return shops.get(c.Ctx, caches[c.Index%instances], key, true)
				})
				if err != nil {
					return nil, err
				}
				last = append(last, report.Elapsed.Seconds())
				after = append(after, report.Began.Add(report.Elapsed).Sub(*loaded.Load()).Seconds())
				loads = max(loads, o.loads.Swap(0))
			}
			return speed.Sample{lastCaller: speed.Median(last), afterLoad: speed.Median(after), mostLoads: float64(loads)}, nil
		})
		return err
	})
}
