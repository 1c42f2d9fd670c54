package rows

import (
	"cmp"
	"fmt"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
)

const usualKeys = 10_000

// hits reads keys that are cached.
type hits[V value[V]] struct {
	value   func(int) V
	callers int
	keys    int     // default usualKeys
	pattern pattern // default uniform
	local   bool
	textKey func(int) string
	names   []string // default everyone, or with local all who have a tier
}

func (h hits[V]) build(s *site) error {
	values := newTable(s.scaled(cmp.Or(h.keys, usualKeys)), h.value)
	if h.pattern == nil {
		h.pattern = uniform
	}
	if h.names == nil {
		if h.names = everyone; h.local {
			h.names = libraries
		}
	}
	pick := h.pattern(len(values))
	return s.each(h.names, func(name string) error {
		o := newOrigin(s, values.read)
		o.Keys, o.Callers, o.TextKey = len(values), h.callers, h.textKey
		if h.local {
			o.Local = 2 * len(values)
		}
		caches, err := o.open(s.env, name, 1)
		if err != nil {
			return err
		}
		return h.enter(s, name, o, caches[0], values, pick)
	})
}

func (h hits[V]) enter(s *site, name string, o *origin[V], cache contender.Cache[V], values table[V], pick func(*load.Caller) int) error {
	if err := cmp.Or(values.readAll(s.env, cache), o.expectLoads(len(values))); err != nil {
		return err
	}
	h.enterWarm(s, name, o, cache, values, pick)
	return nil
}

// enterWarm is enter for a cache that has every key.
func (h hits[V]) enterWarm(s *site, name string, o *origin[V], cache contender.Cache[V], values table[V], pick func(*load.Caller) int) {
	s.enter(name, func() (speed.Sample, error) {
		if h.local { // a copy comes from a Redis hit
			if err := cmp.Or(s.ready(), values.readAll(s.env, cache)); err != nil {
				return nil, err
			}
		}
		sample, ops, err := s.measure(load.Plan{Callers: h.callers, Sparse: h.local}, func(c *load.Caller) error {
			return values.get(c.Ctx, cache, pick(c), c.Thorough)
		})
		// Heartbeats look up a few keys too.
		if lookups := sample[speed.Lookups] * float64(ops); h.local && lookups > 100+float64(ops)/1000 {
			return nil, fmt.Errorf("%.0f of %d reads were not local", lookups, ops)
		}
		return sample, cmp.Or(err, o.expectLoads(0))
	})
}

// misses reads keys that nobody has read, from an origin that answers at once.
func misses(callers int, names []string) func(*site) error {
	return func(s *site) error {
		values := newTable(s.scaled(usualKeys), newShop)
		return s.each(names, func(name string) error {
			o := newOrigin(s, values.read)
			o.Callers = callers
			caches, err := o.open(s.env, name, 1)
			s.enter(name, func() (speed.Sample, error) {
				if err := s.redis.FlushAll(s.ctx); err != nil {
					return nil, err
				}
				sample, ops, err := s.measure(load.Plan{Callers: callers}, func(c *load.Caller) error {
					return values.get(c.Ctx, caches[0], c.Turn, true)
				})
				return sample, cmp.Or(err, o.expectLoads(ops), s.expectKeys(ops, callers+8)) // rueidisaside may store a name for each caller
			})
			return err
		})
	}
}

// expectKeys fails unless Redis has so many, and at most spare more: a contender may keep some of its own.
func (s *site) expectKeys(want, spare int) error {
	got := 0
	for _, node := range s.redis.Primaries() {
		n, err := node.Admin().DBSize(s.ctx).Result()
		if err != nil {
			return err
		}
		got += int(n)
	}
	if got < want || got > want+spare {
		return fmt.Errorf("the server has %d keys, and should have %d", got, want)
	}
	return nil
}

// warmBatches has one caller read runs of cached keys.
func warmBatches(size int) func(*site) error {
	return func(s *site) error {
		values := newTable(s.scaled(usualKeys), newShop)
		return s.each([]string{contender.Ours, contender.Bare}, func(name string) error {
			o := newOrigin(s, values.read)
			o.Keys = len(values)
			caches, err := o.open(s.env, name, 1)
			if err != nil {
				return err
			}
			enterBatches(s, name, o, caches[0].(contender.Batcher[shop]), values, size)
			return cmp.Or(values.readAll(s.env, caches[0]), o.expectLoads(len(values)))
		})
	}
}

func enterBatches(s *site, name string, o *origin[shop], cache contender.Batcher[shop], values table[shop], size int) {
	keys := make([]int, size)
	s.enter(name, func() (speed.Sample, error) {
		sample, _, err := s.measure(load.Plan{Callers: 1}, func(c *load.Caller) error {
			return values.getMany(c.Ctx, cache, consecutive(keys, c.Rand.IntN(len(values)), len(values)))
		})
		return sample, cmp.Or(err, o.expectLoads(0))
	})
}
