package resicache

import (
	"sync"
	"time"
)

// renewal calls a function at intervals, and has no goroutine in between.
type renewal struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	running sync.WaitGroup
}

func renewEvery(interval time.Duration, renew func()) *renewal {
	r := &renewal{}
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

// stop also waits for the calls under way, lest one undo what the caller does next.
func (r *renewal) stop() {
	r.mu.Lock()
	r.stopped = true
	r.timer.Stop()
	r.mu.Unlock()
	r.running.Wait()
}
