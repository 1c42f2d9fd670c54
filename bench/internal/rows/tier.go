package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/speed"
)

var (
	commandRate = speed.Metric{Name: "Redis commands/s", Unit: speed.Rate}
	localBefore = speed.Metric{Name: "served locally just before", Unit: speed.Total}
)

func tierRows() []Row {
	columns := []speed.Metric{speed.P50, speed.P99, speed.Throughput, speed.RedisCPU, speed.Commands}
	return section("The local tier and other instances",
		newRow("after-invalidate", "Reads right after another instance's invalidation",
			"512 callers each own a key. Each reads it on one instance until the outcome says that the local tier served it, commits, invalidates it on another instance, and reads it again on the first as soon as that returns. For half of the keys our writer has no tier. The peers, which show that the count can see a stale read, run a hundredth as many. Run once.",
			standalone(afterInvalidate), speed.Goal{Text: "0 stale reads", Metric: speed.StaleReads}).with(speed.Reads, localBefore, speed.StaleReads).runOnce(),
		newRow(speed.FleetOneWriter, "Invalidation among many stores, 1 writer",
			"Every store has a tier, and must acknowledge each invalidation. All share one process. Commands include those that scripts run.",
			fleets(invalidating(1))).with(columns...),
		newRow(speed.FleetManyWriters, "Invalidation among many stores, 64 writers", "The writers are all on one store, whose announcements share batches. Those of different stores do not.", fleets(invalidating(64))).with(columns...),
		newRow(speed.FleetIdle, "Heartbeats of idle stores", "A round is half a second. The CPU includes the server's own idling.", fleets(idling)).with(speed.RedisLoad, commandRate),
	)
}

func afterInvalidate(s *site) error {
	shops := newTable(s.scaled(512), newShop)
	return s.each([]string{contender.Ours, contender.Aside, contender.GoCache}, func(name string) error {
		l, reads := newLedger(shops), s.scaled(10_000)
		o := newOrigin(s, l.read)
		o.Local, o.Callers = 10_000, 64
		caches, err := o.open(s.env, name, 2)
		if err != nil {
			return err
		}
		reader, writers := caches[0], caches[1:]
		var served atomic.Int64
		warm := func(ctx context.Context, key int) error {
			return cmp.Or(second(reader.Get(ctx, key)), second(reader.Get(ctx, key)))
		}
		if ours, ok := reader.(contender.Numbered[shop]); ok {
			o.Local, reads = 0, s.scaled(1_000_000)
			tierless, err := o.openOurs(s.env, contender.Options[int, shop]{})
			if err != nil {
				return err
			}
			writers = append(writers, tierless)
			warm = func(ctx context.Context, key int) error { return readUntilLocal(ctx, ours, key, &served) }
		}
		s.enter(name, func() (speed.Sample, error) {
			sample, ops, err := s.measure(load.Plan{Callers: len(shops), Turns: reads, Untimed: true}, func(c *load.Caller) error {
				return cmp.Or(warm(c.Ctx, c.Index), l.write(c.Ctx, writers[c.Index%len(writers)], c.Index), l.get(c.Ctx, reader, c.Index))
			})
			if err != nil {
				return nil, err
			}
			if sample[speed.Reads] = float64(ops); name == contender.Ours {
				sample[localBefore] = float64(served.Load())
			}
			return sample, l.takeStale(name, sample)
		})
		return nil
	})
}

func second[T any](_ T, err error) error { return err }

func readUntilLocal(ctx context.Context, cache contender.Numbered[shop], key int, served *atomic.Int64) error {
	for began := time.Now(); time.Since(began) < 20*time.Second; {
		_, outcome, err := cache.Fetch(ctx, key)
		if err != nil {
			return err
		}
		if outcome.Local {
			served.Add(1)
			return nil
		}
	}
	return errors.New("the local tier did not serve a key that nobody was writing")
}

// fleets gives each count of stores a server of its own.
func fleets(round func(*site, []contender.Cache[shop]) (speed.Sample, error)) func(*env) error {
	return func(e *env) error {
		var texts []string
		for _, stores := range speed.FleetSizes {
			texts = append(texts, fmt.Sprint(stores, " stores"))
		}
		return e.variants(texts, func(i int, name string) error {
			s, err := e.start(server.Standalone)
			if err != nil {
				return err
			}
			o := newOrigin(s, newTable(1, newShop).read)
			o.Local = 1000
			caches, err := o.open(e, contender.Ours, speed.FleetSizes[i])
			e.enter(name, func() (speed.Sample, error) {
				if err := e.ready(); err != nil {
					return nil, err
				}
				return round(s, caches)
			})
			return err
		})
	}
}

func invalidating(writers int) func(*site, []contender.Cache[shop]) (speed.Sample, error) {
	return func(s *site, caches []contender.Cache[shop]) (speed.Sample, error) {
		sample, _, err := s.measure(load.Plan{Callers: writers}, func(c *load.Caller) error {
			return caches[0].Invalidate(c.Ctx, c.Turn)
		})
		return sample, err
	}
}

func idling(s *site, _ []contender.Cache[shop]) (speed.Sample, error) {
	sample, _, err := s.measure(load.Plan{Callers: 1, Turns: 1}, func(*load.Caller) error {
		time.Sleep(500 * time.Millisecond)
		return nil
	})
	rate := sample[speed.Throughput]
	return speed.Sample{speed.RedisLoad: sample[speed.RedisCPU] * rate, commandRate: sample[speed.Commands] * rate}, err
}
