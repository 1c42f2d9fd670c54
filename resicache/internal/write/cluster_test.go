package write

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// A primary that was cut off still claims its slots, and redirects nobody. Only a new map shows that it was replaced.
func TestEachTryOfAClearGoesByTheClustersPresentMap(t *testing.T) {
	const oldAddr, newAddr = "127.0.0.1:1", "127.0.0.1:2" // nothing dials them
	for _, isRetry := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Second) }) // for what go-redis does in the background
			servers := map[string]*memredis.Server{oldAddr: memredis.New(t), newAddr: memredis.New(t)}
			for _, server := range servers {
				server.SetReply("CLUSTER", func() string { return "id 127.0.0.1:0@0 myself,master - 0 0 0 connected 0-16383\n" })
				expect.Same(t, "storing a value", server.Set(key.ID, "old"), nil)
			}
			var primary atomic.Value
			primary.Store(oldAddr)
			l := newLink(t, redis.NewClusterClient(&redis.ClusterOptions{
				ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
					return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: primary.Load().(string)}}}}, nil
				},
				NewClient: func(o *redis.Options) *redis.Client { return servers[o.Addr].NewClient(o) },
			}))
			l.Start()
			synctest.Wait()
			w := New(Config{Link: l, Pool: work.NewPool(nil), Postponed: func(string, bool, error) {}})
			if isRetry {
				servers[oldAddr].SetFault(refuseScans)
				expect.Same(t, "the first try fails", w.Clear(t.Context(), cache) != nil, true)
			}

			primary.Store(newAddr)
			expect.Same(t, "a write", w.Invalidate(t.Context(), []wire.Key{key}), nil)
			expect.Same(t, "it went by the old map", servers[newAddr].Exists(key.ID), true)
			if isRetry {
				w.RetryAll(t.Context())
			} else {
				expect.Same(t, "the Clear", w.Clear(t.Context(), cache), nil)
			}
			expect.Same(t, "the new primary has the old value", servers[newAddr].Exists(key.ID), false)
		})
	}
}

func refuseScans(_ context.Context, cmd redis.Cmder) error {
	if cmd.Name() == "scan" {
		return refused
	}
	return nil
}
