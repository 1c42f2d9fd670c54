package resicache

import (
	"sync"
)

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
