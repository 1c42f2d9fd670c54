package link

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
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
			expect.Same(f, name, timed(func() { expect.Is(f, name, wait(), ErrTimeout) }), testTimeout)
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
		expect.Same(f, "Close", timed(func() { expect.Same(f, "Close failed", f.link.Close() != nil, true) }), 4*testTimeout)
		time.Sleep(time.Hour)
	})
}

func TestASilentPrimaryIsReportedOnceWithinASecond(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe().answered += Beat // the second runs from when the probe was sent
		f.server.SetFault(hang)
		f.link.running.Go(f.link.watch)
		f.link.Breaker = func(error) {}
		time.Sleep(time.Second - 1)
		f.told()
		time.Sleep(time.Nanosecond)
		f.told("failover certain: false")
		time.Sleep(time.Second)
		f.told()
	})
}
