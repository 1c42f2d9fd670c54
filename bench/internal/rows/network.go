package rows

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/resicache/resicache-go/bench/internal/delay"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/speed"
)

var otherRate = speed.Metric{Name: "slow reads/s", Unit: speed.Rate}

func networkRows() []Row {
	far := []speed.Metric{speed.Throughput, speed.P50, speed.P99, speed.RedisCPU}
	beside := []speed.Metric{speed.P50, speed.P99, speed.Throughput, otherRate}
	return section("Cluster, latency and slow neighbours",
		newRow("cluster-hit", "Cluster, Redis hit", "64 callers and three primaries, which share the cores. Redis CPU is their sum.",
			on(server.Cluster, hits[shop]{value: newShop, callers: 64}.build)),
		newRow("cluster-miss", "Cluster, miss, load and fill", "As above.", on(server.Cluster, misses(64, lean))),
		newRow("far-hit-8", "1 ms of latency, Redis hit, 8 callers",
			"A proxy in the client's process holds each reply for 1 ms, with any number in flight. One round trip is the floor.",
			standalone(distant(hits[shop]{value: newShop, callers: 8, keys: 2000}.build))).with(far...),
		newRow("far-hit-256", "1 ms of latency, Redis hit, 256 callers", "",
			standalone(distant(hits[shop]{value: newShop, callers: 256, keys: 2000}.build))).with(far...),
		newRow("far-miss", "1 ms of latency, miss, load and fill, 64 callers", "", standalone(distant(misses(64, lean)))).with(far...),
		newRow("huge-neighbour", "Small reads beside a huge value",
			"16 callers read values of 200 bytes. Beside them, one more keeps reading a value of 4 MiB, from the same cache and client. The figures are those of the small reads.",
			standalone(hugeNeighbour)).with(beside...),
		newRow("slow-shard", "Small reads beside a slow shard",
			"16 callers read from two primaries of a Cluster. Beside them, 16 more read from the third, whose replies take 20 ms. The figures are those of the first 16.",
			on(server.Cluster, slowShard)).with(beside...),
	)
}

// delayFirst puts a delay line before the first primary, for the clients made from now on.
func (s *site) delayFirst() (*delay.Line, error) {
	first := s.redis.Primaries()[0].Addr()
	line, err := delay.Listen(first, 0)
	if err != nil {
		return nil, err
	}
	s.atEnd(line.Close)
	s.dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == first {
			addr = line.Addr()
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return line, nil
}

func distant(build func(*site) error) func(*site) error {
	return func(s *site) error {
		line, err := s.delayFirst()
		if err != nil {
			return err
		}
		defer line.Set(time.Millisecond)
		return build(s)
	}
}

// neighbours enters each contender twice: reading quick keys alone, and while others read slow ones.
func neighbours(s *site, values table[article], slowCallers int, split func(cache string) (quick, slow []int, err error)) error {
	return s.each(lean, func(name string) error {
		o := newOrigin(s, values.read)
		o.Keys, o.Callers = len(values), 16+slowCallers
		caches, err := o.open(s.env, name, 1)
		if err != nil {
			return err
		}
		if err := cmp.Or(values.readAll(s.env, caches[0]), o.expectLoads(len(values))); err != nil {
			return err
		}
		quick, slow, err := split(o.Name)
		reading := func(keys []int) func(*load.Caller) error {
			return func(c *load.Caller) error { return values.get(c.Ctx, caches[0], keys[c.Rand.IntN(len(keys))], true) }
		}
		alone := func() (speed.Sample, error) {
			sample, _, err := s.measure(load.Plan{Callers: 16}, reading(quick))
			return sample, cmp.Or(err, o.expectLoads(0))
		}
		s.enter(name+": alone", alone)
		s.enter(name+": beside", func() (speed.Sample, error) {
			var report *load.Report
			done := make(chan error)
			go func() {
				var err error
				report, err = load.Plan{Callers: slowCallers, For: s.Round, Untimed: true}.Run(s.ctx, reading(slow))
				done <- err
			}()
			sample, err := alone()
			if err = cmp.Or(err, <-done); err != nil {
				return nil, err
			}
			sample[otherRate] = report.Sample()[speed.Throughput]
			return sample, nil
		})
		return err
	})
}

func hugeNeighbour(s *site) error {
	values := newTable(s.scaled(1000), articles(200))
	values[0] = articles(4 << 20)(0)
	return neighbours(s, values, 1, func(string) (quick, slow []int, err error) {
		return consecutive(make([]int, len(values)-1), 1, len(values)), []int{0}, nil
	})
}

func slowShard(s *site) error {
	line, err := s.delayFirst()
	if err != nil {
		return err
	}
	defer line.Set(20 * time.Millisecond)
	values := newTable(s.scaled(1000), articles(200))
	return neighbours(s, values, 16, func(cache string) (quick, slow []int, err error) {
		onFirst, err := s.entriesOf(cache)
		for key := range values {
			if onFirst[key] != "" {
				slow = append(slow, key)
			} else {
				quick = append(quick, key)
			}
		}
		return quick, slow, err
	})
}
