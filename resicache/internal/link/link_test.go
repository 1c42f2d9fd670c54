package link_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// open returns a link that runs no probe in the background, so that its breaker moves only by a test's calls.
func open(t *testing.T, d *server.Deployment, timeout time.Duration) (*link.Link, *proxy.Proxy) {
	p := proxy.New(proxy.Options{})
	t.Cleanup(func() { _ = p.Close() })
	l, err := link.New(d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer = p.Dial }),
		link.Config{Namespace: "rc", Timeout: timeout, Breaker: func(error) {}, Failover: func(bool) {}})
	must(t, err)
	t.Cleanup(func() {
		p.Heal()
		must(t, l.Close())
	})
	return l, p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryCallerGetsItsOwnReplies(t *testing.T) {
	expect.Long(t)
	for name, options := range map[string]server.Options{"standalone": {Launcher: server.Default()}, "cluster": {Topology: server.Cluster}} {
		t.Run(name, func(t *testing.T) {
			d := server.ForTest(t, options)
			const keys = 3000 // several batches and windows
			pipe := d.TestClient(t).Pipeline()
			for i := range keys {
				pipe.Set(t.Context(), fmt.Sprint(i), i, 0)
			}
			_, err := pipe.Exec(t.Context())
			must(t, err)
			l, _ := open(t, d, time.Minute)
			l.Start()

			var callers sync.WaitGroup
			var right atomic.Int64
			want := 0
			for caller, n := range []int{0, 1, 1, 1, 2, 3, 511, 513, 1025, keys} {
				want += n
				callers.Go(func() {
					next := 0
					key := func(i int) string { return fmt.Sprint((caller*7 + i) % keys) }
					l.Each(t.Context(), n,
						func(i int) wire.Call { return wire.Call{Key: key(i), Weight: caller << 10} },
						func(i int, reply link.Reply) {
							if i == next && reply.Err == nil && reply.Text == key(i) {
								right.Add(1)
							}
							next++
						})
				})
			}
			callers.Wait()
			if int(right.Load()) != want {
				t.Fatalf("%d of %d replies were right and in order", right.Load(), want)
			}
		})
	}
}

func TestBreakerOpensAtThreeFailuresInARow(t *testing.T) {
	l, p := open(t, server.ForTest(t, server.Options{Launcher: server.Default()}), time.Minute)
	for _, run := range []struct{ failures, open int }{{2, 0}, {2, 0}, {3, 1}} {
		must(t, l.Do(t.Context(), wire.Call{Key: "k"}).Err)
		fault, err := p.Add(proxy.Rule{Fault: proxy.Loading, Key: "k"})
		must(t, err)
		for range run.failures {
			if err := l.Do(t.Context(), wire.Call{Key: "k"}).Err; !errors.Is(err, link.ErrUnavailable) {
				t.Fatalf("got %v", err)
			}
		}
		fault.Remove()
		if got := l.State().OpenBreakers; got != run.open {
			t.Fatalf("%d breakers are open after %d failures", got, run.failures)
		}
	}
	if reply := l.Do(t.Context(), wire.Call{Key: "k"}); reply.Sent || !strings.Contains(fmt.Sprint(reply.Err), "breaker") {
		t.Fatalf("got %+v", reply)
	}
}

func TestOurTimeoutIsNotMistakenForTheCallers(t *testing.T) {
	l, p := open(t, server.ForTest(t, server.Options{Launcher: server.Default()}), 500*time.Millisecond)
	_, err := p.Add(proxy.Rule{Fault: proxy.BlackholeRequests})
	must(t, err)
	reply := l.Do(context.Background(), wire.Call{Key: "k"})
	if !errors.Is(reply.Err, link.ErrUnavailable) || errors.Is(reply.Err, context.DeadlineExceeded) || !reply.Sent {
		t.Fatalf("got %+v", reply)
	}
}

func TestLookupsOfOneKeyInABatchAreOneRead(t *testing.T) {
	d := server.ForTest(t, server.Options{Launcher: server.Default()})
	must(t, d.TestClient(t).MSet(t.Context(), "0", "zero", "1", "one").Err())
	var read atomic.Int64
	rdb := d.TestClient(t)
	rdb.AddHook(keyCounter{&read})
	l, err := link.New(rdb, link.Config{Namespace: "rc", Timeout: time.Minute, Breaker: func(error) {}, Failover: func(bool) {}})
	must(t, err)
	l.Each(t.Context(), 100,
		func(i int) wire.Call { return wire.Call{Key: fmt.Sprint(i % 3)} },
		func(i int, reply link.Reply) {
			if want := []string{"zero", "one", ""}[i%3]; reply.Err != nil || reply.Text != want {
				t.Errorf("lookup %d got %+v, want %q", i, reply, want)
			}
		})
	must(t, l.Close())
	if read.Load() != 3 {
		t.Fatalf("read %d keys for 3 distinct ones", read.Load())
	}
}

type keyCounter struct{ read *atomic.Int64 }

func (keyCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (keyCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (c keyCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if cmd.Name() == "get" || cmd.Name() == "mget" {
				c.read.Add(int64(len(cmd.Args()) - 1))
			}
		}
		return next(ctx, cmds)
	}
}
