package work

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// A value that looks like a result, or a context that cannot end, is no reason to take a shortcut.
func TestAnyPanicIsACrashUnderAnyContext(t *testing.T) {
	withPool(t, func(t *testing.T, pool *Pool) {
		scope := newLoad(t.Context(), NewLimit(1, 1).NewShare(), time.Hour)
		for _, ctx := range []context.Context{context.Background(), context.WithoutCancel(scope), t.Context(), scope} {
			want(t, "Await of a function that returns", pool.Await(ctx, func() error { return nil }), nil)
			for _, value := range []any{nil, "", context.Canceled, errs.ErrClosed, []int{1}} {
				err := pool.Await(ctx, func() error { panic(value) })
				want(t, fmt.Sprint(err, " is a crash"), errors.Is(err, errCrash), true)
			}
		}
	})
}

// A load that is repeated calls its loader again, on whichever goroutine went on after the last call.
func TestAJobGoesOnOnceAfterEachOfSeveralCallsAndCloseWaitsForThemAll(t *testing.T) {
	const calls, takes = 3, 10 * ms
	for ending, end := range endings {
		for _, patience := range []time.Duration{ms, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				pool := NewPool(crashOf)
				defer pool.Dismiss()
				user := func() {
					time.Sleep(takes)
					end()
				}
				ends := make(chan struct{}, 1<<calls)
				var call func(left int)
				call = func(left int) {
					if left == 0 {
						ends <- struct{}{}
						return
					}
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					if pool.Run(ctx, user, func(error) { call(left - 1) }) {
						cancel()
						call(left - 1)
					}
				}
				pool.Go(func() { call(calls) })
				pool.Close()
				waited := expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Minute), 0) })
				want(t, "wait after each "+ending, waited, (calls-1)*min(patience, takes)+takes)
				want(t, "ends of the job after each "+ending, len(ends), 1)
			})
		}
	}
}

func TestCloseWaitsForEachOfManyFunctionsThatWereGivenUpLongAgo(t *testing.T) {
	const hung = maxIdle + 10
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(crashOf)
		defer pool.Dismiss()
		release := make(chan struct{})
		for range hung {
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			want(t, "Await", pool.Await(ctx, func() error {
				<-release
				return nil
			}), context.DeadlineExceeded)
			cancel()
		}
		time.Sleep(24 * time.Hour)
		pool.Close()
		want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Hour), hung) }), time.Hour)
		close(release)
		want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Hour), 0) }), 0)
	})
}
