package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// sleep is for the script: it ends it if the trial is broken off.
func (t *trial) sleep(d time.Duration) {
	_ = pause(t.ctx, d) // the cause says more
	t.must(context.Cause(t.ctx))
}

// repeat runs step until Options.Duration is over, and at least once.
func (t *trial) repeat(step func()) {
	for start := time.Now(); ; t.sleep(0) {
		if step(); time.Since(start) >= t.opts.Duration {
			return
		}
	}
}

// eventually reports whether ok became true within patience.
func (t *trial) eventually(ok func() bool) bool {
	for start := time.Now(); !ok(); t.sleep(min(time.Since(start)/4, 50*time.Millisecond)) {
		if time.Since(start) > patience {
			return false
		}
	}
	return true
}

func pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// A task is a call that runs beside the script.
type task <-chan struct{}

func (t *trial) start(call func()) task {
	done := make(chan struct{})
	t.calls.Go(func() {
		defer close(done)
		call()
	})
	return done
}

// startMany runs n calls at once.
func (t *trial) startMany(n int, call func(i int)) task {
	return t.start(func() {
		var all sync.WaitGroup
		for i := range n {
			all.Go(func() { call(i) })
		}
		all.Wait()
	})
}

// within reports whether the task ends in time.
func (done task) within(limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// await ends the script as inconclusive unless the task ends.
func (t *trial) await(what string, done task) {
	select {
	case <-done:
	case <-t.ctx.Done():
		t.must(context.Cause(t.ctx))
	case <-time.After(patience):
		t.must(fmt.Errorf("waited %v for %s", patience, what))
	}
}
