package link

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// A timeout is evidence against Redis only if this process could have read the reply. One whose
// CPUs are all busy cannot: a goroutine that the network wakes waits behind every other. So the
// link measures how long it waits for a CPU, and that time does not count towards a timeout.

const (
	// maxStretch is the most that a timeout is lengthened by.
	maxStretch = 10 * time.Second
	// samplesPerTimeout is also how many waits for a CPU fit in a timeout. A call on a new connection needs about six.
	samplesPerTimeout = 10
	minSamplePeriod   = 5 * time.Millisecond
)

// cpuMeter measures how long a goroutine that is ready to run has to wait.
type cpuMeter struct {
	period time.Duration
	yield  func() // runtime.Gosched, except in tests

	mu     sync.Mutex
	waited time.Duration // by all finished samples
	last   time.Duration // by the last of them
	due    time.Duration // when the next sample begins, or the current one began; 0 if there is none
}

func (m *cpuMeter) init(timeout time.Duration) {
	m.period = max(timeout/samplesPerTimeout, minSamplePeriod)
	m.yield = runtime.Gosched
}

// read returns the time spent waiting for a CPU so far, and about how long one wait takes now.
func (m *cpuMeter) read(now time.Duration) (total, lag time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.currentWait(now)
	return m.waited + current, max(m.last, current)
}

// currentWait needs m.mu.
func (m *cpuMeter) currentWait(now time.Duration) time.Duration {
	if m.due == 0 {
		return 0
	}
	return max(now-m.due, 0)
}

// schedule ends the current sample, and notes when the next is due.
func (m *cpuMeter) schedule(now, due time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last = m.currentWait(now)
	m.waited += m.last
	m.due = due
}

// sampleCPU runs the meter until the link is closed.
func (l *Link) sampleCPU() {
	timer := time.NewTimer(l.cpu.period)
	defer timer.Stop()
	for {
		now := l.Now()
		l.cpu.schedule(now, now+l.cpu.period)
		timer.Reset(l.cpu.period)
		select {
		case <-timer.C:
			// A timer's goroutine goes first. One that yields queues with those that the network woke.
			l.cpu.yield()
		case <-l.ctx.Done():
			l.cpu.schedule(l.Now(), 0)
			return
		}
	}
}

// starved reports whether the process is too short of CPU to learn that Redis is back.
func (l *Link) starved() bool {
	_, lag := l.cpu.read(l.Now())
	return lag >= max(l.Timeout/2, Beat)
}

// instant is a point from which a timeout runs. The zero value is when the link was made.
type instant struct {
	at      time.Duration // as Link.Now gives it
	cpuWait time.Duration // the meter's total by then
}

func (l *Link) instant() instant {
	now := l.Now()
	total, _ := l.cpu.read(now)
	return instant{at: now, cpuWait: total}
}

// since is the time from an earlier instant that counts towards a timeout.
func (now instant) since(earlier instant) time.Duration {
	cpuWait := max(now.cpuWait-earlier.cpuWait, 0)
	return now.at - earlier.at - min(cpuWait, maxStretch)
}

// nextCheck is how long to wait before looking again at a timeout with this much left.
// What is left does not shrink while the process waits for a CPU, so a timer set to it alone could spin.
func (l *Link) nextCheck(left time.Duration) time.Duration {
	_, lag := l.cpu.read(l.Now())
	return left + min(lag, l.cpu.period)
}

// await waits for done, until the timeout that runs from start is over or ctx ends.
func (l *Link) await(ctx context.Context, start instant, done <-chan struct{}) error {
	for {
		left := l.Timeout - l.instant().since(start)
		if left <= 0 {
			return ErrTimeout
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(l.nextCheck(left)):
		}
	}
}

// withTimeout runs commands that belong to no batch. It stops waiting at the timeout, or when ctx or the link ends.
func withTimeout[T any](ctx context.Context, l *Link, run func(context.Context) (T, error)) (T, error) {
	var none, result T
	var failure error
	running, cancel := context.WithCancel(l.ctx)
	defer cancel()
	start := l.instant()
	finished := make(chan struct{})
	l.goUnlessClosed(func() {
		result, failure = run(onBehalf{running, ctx})
		close(finished)
		cancel()
	})

	err := l.await(ctx, start, running.Done())
	if err != nil {
		return none, err
	}
	select {
	case <-finished:
		return result, unavailable(failure)
	default: // the link was closed
		return none, ErrTimeout
	}
}
