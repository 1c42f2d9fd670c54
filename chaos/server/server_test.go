package server_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantValue reads through a new client, which knows the present topology. "" stands for no key.
func wantValue(t *testing.T, d *server.Deployment, want string) {
	t.Helper()
	got, err := d.TestClient(t).Get(t.Context(), "k").Result()
	if got != want || err != nil && !errors.Is(err, redis.Nil) {
		t.Fatalf("GET = %q, %v; want %q", got, err, want)
	}
}

func TestFailoverLosesWhatFollowedTheCut(t *testing.T) {
	t.Parallel()
	for _, topology := range []server.Topology{server.Sentinel, server.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			ctx, d := t.Context(), server.ForTest(t, server.Options{Topology: topology, Replicas: true})
			for _, kept := range []string{"first", "second"} {
				rdb := d.TestClient(t)
				must(t, rdb.Set(ctx, "k", kept, 0).Err())
				primary, err := d.Primary(ctx, "k")
				must(t, err)
				must(t, d.CutReplication(ctx, primary))
				must(t, rdb.Del(ctx, "k").Err())
				must(t, rdb.Close())
				_, err = d.Failover(ctx, primary)
				must(t, err)
				must(t, d.Rejoin(ctx, primary))
				fresh := d.Client()
				if got, err := fresh.Get(ctx, "k").Result(); got != kept {
					t.Errorf("GET = %q, %v; want the deleted %q back", got, err, kept)
				}
				must(t, fresh.Close())
			}
		})
	}
}

func TestReshardMovesTheKey(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), server.ForTest(t, server.Options{Topology: server.Cluster})
	must(t, d.TestClient(t).Set(ctx, "k", "v", 0).Err())
	before, err := d.Primary(ctx, "k")
	must(t, err)
	must(t, d.Reshard(ctx, "k", func() { wantValue(t, d, "v") }))
	after, err := d.Primary(ctx, "k")
	must(t, err)
	if after == before || after.Admin().Get(ctx, "k").Val() != "v" {
		t.Fatal("the key did not move")
	}
}

func TestStandaloneFaults(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), server.ForTest(t, server.Options{})
	node := d.Nodes()[0]
	must(t, node.Admin().Set(ctx, "k", "old", 0).Err())
	must(t, node.Snapshot(ctx))
	must(t, node.Admin().Set(ctx, "k", "new", 0).Err())
	must(t, node.RestartFromSnapshot(ctx))
	wantValue(t, d, "old")

	must(t, node.Pause(ctx))
	hasty := d.TestClient(t, func(o *redis.UniversalOptions) { o.ReadTimeout, o.MaxRetries = 100*time.Millisecond, -1 })
	if hasty.Ping(ctx).Err() == nil {
		t.Error("a paused server answered")
	}
	must(t, node.Resume(ctx))

	must(t, d.LimitMemory(ctx, 1, "noeviction"))
	if err := node.Admin().Set(ctx, "k", "v", 0).Err(); !redis.IsOOMError(err) {
		t.Errorf("SET on a full server: %v", err)
	}
	must(t, node.Restart(ctx))
	wantValue(t, d, "")
}

func TestMiniredis(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), server.ForTest(t, server.Options{Launcher: server.Miniredis{}})
	node := d.Nodes()[0]
	must(t, node.Admin().Set(ctx, "k", "v", time.Millisecond).Err())
	time.Sleep(5 * time.Millisecond)
	wantValue(t, d, "")
	must(t, node.Admin().Set(ctx, "k", "v", 0).Err())
	must(t, node.Restart(ctx))
	wantValue(t, d, "")
	if err := node.Pause(ctx); !errors.Is(err, server.ErrUnsupported) {
		t.Errorf("Pause: %v", err)
	}
	if _, err := server.Start(ctx, server.Options{Launcher: server.Miniredis{}, Topology: server.Cluster}); !errors.Is(err, server.ErrUnsupported) {
		t.Errorf("Cluster: %v", err)
	}
}
