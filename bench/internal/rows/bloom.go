package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

var (
	falsePositives = speed.Metric{Name: "false positives", Unit: speed.Share}
	buildTime      = speed.Metric{Name: "build", Unit: speed.Seconds}
	scanTime       = speed.Metric{Name: "of it after the wait", Unit: speed.Seconds}
	redisMemory    = speed.Metric{Name: "memory in Redis", Unit: speed.Bytes}

	filterSizes = []string{"1 million keys", "10 million keys"}
)

func filterGoal(size string) speed.Goal {
	return speed.Goal{Text: size + ": false positives within 1.5 times the configured rate", Of: variant(size), Metric: falsePositives, Bound: 0.015}
}

// originBelow has the keys under a limit, and a guard for them that calls scanning when it is built.
func originBelow(s *site, limit int, scanning func()) (*origin[number], *resicache.Bloom[int]) {
	o := newOrigin(s, func(key int) (number, error) {
		if key >= limit {
			return 0, resicache.ErrNotFound
		}
		return number(key), nil
	})
	return o, &resicache.Bloom[int]{ExpectedKeys: limit, Keys: func(context.Context) iter.Seq2[int, error] {
		scanning()
		return func(yield func(int, error) bool) {
			for key := 0; key < limit && yield(key, nil); key++ {
			}
		}
	}}
}

func rejections(s *site) error {
	return s.variants([]string{"Bloom guard", "no guard"}, func(i int, name string) error {
		next := s.scaled(100_000)
		o, guard := originBelow(s, next, func() {})
		options := contender.Options[int, number]{Store: resicache.StoreOptions{MarkTTL: 100 * time.Millisecond}} // a quick build
		if i == 0 {
			options.Cache.Bloom = guard
		}
		cache, err := o.openOurs(s.env, options)
		if err == nil && i == 0 {
			err = cache.Cache.RebuildBloom(s.ctx)
		}
		s.enter(name, func() (speed.Sample, error) {
			before := cache.Cache.Stats().Rejected
			sample, ops, err := s.measure(load.Plan{Callers: 64}, func(c *load.Caller) error {
				if _, err := cache.Get(c.Ctx, next+c.Turn); !errors.Is(err, resicache.ErrNotFound) {
					return cmp.Or(err, errors.New("an absent key gave a value"))
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			next += 64 * ops
			passed := ops - int(cache.Cache.Stats().Rejected-before)
			sample[loadsPerOp] = float64(passed) / float64(ops)
			return sample, o.expectLoads(passed)
		})
		return err
	})
}

func filters(s *site) error {
	return s.variants(filterSizes, func(i int, name string) error {
		keys := s.scaled([]int{1_000_000, 10_000_000}[i])
		var scanBegan, built time.Time
		o, guard := originBelow(s, keys, func() { scanBegan = time.Now() })
		options := contender.Options[int, number]{Cache: resicache.Options[int, number]{Bloom: guard}}
		if s.Scale < 1 {
			options.Store.MarkTTL = 100 * time.Millisecond
		}
		cache, err := o.openOurs(s.env, options)
		s.enter(name, func() (sample speed.Sample, err error) {
			start := load.LiveBytes()
			peak := load.PeakBytes(func() {
				sample, _, err = s.measureStalls(load.Plan{Callers: 1, Turns: 1}, func(c *load.Caller) error {
					defer func() { built = time.Now() }()
					return cache.Cache.RebuildBloom(c.Ctx)
				})
			})
			if err != nil {
				return nil, err
			}
			sample[buildTime], sample[scanTime], sample[peakMemory] = 1/sample[speed.Throughput], built.Sub(scanBegan).Seconds(), peak-start
			if sample[redisMemory], err = s.memoryOf("*" + o.Name + "*"); err != nil {
				return nil, err
			}
			sample[falsePositives], err = probeFilter(s, o, cache, keys)
			return sample, err
		})
		return err
	})
}

// probeFilter returns the share of absent keys that reach the origin. It fails if a present one does not.
func probeFilter(s *site, o *origin[number], cache contender.Batcher[number], keys int) (float64, error) {
	absent, present := make([]int, s.scaled(200_000)), make([]int, s.scaled(10_000))
	for i := range present {
		present[i] = i * (keys / len(present))
	}
	found := 0
	count := func(int, number) { found++ }
	err := cache.GetMany(s.ctx, consecutive(absent, keys, keys+len(absent)), count)
	passed := o.loads.Load()
	if err = cmp.Or(err, cache.GetMany(s.ctx, present, count)); err == nil && found != len(present) {
		err = fmt.Errorf("%d keys were found, of %d that exist", found, len(present))
	}
	return float64(passed) / float64(len(absent)), err
}

// memoryOf sums MEMORY USAGE over the keys that match.
func (s *site) memoryOf(pattern string) (sum float64, err error) {
	names, err := s.admin().Keys(s.ctx, pattern).Result()
	for _, name := range names {
		size, err := s.admin().MemoryUsage(s.ctx, name).Result()
		if err != nil {
			return 0, err
		}
		sum += float64(size)
	}
	return sum, err
}
