package work

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// endings are the ways for a user's function to end.
var endings = map[string]func(){"return": func() {}, "panic": func() { panic("boom") }, "Goexit": runtime.Goexit}

func crashOf(value any, _ []byte) error { return fmt.Errorf("%w: %v", errCrash, value) }

// A job calls its user's function at 10 ms, which ends at 20 ms. Whoever goes on needs another 10 ms.
func TestCloseWaitsForAUsersFunctionAndForWhoeverGoesOnAfterIt(t *testing.T) {
	const userBegins, userEnds, rest = 10 * ms, 20 * ms, 10 * ms
	for ending, end := range endings {
		for _, cancelAt := range []time.Duration{4 * ms, 14 * ms, 24 * ms, time.Hour} {
			for _, closeAt := range []time.Duration{ms, 6 * ms, 11 * ms, 16 * ms, 21 * ms, 26 * ms} {
				goesOnAt, cause := userEnds, error(nil)
				switch {
				case cancelAt < userEnds:
					goesOnAt, cause = max(cancelAt, userBegins), errs.ErrLoadTimeout
				case ending != "return":
					cause = errCrash
				}
				t.Run(fmt.Sprint(ending, ", cancelled at ", cancelAt, ", closed at ", closeAt), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						pool := NewPool(crashOf)
						defer pool.Dismiss()
						ctx, cancel := context.WithTimeoutCause(t.Context(), cancelAt, errs.ErrLoadTimeout)
						defer cancel()
						began := time.Now()
						causes := make(chan error, 2)
						goOn := func(cause error) {
							time.Sleep(rest)
							causes <- cause
						}
						user := func() {
							time.Sleep(userEnds - userBegins)
							end()
						}
						pool.Go(func() {
							time.Sleep(userBegins)
							if pool.Run(ctx, user, goOn) {
								goOn(nil)
							}
						})
						time.Sleep(closeAt)
						pool.Close()
						want(t, "jobs left", pool.Wait(time.Minute), 0)
						want(t, "the end of the wait", time.Since(began), max(closeAt, userEnds, goesOnAt+rest))
						time.Sleep(2 * time.Hour)
						want(t, "jobs left later", pool.Wait(0), 0)
						want(t, "goroutines that went on", len(causes), 1)
						want(t, "it had its cause", errors.Is(<-causes, cause), true)
					})
				})
			}
		}
	}
}

// The function that was given up is long gone by then, so only the rescue keeps the pool open.
func TestARescueMayStartMoreWorkDuringCloseAndEndInAnyWay(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		for _, end := range []func(){func() {}, runtime.Goexit} {
			synctest.Test(t, func(t *testing.T) {
				pool := NewPool(crashOf)
				defer pool.Dismiss()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				user := func() { panic("boom") }
				if cancelled {
					user = cancel
				}
				pool.Go(func() {
					pool.Run(ctx, user, func(error) {
						time.Sleep(time.Second)
						pool.Go(func() { time.Sleep(time.Second) })
						end()
					})
				})
				pool.Close()
				want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Minute), 0) }), 2*time.Second)
			})
		}
	}
}

func TestAwaitServesRunningWorkDuringCloseAndWhatItGivesUpIsStillWaitedFor(t *testing.T) {
	for ending, end := range endings {
		for _, patience := range []time.Duration{0, time.Second, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				const takes = 2 * time.Second
				pool := NewPool(crashOf)
				defer pool.Dismiss()
				pool.Enter()
				pool.Close()
				ctx, cancel := context.WithTimeoutCause(t.Context(), patience, errs.ErrLoadTimeout)
				defer cancel()
				began := time.Now()
				err := pool.Await(ctx, func() error {
					time.Sleep(takes)
					end()
					return errs.ErrFenced
				})
				cause := errs.ErrFenced
				switch {
				case patience < takes:
					cause = errs.ErrLoadTimeout
				case ending != "return":
					cause = errCrash
				}
				want(t, fmt.Sprint(err, " is ", cause), errors.Is(err, cause), true)
				want(t, "the caller's wait", time.Since(began), min(patience, takes))
				pool.Leave()
				want(t, "jobs left", pool.Wait(time.Minute), 0)
				want(t, "the end of the pool's wait", time.Since(began), takes)
			})
		}
	}
}

func TestGuardReportsOnceHowAFunctionEnded(t *testing.T) {
	for ending, report := range map[string]string{"return": "<nil>", "panic": "boom, with a stack: true", "Goexit": "<nil>, with a stack: true"} {
		withPool(t, func(t *testing.T, pool *Pool) {
			pool.newPanic = func(value any, stack []byte) error {
				return fmt.Errorf("%v, with a stack: %v", value, strings.Contains(string(stack), "closing_test.go"))
			}
			var reports []string
			pool.Go(func() {
				pool.Guard(endings[ending], func(crash error) { reports = append(reports, fmt.Sprint(crash)) })
			})
			synctest.Wait()
			want(t, "the reports of a "+ending, strings.Join(reports, "; "), report)
		})
	}
}

// A task that is dropped would keep its claim or its lease.
func TestCloseWaitsForEachTaskThatAQueueHasAdmitted(t *testing.T) {
	const workers, room = 2, 3
	for tasks := range workers + room + 2 {
		synctest.Test(t, func(t *testing.T) {
			pool := NewPool(nil)
			defer pool.Dismiss()
			queue := pool.NewQueue(workers, room)
			var done atomic.Int64
			task := func() {
				time.Sleep(time.Second)
				done.Add(1)
			}
			for range tasks {
				queue.Add(task)
			}
			admitted := min(tasks, workers+room)
			pool.Close()
			want(t, "admitted after Close", queue.Add(task), false)
			want(t, "jobs counted", pool.Wait(0), admitted)
			rounds := time.Duration((admitted + workers - 1) / workers)
			want(t, "wait", expect.Timed(func() { want(t, "jobs left", pool.Wait(time.Minute), 0) }), rounds*time.Second)
			want(t, "tasks done", done.Load(), int64(admitted))
		})
	}
}

func TestAQueueThatNeverRunsDryStartsEachTaskAsSoonAsAWorkerIsFree(t *testing.T) {
	const workers, room, tasks = 3, 4, 200
	withPool(t, func(t *testing.T, pool *Pool) {
		queue := pool.NewQueue(workers, room)
		started, finish := make(chan int, tasks), make(chan struct{})
		defer close(finish)
		var admitted, finished int
		for step := range tasks {
			if step%5 < 2 && admitted > finished {
				finish <- struct{}{}
				finished++
			} else {
				number := admitted
				added := queue.Add(func() {
					started <- number
					<-finish
				})
				want(t, "admitted", added, admitted-finished < workers+room)
				if added {
					admitted++
				}
			}
			synctest.Wait()
			want(t, "tasks started", len(started), min(admitted, finished+workers))
		}
		for number := range len(started) {
			want(t, "the next to start", <-started, number)
		}
	})
}

// The bubble fails if a worker is left.
func TestJobsRunAtOnceOnAnyNumberOfWorkersEvenAfterADismissal(t *testing.T) {
	for _, jobs := range []int{1, 2, maxIdle + 1} {
		synctest.Test(t, func(t *testing.T) {
			pool := NewPool(nil)
			var done atomic.Int64
			for round, end := range []func(){func() {}, runtime.Goexit, func() {}, func() {}} {
				if round == 3 {
					pool.Dismiss()
				}
				for range jobs {
					pool.Go(func() {
						time.Sleep(time.Second)
						done.Add(1)
						end()
					})
				}
				time.Sleep(time.Second)
				synctest.Wait()
				want(t, "jobs done", done.Swap(0), int64(jobs))
				want(t, "jobs counted", pool.running, 0)
			}
		})
	}
}

func TestRenewalGoesOnBehindCallsThatHangAndEachStopWaitsForThemAll(t *testing.T) {
	const calls = 300
	for _, interval := range []time.Duration{ms, time.Hour} {
		for _, slowest := range []int{0, calls / 2, calls - 1} {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				end := began.Add(10 * calls * interval)
				times := make(chan time.Duration, 2*calls)
				renewal := RenewEvery(interval, func() {
					at := time.Since(began)
					times <- at
					if at == time.Duration(slowest+1)*interval {
						time.Sleep(time.Until(end))
					} else {
						time.Sleep(20 * interval)
					}
				})
				time.Sleep(calls*interval + interval/2)
				stops := make(chan time.Duration, 2)
				for range cap(stops) {
					go func() {
						renewal.Stop()
						stops <- time.Until(end)
					}()
				}
				want(t, "how early each Stop returns", [2]time.Duration{<-stops, <-stops}, [2]time.Duration{})
				want(t, "calls", len(times), calls)
				for n := range calls {
					want(t, "the time of a call", <-times, time.Duration(n+1)*interval)
				}
			})
		}
	}
}

func TestATimerThatFiresJustAsItsRenewalStopsCallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		renewal := RenewEvery(time.Second, func() { calls.Add(1) })
		renewal.Stop()
		renewal.timer.Reset(0)
		time.Sleep(time.Minute)
		want(t, "calls", calls.Load(), 0)
	})
}
