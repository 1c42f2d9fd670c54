package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/speed"
)

// site is a Redis deployment that lasts as long as its row.
type site struct {
	*env
	redis *server.Deployment
	dial  func(ctx context.Context, network, addr string) (net.Conn, error)
	sends atomic.Int64 // see countRoundTrips
}

func (e *env) start(topology server.Topology) (*site, error) {
	redis, err := server.Start(e.ctx, server.Options{Topology: topology})
	if err != nil {
		return nil, err
	}
	e.atEnd(redis.Close)
	return &site{env: e, redis: redis}, nil
}

// standalone makes a build function of one that needs a server.
func standalone(build func(*site) error) func(*env) error { return on(server.Standalone, build) }

func on(topology server.Topology, build func(*site) error) func(*env) error {
	return func(e *env) error {
		s, err := e.start(topology)
		if err != nil {
			return err
		}
		return build(s)
	}
}

// origin counts the loads of one cache.
type origin[V any] struct {
	contender.Config[V]
	loads atomic.Int64
}

// newOrigin configures a cache under a new name. All names are as long.
func newOrigin[V any](s *site, read func(key int) (V, error)) *origin[V] {
	s.caches++
	o := new(origin[V])
	o.Config = contender.Config[V]{
		Addrs: s.redis.ClientOptions().Addrs, Dial: s.dial, Name: fmt.Sprintf("c%03d", s.caches),
		Load: func(_ context.Context, key int) (V, error) {
			o.loads.Add(1)
			return read(key)
		},
	}
	return o
}

// expectLoads fails unless there were so many since it was last called.
func (o *origin[V]) expectLoads(want int) error {
	if got := o.loads.Swap(0); got != int64(want) {
		return fmt.Errorf("the origin saw %d loads, and should have seen %d", got, want)
	}
	return nil
}

// open makes instances that last as long as the row.
func (o *origin[V]) open(e *env, name string, instances int) (caches []contender.Cache[V], err error) {
	for range instances {
		cache, err := contender.Open(name, o.Config)
		if err != nil {
			return nil, err
		}
		e.atEnd(cache.Close)
		if audited, ok := cache.(contender.Audited); ok {
			e.audited = append(e.audited, audited.Audit())
		}
		caches = append(caches, cache)
	}
	return caches, nil
}

func (o *origin[V]) openOurs(e *env, options contender.Options[int, V]) (contender.Numbered[V], error) {
	cache, err := contender.OpenOurs(o.Config, options)
	if err == nil {
		e.atEnd(cache.Close)
		e.audited = append(e.audited, cache.Audit())
	}
	return cache, err
}

// usage is what the primaries have done so far.
type usage struct{ cpu, lookups, commands, sends float64 }

func (s *site) usage() (u usage, err error) {
	u.sends = float64(s.sends.Load())
	for _, node := range s.redis.Primaries() {
		info := node.Admin().InfoMap(s.ctx, "cpu", "stats")
		field := func(section, name string) float64 {
			v, bad := strconv.ParseFloat(info.Item(section, name), 64)
			err = errors.Join(err, bad)
			return v
		}
		if info.Err() != nil {
			return u, info.Err()
		}
		u.cpu += field("CPU", "used_cpu_sys") + field("CPU", "used_cpu_user")
		u.lookups += field("Stats", "keyspace_hits") + field("Stats", "keyspace_misses")
		u.commands += field("Stats", "total_commands_processed")
	}
	return u, err
}

// measure runs a plan for one round, and adds what it cost Redis.
func (s *site) measure(plan load.Plan, op func(*load.Caller) error) (sample speed.Sample, ops int, err error) {
	plan.For, plan.Seed = cmp.Or(plan.For, s.Round), s.seed
	before, err := s.usage()
	if err != nil {
		return nil, 0, err
	}
	report, err := plan.Run(s.ctx, op)
	if err != nil {
		return nil, 0, err
	}
	after, err := s.usage()
	sample, n := report.Sample(), float64(report.Ops)
	sample[speed.RedisCPU] = (after.cpu - before.cpu) / n
	sample[speed.Lookups] = (after.lookups - before.lookups) / n
	sample[speed.Commands] = (after.commands - before.commands) / n
	sample[roundTrips] = (after.sends - before.sends) / n
	return sample, report.Ops, err
}

// forKeys runs op once for each of the first keys, from 64 callers.
func (e *env) forKeys(keys int, op func(ctx context.Context, key int) error) error {
	_, err := load.Plan{Callers: 64, Turns: keys, Untimed: true}.Run(e.ctx, func(c *load.Caller) error { return op(c.Ctx, c.Turn) })
	return err
}
