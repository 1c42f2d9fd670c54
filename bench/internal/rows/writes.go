package rows

import (
	"cmp"
	"context"
	"errors"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
)

var duration = speed.Metric{Name: "time", Unit: speed.Seconds}

func writeRows() []Row {
	const method = "Each cached key is invalidated once, and must then be loaded again. Update runs a write that does nothing. No instance has a local tier."
	return section("Writes",
		newRow("write-1", "Invalidate and Update, 1 caller", method, standalone(writes(1, 1000))),
		newRow("write-64", "Invalidate and Update, 64 callers", "As above.", standalone(writes(64, usualKeys))),
		newRow("clear", "Clear of 1 million keys", "Another cache's 1,000 keys must survive."+stallMethod,
			standalone(clearing)).with(duration, keyRate, speed.RedisCPU, speed.AllocBytes, longestCommand, longestPing),
	)
}

func writes(callers, keys int) func(*site) error {
	return func(s *site) error {
		values := newTable(s.scaled(keys), newShop)
		enter := func(name string, o *origin[shop], cache contender.Cache[shop], write func(context.Context, int) error) error {
			refill := func() error { return cmp.Or(values.readAll(s.env, cache), o.expectLoads(len(values))) }
			s.enter(name, func() (speed.Sample, error) {
				sample, _, err := s.measure(load.Plan{Callers: callers, Turns: len(values)}, func(c *load.Caller) error { return write(c.Ctx, c.Turn) })
				return sample, cmp.Or(err, refill())
			})
			return refill()
		}
		err := s.variants([]string{"Update"}, func(_ int, name string) error {
			o := newOrigin(s, values.read)
			cache, err := o.openOurs(s.env, contender.Options[int, shop]{})
			if err != nil {
				return err
			}
			return enter(name, o, cache, func(ctx context.Context, key int) error {
				ran := false
				if err := cache.Cache.Update(ctx, key, func(context.Context) error { ran = true; return nil }); err != nil || ran {
					return err
				}
				return errors.New("the write was not run")
			})
		})
		if err != nil {
			return err
		}
		return s.each(lean, func(name string) error {
			o := newOrigin(s, values.read)
			o.Keys, o.Callers = len(values), callers
			caches, err := o.open(s.env, name, 1)
			if err != nil {
				return err
			}
			return enter(name, o, caches[0], caches[0].Invalidate)
		})
	}
}

func clearing(s *site) error {
	return s.each(justOurs, func(name string) error {
		keys, values := s.scaled(1_000_000), newTable(1000, newNumber)
		o, other := newOrigin(s, values.read), newOrigin(s, values.read)
		cache, err := o.openOurs(s.env, contender.Options[int, number]{})
		if err != nil {
			return err
		}
		bystander, err := other.openOurs(s.env, contender.Options[int, number]{})
		if err != nil {
			return err
		}
		if err := cmp.Or(values.get(s.ctx, cache, 0, true), values.readAll(s.env, bystander)); err != nil {
			return err
		}
		_, fill, err := s.copier(o.Name)
		s.enter(name, func() (speed.Sample, error) {
			if err := cmp.Or(fill(s.ctx, 0, keys), s.expectKeys(keys+len(values), 8)); err != nil {
				return nil, err
			}
			sample, _, err := s.measureStalls(load.Plan{Callers: 1, Turns: 1}, func(c *load.Caller) error { return cache.Cache.Clear(c.Ctx) })
			if err != nil {
				return nil, err
			}
			sample[duration], sample[keyRate] = 1/sample[speed.Throughput], sample[speed.Throughput]*float64(keys)
			return sample, s.expectKeys(len(values), 8)
		})
		return err
	})
}
