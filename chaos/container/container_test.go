package container_test

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/container"
	"github.com/resicache/resicache-go/chaos/server"
)

// testcontainers keeps its connections to Docker and to its reaper for the life of the process.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("github.com/testcontainers/testcontainers-go.(*Reaper).connect.func1"))
}

func TestRestartFromSnapshotInAContainer(t *testing.T) {
	if os.Getenv("RESICACHE_REDIS_IMAGE") == "" {
		t.Skip("SKIPPED, NOT CHECKED: set RESICACHE_REDIS_IMAGE to run this test in Docker")
	}
	ctx, node := t.Context(), server.ForTest(t, server.Options{Launcher: container.Launcher{}}).Nodes()[0]
	for _, err := range []error{
		node.Admin().Set(ctx, "k", "old", 0).Err(), node.Snapshot(ctx), node.Admin().Set(ctx, "k", "new", 0).Err(),
		node.Pause(ctx), node.Resume(ctx), node.RestartFromSnapshot(ctx),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, err := node.Admin().Get(ctx, "k").Result(); got != "old" {
		t.Errorf("GET = %q, %v; want the snapshot's value", got, err)
	}
}
