// Package work runs a store's goroutines: the worker pool, users' functions that
// may hang, the limit on loads, renewals, and the count that Close waits for.
package work

import (
	"sync"
	"time"
)

// maxIdle is how many workers a pool keeps between jobs. Growing a new
// goroutine's stack through a codec or a database driver is a sixth of a miss.
const maxIdle = 256

// Pool runs jobs on reused goroutines, and counts all the work that a shutdown must wait for.
type Pool struct {
	newPanic func(value any, stack []byte) error
	jobs     chan func() // to idle workers; nil dismisses one

	mu        sync.Mutex
	running   int
	idle      int
	drained   chan struct{} // made by Close, and closed once nothing runs
	dismissed bool
}

// NewPool returns a pool that reports a user's panic with newPanic's error.
func NewPool(newPanic func(value any, stack []byte) error) *Pool {
	return &Pool{newPanic: newPanic, jobs: make(chan func(), maxIdle)}
}

// Enter counts new work until Leave. It reports false after Close.
func (p *Pool) Enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained != nil {
		return false
	}
	p.running++
	return true
}

// Extend is Enter for work that other work needs. It is admitted for as long as anything runs.
func (p *Pool) Extend() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained != nil && p.running == 0 {
		return false
	}
	p.running++
	return true
}

// Leave ends what Enter or Extend began.
func (p *Pool) Leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	if p.running == 0 && p.drained != nil {
		close(p.drained)
	}
}

// Go runs a job on a worker, if Extend admits it.
func (p *Pool) Go(job func()) bool {
	if !p.Extend() {
		return false
	}
	p.start(job)
	return true
}

// start takes a job that is counted already.
func (p *Pool) start(job func()) {
	p.mu.Lock()
	reuse := p.idle > 0
	if reuse {
		p.idle--
	}
	p.mu.Unlock()
	if reuse {
		p.jobs <- job
	} else {
		go p.serve(job)
	}
}

func (p *Pool) serve(job func()) {
	for job != nil {
		p.finish(job)
		job = p.awaitJob()
	}
}

func (p *Pool) finish(job func()) {
	defer p.Leave()
	job()
}

// awaitJob returns nil if the worker is not needed.
func (p *Pool) awaitJob() func() {
	p.mu.Lock()
	needed := p.idle < maxIdle && !p.dismissed
	if needed {
		p.idle++
	}
	p.mu.Unlock()
	if !needed {
		return nil
	}
	return <-p.jobs
}

// Close stops admitting new work.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drained = make(chan struct{})
	if p.running == 0 {
		close(p.drained)
	}
}

// Wait follows Close, and returns how much is still running after d.
func (p *Pool) Wait(d time.Duration) int {
	select {
	case <-p.drained:
	case <-time.After(d):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}

// Dismiss ends the idle workers, and each other one when its job is done.
func (p *Pool) Dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dismissed = true
	for range p.idle {
		p.jobs <- nil
	}
	p.idle = 0
}
