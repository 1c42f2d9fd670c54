package resicache

import (
	"sync"
	"time"
)

// gate counts the work that Close must wait for.
type gate struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // made by close, and closed when nothing runs any more
}

// enter admits new work, unless the gate is closed.
func (g *gate) enter() bool { return g.admit(false) }

// extend admits work on behalf of other work, for as long as any is running.
func (g *gate) extend() bool { return g.admit(true) }

func (g *gate) admit(extending bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle != nil && (!extending || g.running == 0) {
		return false
	}
	g.running++
	return true
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 && g.idle != nil {
		close(g.idle)
	}
}

func (g *gate) close() {
	g.mu.Lock()
	g.idle = make(chan struct{})
	g.running++
	g.mu.Unlock()
	g.leave()
}

// wait follows close, and returns how much is still running after d.
func (g *gate) wait(d time.Duration) int {
	select {
	case <-g.idle:
	case <-time.After(d):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running
}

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

// tasks is the bounded pool for early expiration, with at most one task a key.
type tasks struct {
	mu      sync.Mutex
	claimed map[string]bool
	queue   []func()
	workers int
}

func (t *tasks) claim(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.claimed[id] {
		return false
	}
	if t.claimed == nil {
		t.claimed = map[string]bool{}
	}
	t.claimed[id] = true
	return true
}

func (t *tasks) unclaim(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.claimed, id)
}

// schedule reports false if the task was dropped.
func (s *Store) schedule(task func()) bool {
	t := &s.tasks
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) == s.options.MaxQueuedTasks || !s.work.enter() {
		return false
	}
	if t.workers == s.options.Workers {
		t.queue = append(t.queue, task)
	} else {
		t.workers++
		go s.runTask(task)
	}
	return true
}

// runTask hands on to the next task when it ends, even by Goexit.
func (s *Store) runTask(task func()) {
	defer func() {
		t := &s.tasks
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.queue) == 0 {
			t.workers--
		} else {
			go s.runTask(t.queue[0])
			t.queue[0] = nil
			t.queue = t.queue[1:]
		}
		s.work.leave()
	}()
	task()
}
