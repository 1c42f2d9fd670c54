package work

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
)

var errCrash = errors.New("a crash")

// withPool runs a test in a bubble, and then checks that the pool counts nothing as running.
func withPool(t *testing.T, test func(*testing.T, *Pool)) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(crashOf)
		test(t, pool)
		pool.Close()
		want(t, "jobs left", pool.Wait(time.Minute), 0)
		pool.Dismiss()
	})
}

func TestClosedPoolAdmitsOnlyWhatRunningWorkNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(nil)
		want(t, "Enter", pool.Enter(), true)
		pool.Close()
		want(t, "Enter after Close", pool.Enter(), false)
		want(t, "Extend while work runs", pool.Extend(), true)
		want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Second), 2) }), time.Second)

		time.AfterFunc(time.Second, pool.Leave)
		time.AfterFunc(2*time.Second, pool.Leave)
		want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Minute), 0) }), 2*time.Second)
		want(t, "Extend once nothing runs", pool.Extend(), false)
		want(t, "Await", pool.Await(t.Context(), func() error { return nil }), errs.ErrClosed)
	})
}

func TestIdlePoolClosesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(nil)
		pool.Close()
		want(t, "wait", expect.Timed(func() { pool.Wait(time.Minute) }), 0)
	})
}

func TestWorkersAreReusedAndFewAreKept(t *testing.T) {
	withPool(t, func(t *testing.T, pool *Pool) {
		for _, round := range []struct{ jobs, idle int }{{3, 3}, {2, 3}, {maxIdle + 10, maxIdle}} {
			for range round.jobs {
				pool.Go(func() { time.Sleep(time.Millisecond) })
			}
			time.Sleep(time.Second)
			synctest.Wait()
			want(t, "idle workers", pool.idle, round.idle)
		}
	})
}

func TestExactlyOneGoroutineGoesOnAfterAUsersFunction(t *testing.T) {
	const timeout = 2 * time.Second
	for name, end := range endings {
		for _, takes := range []time.Duration{timeout / 2, timeout, 2 * timeout} {
			t.Run(fmt.Sprint(name, " after ", takes), func(t *testing.T) {
				withPool(t, func(t *testing.T, pool *Pool) {
					ctx, cancel := context.WithTimeoutCause(t.Context(), timeout, errs.ErrLoadTimeout)
					defer cancel()
					goesOn := make(chan error, 2)
					user := func() {
						time.Sleep(takes)
						end()
					}
					pool.Go(func() {
						if pool.Run(ctx, user, func(cause error) { goesOn <- cause }) {
							goesOn <- nil
						}
					})
					var cause, own error
					want(t, "wait", expect.Timed(func() { cause = <-goesOn }), min(takes, timeout))
					if name != "return" {
						own = errCrash
					}
					if (takes > timeout || !errors.Is(cause, own)) && (takes < timeout || !errors.Is(cause, errs.ErrLoadTimeout)) {
						t.Fatalf("it goes on with %v", cause)
					}
					time.Sleep(time.Minute)
					want(t, "others that go on", len(goesOn), 0)
				})
			})
		}
	}
}

func TestAwaitGivesTheErrorOrWhyItGaveUp(t *testing.T) {
	withPool(t, func(t *testing.T, pool *Pool) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errs.ErrLoadTimeout)
		defer cancel()
		want(t, "failure", pool.Await(ctx, func() error { return errs.ErrFenced }), errs.ErrFenced)
		want(t, "crash", errors.Is(pool.Await(ctx, func() error { panic("boom") }), errCrash), true)
		want(t, "hang", pool.Await(ctx, func() error {
			time.Sleep(2 * time.Second)
			return nil
		}), errs.ErrLoadTimeout)
	})
}

func TestQueueRunsWhatItAdmitsInOrderAndWithinItsLimits(t *testing.T) {
	const workers, room = 2, 3
	withPool(t, func(t *testing.T, pool *Pool) {
		queue := pool.NewQueue(workers, room)
		for range 2 {
			var mu sync.Mutex
			began := time.Now()
			starts := make([]time.Duration, workers+room)
			for i := range workers + room + 1 {
				admitted := queue.Add(func() {
					mu.Lock()
					starts[i] = time.Since(began)
					mu.Unlock()
					time.Sleep(time.Second)
					if i%2 == 0 {
						runtime.Goexit()
					}
				})
				want(t, "admitted", admitted, i < workers+room)
			}
			time.Sleep(time.Minute)
			mu.Lock()
			want(t, "the starts are in order", slices.Equal(starts, []time.Duration{0, 0, time.Second, time.Second, 2 * time.Second}), true)
			mu.Unlock()
		}
	})
}

func TestQueueOfAClosedPoolAdmitsNothing(t *testing.T) {
	pool := NewPool(nil)
	pool.Enter()
	pool.Close()
	want(t, "admitted", pool.NewQueue(1, 1).Add(func() {}), false)
}

func TestRenewalKeepsItsPaceAndNothingRunsAfterStop(t *testing.T) {
	eachSeed(t, func(t *testing.T, upTo func(int) time.Duration) {
		const interval = 3 * time.Millisecond
		takes, lasts := upTo(8), upTo(12)
		var begun, ended atomic.Int64
		renewal := RenewEvery(interval, func() {
			begun.Add(1)
			time.Sleep(takes)
			ended.Add(1)
		})
		time.Sleep(lasts)
		renewal.Stop()
		calls := ended.Load()
		if calls != int64(lasts/interval) && calls != int64((lasts-1)/interval) {
			t.Fatalf("%d calls in %v", calls, lasts)
		}
		time.Sleep(time.Second)
		renewal.Stop()
		want(t, "calls begun", begun.Load(), calls)
	})
	(*Renewal)(nil).Stop()
}
