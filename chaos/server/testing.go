package server

import (
	"os"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Require skips the test when redis-server is not installed, or fails it if RESICACHE_REQUIRE_REDIS=1.
func Require(tb testing.TB) {
	tb.Helper()
	if _, err := (Processes{}).Path(); err != nil {
		if os.Getenv("RESICACHE_REQUIRE_REDIS") == "1" {
			tb.Fatalf("RESICACHE_REQUIRE_REDIS=1: %v", err)
		}
		tb.Skipf("SKIPPED, NOT CHECKED: this test needs a real server: %v", err)
	}
}

// ForTest starts a deployment that ends with the test. Without a Launcher it first calls Require.
func ForTest(tb testing.TB, opts Options) *Deployment {
	tb.Helper()
	if opts.Launcher == nil {
		Require(tb)
	}
	d, err := Start(tb.Context(), opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := d.Close(); err != nil {
			tb.Error(err)
		}
	})
	return d
}

// TestClient is Client for a client that ends with the test.
func (d *Deployment) TestClient(tb testing.TB, alter ...func(*redis.UniversalOptions)) redis.UniversalClient {
	client := d.Client(alter...)
	tb.Cleanup(func() { _ = client.Close() }) // the test may have closed it
	return client
}
