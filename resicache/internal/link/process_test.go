package link

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const testTimeout = 500 * time.Millisecond

// resource is a CPU or a network in virtual time. It serves in the order of arrival.
type resource struct {
	mu        sync.Mutex
	busyUntil time.Time
}

func (r *resource) run(work time.Duration) {
	r.mu.Lock()
	wait := max(time.Until(r.busyUntil), 0) + work
	r.busyUntil = time.Now().Add(wait)
	r.mu.Unlock()
	time.Sleep(wait)
}

func (r *resource) waitTurn() { r.run(0) }

// process is a link in a bubble, whose meter and whose reads from Redis wait for one core.
// Replies reach it at 1 Gbit.
type process struct {
	*Link
	redis         *miniredis.Miniredis
	core, network resource
	requests      atomic.Int64
	hung          atomic.Bool // requests to Redis are lost
}

func inProcess(t *testing.T, test func(*testing.T, *process)) {
	synctest.Test(t, func(t *testing.T) {
		mini := miniredis.NewMiniRedis()
		p := &process{redis: mini}
		defer mini.Close()
		dial := func(context.Context, string, string) (net.Conn, error) {
			pipe, err := mini.Dial()
			return &processConn{pipe, p}, err
		}
		rdb := redis.NewClient(&redis.Options{
			Addr: "127.0.0.1:0", Dialer: dial, PoolSize: 256, MaxRetries: -1,
			// go-redis holds a mutex while it asks for these, and virtual time stops for one who waits on that.
			MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		})
		defer rdb.Close()
		rdb.AddHook(pipelineHook{p.overNetwork})

		var err error
		p.Link, err = New(rdb, Config{Namespace: "rc", Timeout: testTimeout, Breaker: func(error) {}, Failover: func(bool) {}})
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			_ = p.Close() // it may give up on a read that waits for the core
			time.Sleep(time.Hour)
		}()
		p.cpu.yield = p.core.waitTurn
		p.running.Go(p.sampleCPU)
		p.running.Go(p.watch)
		if err := p.lookUp("k"); err != nil {
			t.Fatal(err)
		}
		test(t, p)
	})
}

func (p *process) lookUp(key string) error {
	return p.Do(context.Background(), wire.Lookup(key, 0)).Err
}

// overNetwork delays the values that a lookup returns. A connection could not: miniredis holds a mutex while it writes.
func (p *process) overNetwork(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		const perByte = 8 * time.Nanosecond
		err := next(ctx, cmds)
		var values []string
		switch lookup := cmds[0].(type) {
		case *redis.StringSliceCmd:
			values = lookup.Val()
		case *redis.Cmd:
			value, _ := lookup.Text()
			values = []string{value}
		}
		for _, value := range values {
			if value != "" && ctx.Err() == nil {
				p.network.run(time.Duration(len(value)) * perByte)
			}
		}
		return err
	}
}

// keepBusy gives the core one long piece of work.
func (p *process) keepBusy(work time.Duration) {
	go p.core.run(work)
	synctest.Wait()
}

type processConn struct {
	net.Conn
	process *process
}

func (c *processConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.process.core.waitTurn()
	return n, err
}

// Write returns at once, as a socket's does. On a bare pipe, a long pipeline deadlocks.
func (c *processConn) Write(data []byte) (int, error) {
	c.process.requests.Add(1)
	if !c.process.hung.Load() {
		request := bytes.Clone(data)
		go func() { _, _ = c.Conn.Write(request) }() // a failure shows on the read
	}
	return len(data), nil
}
