package chaos_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/linearizability"
)

func TestMain(m *testing.M) {
	logging.Disable()
	chaos.ServeChild(recipe.Subjects()...)
	// go-redis's redialling outlives Close by up to a second.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// flawed is the SETNX recipe with one more flaw.
type flawed struct {
	chaos.Cache
	get func(ctx context.Context, key string, load chaos.Loader) (string, error)
}

func (f flawed) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	return f.get(ctx, key, load)
}

func withFlaw(name string, flaw func(chaos.Cache, chaos.Env) chaos.Cache) chaos.Subject {
	subject := recipe.Mutex()
	subject.Name, subject.Open = name, func(ctx context.Context, env chaos.Env) (chaos.Cache, error) {
		cache, err := recipe.Mutex().Open(ctx, env)
		return flaw(cache, env), err
	}
	return subject
}

func run(t *testing.T, subject chaos.Subject, scenario string) chaos.Result {
	t.Helper()
	report, err := chaos.Run(t.Context(), []chaos.Subject{subject}, chaos.Options{
		Scenarios: []string{scenario}, Seed: 1, Duration: 50 * time.Millisecond, Launcher: server.Miniredis{}, Dir: t.TempDir(),
	})
	if err != nil {
		t.Fatal(err)
	}
	return report.Results[0]
}

func TestEachPromiseCanFail(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	var cases sync.WaitGroup // they mostly wait, so more run at once than t.Parallel would allow
	defer cases.Wait()
	for _, c := range []struct {
		subject        chaos.Subject
		scenario, text string
		want           chaos.Promise
	}{
		{recipe.Mutex(), "late-joiner", "was committed", chaos.Fresh},
		{recipe.Mutex(), "killed-writer", "updated-row", chaos.Linearizable},
		{recipe.CacheAside(), "stampede", "loads within", chaos.OneLoad},
		{recipe.CacheAside(), "overtaken-load", "left a stale value", chaos.HarmlessTasks},
		{recipe.LogicalExpiry(), "overtaken-refresh", "left a stale value", chaos.HarmlessTasks},
		{recipe.Mutex(), "stopped-loader", "left a stale value", chaos.HarmlessTasks},
		{withFlaw("needs-redis", func(c chaos.Cache, env chaos.Env) chaos.Cache {
			return flawed{c, func(ctx context.Context, key string, load chaos.Loader) (string, error) {
				if err := env.Redis.Ping(ctx).Err(); err != nil {
					return "", err
				}
				return c.Get(ctx, key, load)
			}}
		}), "stampede-in-outage", "a read failed", chaos.Available},
		{withFlaw("never-forgets-absence", func(c chaos.Cache, _ chaos.Env) chaos.Cache {
			var missing sync.Map
			return flawed{c, func(ctx context.Context, key string, load chaos.Loader) (string, error) {
				if _, known := missing.Load(key); known {
					return "", chaos.ErrNotFound
				}
				value, err := c.Get(ctx, key, load)
				if errors.Is(err, chaos.ErrNotFound) {
					missing.Store(key, true)
				}
				return value, err
			}}
		}), "new-rows", "absent after its creation", chaos.NoFalseAbsence},
		{withFlaw("leaks-goroutine", func(c chaos.Cache, _ chaos.Env) chaos.Cache {
			go func() { <-release }()
			return c
		}), "first-caller-cancels", "a goroutine in", chaos.Clean},
		{withFlaw("leaks-subscription", func(c chaos.Cache, env chaos.Env) chaos.Cache {
			subscription := env.Redis.Subscribe(context.Background(), "news")
			t.Cleanup(func() { _ = subscription.Close() })
			return c
		}), "first-caller-cancels", "a subscription to news", chaos.Clean},
	} {
		cases.Go(func() {
			t.Run(c.subject.Name+"/"+c.scenario, func(t *testing.T) {
				c.subject.Waives = slices.DeleteFunc(chaos.Promises(), func(p chaos.Promise) bool { return p == c.want })
				result := run(t, c.subject, c.scenario)
				if result.Status != chaos.Violated || !strings.Contains(result.Details(), c.text) {
					t.Errorf("%s, want %s violated with %q:\n%s", result.Status, c.want, c.text, result.Details())
				}
			})
		})
	}
}

func TestSavedHistoryFailsAgain(t *testing.T) {
	result := run(t, recipe.CacheAside(), "overtaken-load")
	if result.Status != chaos.Waived {
		t.Errorf("%s, although the recipe waives everything", result.Status)
	}
	file, err := os.Open(result.History)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	history, err := linearizability.Load(file)
	if err == nil {
		_, err = linearizability.Check(history, linearizability.Fresh, linearizability.Options{MinOps: 1})
	}
	if !errors.Is(err, linearizability.ErrViolation) {
		t.Errorf("checking it again: %v", err)
	}
}

// uncached never talks to Redis, yet loads each row only once.
type uncached struct{ rows *sync.Map }

func (u uncached) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	row, _ := u.rows.LoadOrStore(key, sync.OnceValues(func() (string, error) { return load(context.WithoutCancel(ctx), key) }))
	return row.(func() (string, error))()
}

func (u uncached) Invalidate(_ context.Context, key string) error {
	u.rows.Delete(key)
	return nil
}

func (uncached) Close() error { return nil }

func TestScenarioWithoutFaultsIsInconclusive(t *testing.T) {
	rows := new(sync.Map)
	subject := chaos.Subject{Name: "no-redis", Open: func(context.Context, chaos.Env) (chaos.Cache, error) { return uncached{rows}, nil }}
	if result := run(t, subject, "dropped-replies"); result.Status != chaos.Inconclusive || result.Reason != "no fault fired" {
		t.Errorf("%s: %s", result.Status, result.Details())
	}
}

func TestWhatCannotRunSaysWhy(t *testing.T) {
	for scenario, want := range map[string]chaos.Status{"cluster-reshard": chaos.Skipped, "eviction": chaos.Skipped, "dead-peer": chaos.NotApplicable} {
		if result := run(t, recipe.Mutex(), scenario); result.Status != want || result.Reason == "" {
			t.Errorf("%s: %s (%s), want %s", scenario, result.Status, result.Reason, want)
		}
	}
	broken := chaos.Subject{Name: "broken", Open: func(context.Context, chaos.Env) (chaos.Cache, error) { panic("boom") }}
	if result := run(t, broken, "stampede"); result.Status != chaos.Inconclusive || !strings.Contains(result.Reason, "boom") {
		t.Errorf("%s: %s", result.Status, result.Reason)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	good := recipe.Mutex()
	for want, c := range map[string]struct {
		subjects []chaos.Subject
		opts     chaos.Options
	}{
		"Subject.Name":        {subjects: []chaos.Subject{{Name: "../x", Open: good.Open}}},
		"no Open":             {subjects: []chaos.Subject{{Name: "x"}}},
		"unknown promise":     {subjects: []chaos.Subject{{Name: "x", Open: good.Open, Waives: []chaos.Promise{"P8"}}}},
		"negative value":      {subjects: []chaos.Subject{{Name: "x", Open: good.Open, Limits: chaos.Limits{Lease: -1}}}},
		"unknown scenario":    {subjects: []chaos.Subject{{Name: "x", Open: good.Open, Unsupported: []string{"none"}}}},
		"two subjects":        {subjects: []chaos.Subject{good, good}},
		"no scenario matches": {opts: chaos.Options{Scenarios: []string{"soa*"}}},
		"not be negative":     {opts: chaos.Options{Parallel: -1}},
	} {
		if _, err := chaos.Run(t.Context(), c.subjects, c.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}
