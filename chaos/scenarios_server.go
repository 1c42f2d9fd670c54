package chaos

import (
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
)

func serverScenarios() []Scenario {
	all, withoutMarks := []Promise{Fresh, Linearizable, Available}, []Promise{Fresh, HarmlessTasks, Available}
	return []Scenario{
		Scenario{Name: "reshard", Fault: "Slots that are in use move between primaries.", Aims: all, script: underLoad(reshard)}.on(server.Cluster),
		{Name: "kill-redis", Fault: "Redis is killed, stays down for a while, and comes back empty.", Aims: withoutMarks, losesData: true, script: underLoad(killRedis)},
		{Name: "restart-redis", Fault: "Redis restarts empty, again and again, as fast as it can.", Aims: withoutMarks, losesData: true, script: underLoad(restartRedis)},
		{Name: "pause-redis", Fault: "Redis is stopped with SIGSTOP, and later runs what had queued up.", Aims: all, real: true, script: underLoad(pauseRedis)},
		{Name: "flushall", Fault: "FLUSHALL takes values, leases, marks and filters.", Aims: withoutMarks, losesData: true, script: underLoad(func(t *trial) {
			t.often("FLUSHALL", func() error { return t.servers.FlushAll(t.ctx) })
		})},
		{Name: "script-flush", Fault: "SCRIPT FLUSH strikes between and within pipelines.", Aims: all, script: underLoad(func(t *trial) {
			t.often("SCRIPT FLUSH", func() error { return t.servers.FlushScripts(t.ctx) })
		})},
		{Name: "eviction", Fault: "Other data pushes Redis over maxmemory, and it evicts at random.", Aims: withoutMarks, real: true, losesData: true, script: underLoad(evict)},
		{Name: "out-of-memory", Fault: "Redis is full, and refuses whatever needs memory.", Aims: all, real: true, script: underLoad(fillUp)},
	}
}

// often strikes at random moments, some ten times a second.
func (t *trial) often(name string, strike func() error) {
	random := t.random()
	t.repeat(func() {
		t.must(strike())
		t.fault(name)()
		t.sleep(time.Duration(random.IntN(200)) * time.Millisecond)
	})
}

// redisDown kills the standalone server.
func (t *trial) redisDown() (restart func()) {
	node := t.servers.Nodes()[0]
	t.must(node.Kill(t.ctx))
	healed := t.fault("Redis killed")
	return func() {
		t.must(node.Restart(t.ctx))
		healed()
	}
}

// redisFrozen stops the standalone server.
func (t *trial) redisFrozen() (resume func()) {
	node := t.servers.Nodes()[0]
	t.must(node.Pause(t.ctx))
	healed := t.fault("Redis stopped")
	return func() {
		t.must(node.Resume(t.ctx))
		healed()
	}
}

func killRedis(t *trial) {
	restart := t.redisDown()
	t.sleep(t.opts.Duration)
	restart()
}

func restartRedis(t *trial) {
	t.repeat(func() {
		t.redisDown()()
		t.sleep(400 * time.Millisecond)
	})
}

func pauseRedis(t *trial) {
	resume := t.redisFrozen()
	t.sleep(t.opts.Duration)
	resume()
}

func evict(t *trial) {
	used, err := t.servers.Stat(t.ctx, "used_memory")
	t.must(err)
	t.must(t.servers.LimitMemory(t.ctx, used+512<<10, "allkeys-random"))
	admin, ballast, evicted := t.servers.Nodes()[0].Admin(), strings.Repeat("x", 128<<10), int64(0)
	press := func() bool {
		if err := admin.Set(t.ctx, "ballast-"+t.origin.newValue(), ballast, 0).Err(); !redis.IsOOMError(err) {
			t.must(err)
		}
		now, err := t.servers.Stat(t.ctx, "evicted_keys")
		t.must(err)
		if now > evicted {
			t.fault("keys evicted")()
		}
		evicted = now
		return evicted > 0
	}
	t.eventually(press) // if nothing is evicted, the verdict says so
	t.repeat(func() {
		press()
		t.sleep(20 * time.Millisecond)
	})
	t.measure("keys evicted", float64(evicted))
	t.must(t.servers.LimitMemory(t.ctx, 0, "noeviction"))
}

func fillUp(t *trial) {
	t.must(t.servers.LimitMemory(t.ctx, 1, "noeviction"))
	if err := t.servers.Nodes()[0].Admin().Set(t.ctx, "canary", 1, 0).Err(); !redis.IsOOMError(err) {
		t.must(errors.Join(errors.New("the server did not become full"), err))
	}
	defer t.fault("Redis full")()
	t.sleep(t.opts.Duration)
	t.must(t.servers.LimitMemory(t.ctx, 0, "noeviction"))
}

func reshard(t *trial) {
	random := t.random()
	t.repeat(func() {
		var key string
		if !t.eventually(func() bool {
			primaries := t.servers.Primaries()
			key = primaries[random.IntN(len(primaries))].Admin().RandomKey(t.ctx).Val()
			return key != ""
		}) {
			t.must(errors.New("the subject keeps no key in Redis"))
		}
		defer t.fault("a slot moves")()
		t.must(t.servers.Reshard(t.ctx, key, func() { t.sleep(40 * time.Millisecond) }))
	})
}
