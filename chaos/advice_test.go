package chaos_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/chaos/subject"
	"github.com/resicache/resicache-go/resicache"
)

// adapter is a correct cache with a TTL of its own. It waits long for Redis, so that a busy machine makes it neither fail nor load.
func adapter(store resicache.StoreOptions, ttl time.Duration) chaos.Subject {
	store.Timeout = 12 * time.Second
	open := subject.New("", "", store, subject.Options{}).Open
	return chaos.Subject{Name: "adapter", Limits: chaos.Limits{ReadTime: time.Minute}, Open: func(ctx context.Context, env chaos.Env) (chaos.Cache, error) {
		env.TTL = ttl
		return open(ctx, env)
	}}
}

func runOnRedis(t *testing.T, subject chaos.Subject, scenario string) chaos.Result {
	t.Helper()
	server.Require(t)
	subject.Limits.Loads = 4 // the scenario reads twice as many rows
	report, err := chaos.Run(t.Context(), []chaos.Subject{subject}, chaos.Options{Scenarios: []string{scenario}})
	if err != nil {
		t.Fatal(err)
	}
	return report.Results[0]
}

func expect(t *testing.T, result chaos.Result, status chaos.Status, setting string) {
	t.Helper()
	if result.Status != status || !strings.Contains(result.Details(), setting) {
		t.Errorf("%s, want %s with %q:\n%s", result.Status, status, setting, result.Details())
	}
}

func TestCacheWithItsOwnTTLDoesNotFail(t *testing.T) {
	t.Parallel()
	expect(t, run(t, adapter(resicache.StoreOptions{}, time.Hour), "overtaken-refresh"), chaos.NotApplicable, "Env.TTL")
}

// Like most caches, this one serves what a crash of Redis brings back, until the TTL.
func TestZeroFailoverWindowIsNamed(t *testing.T) {
	t.Parallel()
	unfenced := resicache.StoreOptions{NoFailoverFence: true, MaxLoads: 4}
	type outcome struct {
		ttl, window time.Duration
		status      chaos.Status
		setting     string
	}
	atOnce(t, map[string]outcome{
		"unset":            {time.Hour, 0, chaos.Violated, "set Subject.Limits.FailoverWindow, now 0s"},
		"set to its TTL":   {time.Hour, time.Hour, chaos.NotApplicable, "Subject.Limits.FailoverWindow"},
		"short and waited": {time.Second, 4 * time.Second, chaos.Passed, ""}, // a revived lease lasts 2 s, and its fill 1 s more
	}, func(t *testing.T, c outcome) {
		subject := adapter(unfenced, c.ttl)
		subject.Limits.FailoverWindow = c.window
		expect(t, runOnRedis(t, subject, "old-snapshot"), c.status, c.setting)
	})
}

func TestFailureNamesItsSetting(t *testing.T) {
	t.Parallel()
	correct := adapter(resicache.StoreOptions{}, time.Hour)
	withLimits := func(limits chaos.Limits) chaos.Subject {
		limited := correct
		limited.Limits = limits
		return limited
	}
	ownError := chaos.Subject{Name: "wrapper", Open: func(ctx context.Context, env chaos.Env) (chaos.Cache, error) {
		cache, err := correct.Open(ctx, env)
		return flawed{cache, func(ctx context.Context, key string, load chaos.Loader) (string, error) {
			value, err := cache.Get(ctx, key, load)
			if errors.Is(err, chaos.ErrNotFound) {
				err = errors.New("no such product")
			}
			return value, err
		}}, err
	}}
	type failure struct {
		subject           chaos.Subject
		scenario, setting string
	}
	atOnce(t, map[string]failure{
		"loads":     {withLimits(chaos.Limits{Loads: 2}), "origin-flood", "Set Subject.Limits.Loads"},
		"read time": {withLimits(chaos.Limits{ReadTime: time.Millisecond}), "stampede", "raise Subject.Limits.ReadTime"},
		"not found": {ownError, "new-rows", "must return chaos.ErrNotFound"},
	}, func(t *testing.T, c failure) {
		result := run(t, c.subject, c.scenario)
		expect(t, result, chaos.Violated, c.setting)
		expect(t, result, chaos.Violated, "say so in Subject.Waives")
	})
}
