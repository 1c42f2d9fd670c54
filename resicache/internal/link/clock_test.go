package link

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
)

const ms = time.Millisecond

func TestAViewErrsOnTheSafeSideOfRedissClock(t *testing.T) {
	// Redis read 5000 at some time between our 10 and 14.
	v := &View{fenced: true, clock: 5000, sent: 10, answered: 14}
	v.record.Since, v.record.YoungUntil = 4000, 5100
	expect.Same(t, "its clock", v.Clock(20), 5010)
	expect.Same(t, "the primary's age", v.PrimaryFor(20), 1006)
	expect.Same(t, "the rest of its youth", v.YoungFor(20), 94)
	expect.Same(t, "born at the end of its youth", []bool{v.BornYoung(5099), v.BornYoung(5100)}, []bool{true, false})
	v.fenced = false
	expect.Same(t, "born young with no fence", v.BornYoung(5099), false)
}

func TestWaitsForTheCPUStretchATimeoutByUpToTenSeconds(t *testing.T) {
	start := instant{at: time.Minute, cpuWait: time.Second}
	for waited, counted := range map[time.Duration]time.Duration{0: 30, 4: 26, 10: 20, 11: 20} {
		now := instant{at: start.at + 30*time.Second, cpuWait: start.cpuWait + waited*time.Second}
		expect.Same(t, "the time that counts", now.since(start), counted*time.Second)
	}
}

func TestTheMeterAddsUpHowLateItsSamplesAre(t *testing.T) {
	var m cpuMeter
	for timeout, period := range map[time.Duration]time.Duration{time.Second: 100 * ms, ms: 5 * ms} {
		m.init(timeout)
		expect.Same(t, "the period", m.period, period)
	}
	m.schedule(0, 10)
	m.schedule(13, 20)
	m.schedule(24, 30)
	for now, want := range map[time.Duration][2]time.Duration{25: {7, 4}, 32: {9, 4}, 39: {16, 9}} {
		total, lag := m.read(now)
		expect.Same(t, "the total and the lag", [2]time.Duration{total, lag}, want)
	}
}

func TestAProcessIsStarvedFromALagOfHalfATimeoutOrOneBeat(t *testing.T) {
	for timeout, limit := range map[time.Duration]time.Duration{2 * time.Second: time.Second, 100 * ms: 250 * ms} {
		l := &Link{Config: Config{Timeout: timeout}}
		l.cpu.init(timeout)
		l.cpu.last = limit - 1
		expect.Same(t, "starved just under the limit", l.starved(), false)
		l.cpu.last = limit
		expect.Same(t, "starved at the limit", l.starved(), true)
		expect.Same(t, "the next look at a timeout", l.nextCheck(ms), ms+timeout/10)
	}
}

func TestAnIdleProcessWaitsForNoCPU(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.running.Go(f.link.sampleCPU)
		time.Sleep(time.Second)
		expect.Same(f, "the wait", f.link.instant().cpuWait, 0)
	})
}

func TestEveryWaitOnAHungServerEndsAtTheTimeout(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetFault(hang)
		time.Sleep(time.Minute)
		f.link.cpu.waited = time.Second // earlier waits for a CPU stretch nothing
		for name, wait := range map[string]func() error{
			"a lookup": func() error { return f.lookUp("k").Err },
			"a script": func() error { return f.invalidate("k").Err },
			"a sweep":  func() error { return f.link.NewSweep("*").Run(f.Context(), nil) },
		} {
			expect.Same(f, name, expect.Timed(func() { expect.Is(f, name, wait(), ErrTimeout) }), testTimeout)
		}
		expect.Same(f, "the socket's deadline", f.link.only.rdb.Options().ReadTimeout, testTimeout*9/8)
	})
}

func TestCloseWaitsFourTimeoutsForAStuckClient(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetFault(func(context.Context, redis.Cmder) error {
			time.Sleep(time.Minute)
			return errReset
		})
		expect.Is(f, "the lookup", f.lookUp("k").Err, ErrTimeout)
		expect.Same(f, "Close", expect.Timed(func() { expect.Same(f, "Close failed", f.link.Close() != nil, true) }), 4*testTimeout)
		time.Sleep(time.Hour)
	})
}

func TestASilentPrimaryIsReportedOnceWithinASecond(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe().answered += Beat // the second runs from when the probe was sent
		f.server.SetFault(hang)
		f.link.Breaker = func(error) {}
		f.link.running.Go(f.link.watch)
		time.Sleep(time.Second - 1)
		f.told()
		time.Sleep(time.Nanosecond)
		f.told("failover certain: false")
		time.Sleep(time.Second)
		f.told()
	})
}

// withWallClockSet returns the same moment as if the host's clock had been set to another time.
// Package time has no way to part the two readings, so this moves the monotonic one back by hand.
func withWallClockSet(moment time.Time, by time.Duration) time.Time {
	moment = moment.Add(by)
	monotonic := reflect.ValueOf(&moment).Elem().FieldByName("ext")
	*(*time.Duration)(monotonic.Addr().UnsafePointer()) -= by
	return moment
}

// It runs outside a bubble, whose times have no monotonic reading.
func TestALinksClockIgnoresTheWallClock(t *testing.T) {
	l, err := New(memredis.New(t).Direct, Config{Timeout: testTimeout})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if !strings.Contains(l.epoch.String(), " m=") {
		t.Fatal("the epoch has no monotonic reading")
	}
	epoch := l.epoch
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		l.epoch = withWallClockSet(epoch, step)
		before := time.Now()
		now, instant := l.Now(), l.instant()
		after := time.Now()
		expect.Same(t, "At", l.At(before), before.Sub(epoch))
		expect.Same(t, "its readings are in order", slices.IsSorted([]time.Duration{before.Sub(epoch), now, instant.at, after.Sub(epoch)}), true)
	}
}

func TestTheMeterFollowsTheWaitsForTheCPUAsTheyComeAndGo(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		l := f.link
		waits := make(chan time.Duration, 1)
		l.cpu.yield = func() {
			select {
			case wait := <-waits:
				time.Sleep(wait)
			default:
			}
		}
		l.running.Go(l.sampleCPU)
		var total time.Duration
		for _, wait := range []time.Duration{4 * ms, time.Second, 2 * ms, time.Minute, 2 * time.Second, 2 * ms} {
			waits <- wait
			time.Sleep(l.cpu.period + wait/2)
			expect.Same(f, "the total halfway through a wait", l.instant().cpuWait, total+wait/2)
			time.Sleep(wait / 2)
			synctest.Wait()
			total += wait
			expect.Same(f, fmt.Sprint("the total, and starvation, after ", wait), []any{l.instant().cpuWait, l.starved()}, []any{total, wait >= Beat})
		}
		expect.Is(f, "Close", l.Close(), nil)
		time.Sleep(time.Minute)
		expect.Same(f, "the total after Close", l.instant().cpuWait, total)
	})
}

func TestAMeterThatWasReadOutOfOrderShortensNoTimeout(t *testing.T) {
	expect.Same(t, "the time that counts", instant{at: 30, cpuWait: 4}.since(instant{at: 10, cpuWait: 5}), 20)
}

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, wait := range []time.Duration{-ms, 0, 1, ms - 1, ms + 1, time.Hour} {
			for _, patience := range []time.Duration{ms, 2 * time.Hour} {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				var slept bool
				took := expect.Timed(func() { slept = Sleep(ctx, wait) })
				expect.Same(t, fmt.Sprint("a sleep of ", wait), []any{slept, took}, []any{wait < patience, min(max(wait, 0), patience)})
				cancel()
			}
		}

		// One that ends at the deadline could pass for a full sleep, if its timer wins the race.
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			expect.Same(t, "a sleep beyond the deadline", Sleep(ctx, time.Second), false)
			expect.Same(t, "one that begins after it", Sleep(ctx, 1), false)
			cancel()
		}
	})
}

func TestACommandOutsideABatchGivesItsOwnResultIfThatComesInTime(t *testing.T) {
	for _, timeout := range testTimeouts {
		onPrimary(t, func(f *fixture) {
			f.link.Timeout = timeout
			ctx := context.WithValue(f.Context(), callerKey{}, "the caller")
			for failure, want := range map[error]error{nil: nil, errReset: errReset, busy: ErrUnavailable, context.DeadlineExceeded: ErrTimeout} {
				for _, latency := range []time.Duration{0, timeout - 1, timeout + 1} {
					what := fmt.Sprintf("%v after %v", failure, latency)
					var result any
					var err error
					took := expect.Timed(func() {
						result, err = withTimeout(ctx, f.link, func(ctx context.Context) (any, error) {
							time.Sleep(latency)
							return ctx.Value(callerKey{}), failure
						})
					})
					expect.Same(f, what, took, min(latency, timeout))
					if latency > timeout {
						expect.Same(f, what, []any{result, err}, []any{nil, ErrTimeout})
						continue
					}
					expect.Is(f, what, err, want)
					expect.Same(f, what, []any{result, errors.Is(err, ErrUnavailable)}, []any{"the caller", failure != nil})
				}
			}
		})
	}
}
