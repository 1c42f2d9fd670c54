package server_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
)

func TestSwitchover(t *testing.T) {
	t.Parallel()
	for _, opts := range []server.Options{
		{Topology: server.Standalone, ReplicaCount: 1},
		{Topology: server.Sentinel, ReplicaCount: 2, Sentinels: 3},
		{Topology: server.Cluster, Replicas: true},
	} {
		t.Run(string(opts.Topology), func(t *testing.T) {
			t.Parallel()
			ctx, d := t.Context(), server.ForTest(t, opts)
			old, err := d.Primary(ctx, "k")
			must(t, err)
			successor, err := d.Switchover(ctx, old)
			must(t, err)
			must(t, d.AwaitAgreement(ctx))
			must(t, successor.Admin().Set(ctx, "k", "v", 0).Err())
			if now, err := d.Primary(ctx, "k"); now != successor || now == old {
				t.Errorf("the primary is %v, %v", now, err)
			}
		})
	}
}

func TestDetectedFailover(t *testing.T) {
	t.Parallel()
	for _, opts := range []server.Options{{Topology: server.Sentinel, Sentinels: 3}, {Topology: server.Cluster, Replicas: true}} {
		t.Run(string(opts.Topology), func(t *testing.T) {
			t.Parallel()
			ctx, d := t.Context(), server.ForTest(t, opts)
			old, err := d.Primary(ctx, "k")
			must(t, err)
			must(t, old.Admin().Set(ctx, "k", "v", 0).Err())
			must(t, d.Sync(ctx, old))
			successor, err := d.DetectedFailover(ctx, old, 1500*time.Millisecond)
			must(t, err)
			if got, err := successor.Admin().GetDel(ctx, "k").Result(); got != "v" {
				t.Errorf("GETDEL = %q, %v", got, err)
			}
		})
	}
}

func TestOtherShardsServeWhileOneIsDead(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), server.ForTest(t, server.Options{Topology: server.Cluster})
	dead, err := d.Primary(ctx, "a")
	must(t, err)
	alive, err := d.Primary(ctx, "b")
	must(t, err)
	must(t, d.KillShard(ctx, dead, 1500*time.Millisecond))
	must(t, alive.Admin().Set(ctx, "b", "v", 0).Err())
	must(t, d.RestartShard(ctx, dead))
	must(t, dead.Admin().Set(ctx, "a", "v", 0).Err())
}

func TestOneShardGivesAPlainClient(t *testing.T) {
	t.Parallel()
	client := server.ForTest(t, server.Options{Topology: server.Cluster, Shards: 1}).TestClient(t).(*redis.Client)
	if err := client.MGet(t.Context(), "a", "b").Err(); !redis.HasErrorPrefix(err, "CROSSSLOT") {
		t.Errorf("MGET across slots: %v", err)
	}
}

func TestRestrictedUserOverTLS(t *testing.T) {
	t.Parallel()
	for _, topology := range []server.Topology{server.Standalone, server.Sentinel, server.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			ctx, d := t.Context(), server.ForTest(t, server.Options{Topology: topology, TLS: true, ACL: "+@all -@dangerous"})
			client := d.TestClient(t)
			must(t, client.Set(ctx, "k", "v", 0).Err())
			if err := client.Info(ctx).Err(); !redis.IsPermissionError(err) {
				t.Errorf("INFO: %v", err)
			}
			if d.TestClient(t, func(o *redis.UniversalOptions) { o.TLSConfig = nil }).Ping(ctx).Err() == nil {
				t.Error("a client without TLS was served")
			}
		})
	}
}
