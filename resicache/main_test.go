package resicache_test

import (
	"context"
	"errors"
	"flag"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

// patience is how long a test waits for what must happen, and the timeout and
// lease of a store that is not about them. No passing test waits it out.
const patience = 30 * time.Second

var errOrigin = errors.New("the origin is down")

func TestMain(m *testing.M) {
	logging.Disable()
	// These tests mostly wait. The command line, parsed later, still overrides this.
	_ = flag.Set("test.parallel", "16")
	// After an outage, go-redis's own dialer outlives its client by up to a second.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// checker is what *testing.T and *rapid.T have in common.
type checker interface {
	Helper()
	Fatalf(format string, args ...any)
}

func ok(t checker, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func is(t checker, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func equal[T any](t checker, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func check(t checker, holds bool, format string, args ...any) {
	t.Helper()
	if !holds {
		t.Fatalf(format, args...)
	}
}

func between[T ~int | ~int64 | ~uint64](t checker, got, least, most T) {
	t.Helper()
	check(t, least <= got && got <= most, "got %v, want %v to %v", got, least, most)
}

// eventually waits for a state that, once reached, lasts until the test's next step.
func eventually(t checker, what string, reached func() bool) {
	t.Helper()
	for began, pause := time.Now(), time.Millisecond; !reached(); pause = min(2*pause, 20*time.Millisecond) {
		check(t, time.Since(began) < patience, "gave up waiting until %s", what)
		time.Sleep(pause)
	}
}

func receive[T any](t checker, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(2 * patience):
		t.Fatalf("gave up waiting for a %T", value)
	}
	return value
}

func async[T any](run func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- run() }()
	return done
}

func cancelled(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}
