package work

import (
	"sync"
	"time"
)

// Renewal calls a function at intervals, and has no goroutine in between.
type Renewal struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	running sync.WaitGroup
}

// RenewEvery starts a renewal. A call that is slow does not delay the next.
func RenewEvery(interval time.Duration, renew func()) *Renewal {
	r := &Renewal{}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(interval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.stopped {
			r.running.Go(renew)
			r.timer.Reset(interval)
		}
	})
	return r
}

// Stop also waits for the calls under way, or one could undo what the caller does next.
// It does nothing on a nil renewal.
func (r *Renewal) Stop() {
	if r == nil {
		return
	}
	r.mu.Lock()
	r.stopped = true
	r.timer.Stop()
	r.mu.Unlock()
	r.running.Wait()
}
