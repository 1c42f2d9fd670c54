package rows

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

var (
	waited       = speed.Metric{Name: "reads that waited for a load", Unit: speed.Share}
	loadsASecond = speed.Metric{Name: "loads/s", Unit: speed.Rate}
)

func protectionRows() []Row {
	return section("Protections",
		newRow("bloom-reject", "Bloom rejections", "64 callers ask for keys that do not exist, each a new one. The origin answers at once.",
			standalone(rejections)).with(speed.Throughput, speed.P50, speed.P99, speed.Allocs, speed.RedisCPU, loadsPerOp),
		newRow("bloom-size", "Bloom filters of 1 and 10 million keys",
			"The configured false-positive rate is 1%, and 200,000 absent keys are tried; 10,000 present ones must all pass. A build first waits one mark lifetime, 8.3 s, and the origin lists its keys at no cost. Run once.",
			standalone(filters), filterGoal(filterSizes[0]), filterGoal(filterSizes[1]),
		).with(falsePositives, buildTime, scanTime, redisMemory, peakMemory, longestCommand).runOnce(),
		newRow("early", "Early expiration",
			"64 callers read 200 keys whose TTL is 200 ms and whose load sleeps 2 ms. The threshold is the default, the grace period is 20 ms, and rounds are three times as long.",
			standalone(early)).with(speed.Throughput, speed.P50, speed.P99, speed.P999, speed.Allocs, speed.RedisCPU, waited, loadsASecond),
		newRow("failover-check", "The check of the primary",
			"Redis hits by 64 callers. By default each batch checks which primary answered it; with `NoFailoverFence` none does.",
			standalone(checked)),
		newRow("observers", "Observers", "Redis hits by 64 callers. The log goes nowhere.", standalone(observed)),
	)
}

func early(s *site) error {
	values := newTable(200, newShop)
	pick := uniform(len(values))
	modes := []resicache.EarlyMode{resicache.EarlyOff, resicache.EarlySync, resicache.EarlyAsync, resicache.EarlyLogical}
	return s.variants([]string{"off", "sync", "async", "logical"}, func(i int, name string) error {
		o := newOrigin(s, func(key int) (shop, error) {
			time.Sleep(2 * time.Millisecond)
			return values.read(key)
		})
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{Cache: resicache.Options[int, shop]{
			TTL: 200 * time.Millisecond, Early: resicache.Early{Mode: modes[i], Grace: 20 * time.Millisecond},
		}})
		s.enter(name, func() (speed.Sample, error) {
			if err := values.readAll(s.env, cache); err != nil {
				return nil, err
			}
			var waits atomic.Int64
			o.loads.Store(0)
			sample, ops, err := s.measure(load.Plan{Callers: 64, For: 3 * s.Round}, func(c *load.Caller) error {
				key := pick(c)
				got, outcome, err := cache.Fetch(c.Ctx, key)
				if outcome.Role != resicache.NoRole {
					waits.Add(1)
				}
				return cmp.Or(err, values.check(key, got, true))
			})
			if err != nil {
				return nil, err
			}
			sample[waited] = float64(waits.Load()) / float64(ops)
			sample[loadsASecond] = float64(o.loads.Load()) / float64(ops) * sample[speed.Throughput]
			return sample, nil
		})
		return err
	})
}

func checked(s *site) error {
	values := newTable(s.scaled(usualKeys), newShop)
	return s.variants([]string{"with the check", "without it"}, func(i int, name string) error {
		o := newOrigin(s, values.read)
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{Store: resicache.StoreOptions{NoFailoverFence: i == 1}})
		if err != nil {
			return err
		}
		return hits[shop]{callers: 64}.enter(s, name, o, cache, values, uniform(len(values)))
	})
}

func observed(s *site) error {
	values := newTable(s.scaled(usualKeys), newShop)
	logging := func(level slog.Level) []resicache.Observer {
		return []resicache.Observer{resicache.LogObserver(slog.New(slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{Level: level})))}
	}
	observers := [][]resicache.Observer{nil, {idleObserver{}}, logging(slog.LevelInfo), logging(slog.LevelDebug)}
	return s.variants([]string{"no observer", "an empty one", "slog at info level", "slog at debug level"}, func(i int, name string) error {
		o := newOrigin(s, values.read)
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{Store: resicache.StoreOptions{Observers: observers[i]}})
		if err != nil {
			return err
		}
		return hits[shop]{callers: 64}.enter(s, name, o, cache, values, uniform(len(values)))
	})
}

type idleObserver struct{}

func (idleObserver) ChainStart(ctx context.Context, _ resicache.Chain) context.Context     { return ctx }
func (idleObserver) ChainEnd(context.Context, resicache.Chain, []resicache.Outcome, error) {}
func (idleObserver) NodeStart(ctx context.Context, _ resicache.Node) context.Context       { return ctx }
func (idleObserver) NodeEnd(context.Context, resicache.Node, resicache.NodeResult)         {}
func (idleObserver) Notice(resicache.Notice)                                               {}
