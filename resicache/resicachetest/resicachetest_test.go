package resicachetest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/resicachetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoHostNameIsLookedUp(t *testing.T) {
	resolver := net.DefaultResolver
	defer func() { net.DefaultResolver = resolver }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("a name server was asked")
		return nil, net.ErrClosed
	}}
	must(t, resicachetest.NewServer(t).Client().Ping(t.Context()).Err())
}

func TestEntriesExpireByTheRealClock(t *testing.T) {
	store, stop, err := openStore("memory")
	must(t, err)
	defer func() { must(t, stop()) }()
	const ttl = 50 * time.Millisecond
	cache, err := resicache.New(store, resicache.Options[int, int]{Name: "brief", TTL: ttl})
	must(t, err)

	must(t, cache.Set(t.Context(), 1, 1))
	time.Sleep(2 * ttl)
	if _, _, err := cache.Peek(t.Context(), 1); !errors.Is(err, resicache.ErrMiss) {
		t.Errorf("after its TTL the entry gave %v", err)
	}
}

func TestAnEntryLivesExactlyItsTTLInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := resicachetest.NewStore(t, resicache.StoreOptions{})
		cache, err := resicache.New(store, resicache.Options[int, int]{Name: "exact", TTL: time.Second, Disable: resicache.Jitter})
		must(t, err)
		must(t, cache.Set(t.Context(), 1, 1))

		synctest.Sleep(time.Second - time.Millisecond)
		_, _, err = cache.Peek(t.Context(), 1)
		must(t, err)
		synctest.Sleep(time.Millisecond)
		if _, _, err := cache.Peek(t.Context(), 1); !errors.Is(err, resicache.ErrMiss) {
			t.Errorf("at its TTL the entry gave %v", err)
		}
	})
}

func TestAWriteReachesTheLocalTierOfAnotherStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, db := resicachetest.NewServer(t), newDatabase()
		here := newShops(t, server.NewStore(t, resicache.StoreOptions{}), db)
		there := newShops(t, server.NewStore(t, resicache.StoreOptions{}), db)
		synctest.Sleep(2 * time.Second)

		here.wantName(1, "Corner Cafe")
		if outcome := there.wantName(1, "Corner Cafe"); outcome.Status != resicache.Hit {
			t.Errorf("the other store's entry gave %+v", outcome)
		}
		if outcome := there.wantName(1, "Corner Cafe"); !outcome.Local {
			t.Errorf("the next read gave %+v", outcome)
		}
		here.rename(1, "Corner Bakery")
		there.wantName(1, "Corner Bakery")
	})
}

func TestServersShareNothing(t *testing.T) {
	newShops(t, resicachetest.NewStore(t, resicache.StoreOptions{}), database{1: "one"}).wantName(1, "one")
	newShops(t, resicachetest.NewStore(t, resicache.StoreOptions{}), database{1: "other"}).wantName(1, "other")
}

func TestALongPipelineDoesNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := resicachetest.NewServer(t).Client().Pipeline()
		for range 1000 {
			pipeline.Echo(t.Context(), strings.Repeat("x", 1000))
		}
		_, err := pipeline.Exec(t.Context())
		must(t, err)
	})
}

func TestBubblesWithManyCallersShareNoTimers(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			client := resicachetest.NewServer(t).Client()
			var callers sync.WaitGroup
			for range 200 {
				callers.Go(func() { client.BLPop(t.Context(), time.Second, "empty") })
			}
			callers.Wait()
			if waits := client.PoolStats().WaitCount; waits > 0 {
				t.Errorf("%d callers waited for a connection", waits)
			}
		})
	}
}

// recorder is a test that notes its failures.
type recorder struct {
	cleanups []func()
	failures string
}

func (r *recorder) Helper()                           {}
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...) }

func (r *recorder) endWithFailure(t *testing.T, want string) {
	t.Helper()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if !strings.Contains(r.failures, want) {
		t.Errorf("the failures are %q, want %q", r.failures, want)
	}
}

func TestABadOptionIsNamed(t *testing.T) {
	bad := resicache.StoreOptions{Namespace: "a b"}
	var test recorder
	resicachetest.NewStore(&test, bad)
	test.endWithFailure(t, "Namespace")

	if _, _, err := resicachetest.Open(bad); !errors.Is(err, resicache.ErrInvalid) {
		t.Errorf("Open gave %v", err)
	}
}

func TestALoaderThatOutlivesTheTestFailsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var test recorder
		store := resicachetest.NewStore(&test, resicache.StoreOptions{})
		cache, err := resicache.New(store, resicache.Options[int, int]{Name: "stuck"})
		must(t, err)
		go func() {
			_, _ = cache.Get(t.Context(), 1, func(context.Context, int) (int, error) {
				<-t.Context().Done()
				return 0, nil
			})
		}()
		synctest.Wait()
		test.endWithFailure(t, "still running")
	})
}

func TestItDoesNotLinkPackageTesting(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	linked := strings.Fields(string(out))
	if !slices.Contains(linked, "net") || slices.Contains(linked, "testing") {
		t.Errorf("it links %v", linked)
	}
}
