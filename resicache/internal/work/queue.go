package work

import "sync"

// Queue runs background tasks on a few of a pool's workers.
type Queue struct {
	pool                 *Pool
	maxRunning, maxTasks int

	mu      sync.Mutex
	running int
	tasks   []func()
}

// NewQueue returns a queue that runs up to maxRunning tasks, while up to maxTasks wait.
func (p *Pool) NewQueue(maxRunning, maxTasks int) *Queue {
	return &Queue{pool: p, maxRunning: maxRunning, maxTasks: maxTasks}
}

// Add reports false if the queue is full or the pool is closed.
func (q *Queue) Add(task func()) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tasks) == q.maxTasks || !q.pool.Enter() {
		return false
	}
	if q.running == q.maxRunning {
		q.tasks = append(q.tasks, task)
		return true
	}
	q.running++
	q.start(task)
	return true
}

func (q *Queue) start(task func()) {
	q.pool.start(func() {
		defer q.startNext()
		task()
	})
}

func (q *Queue) startNext() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tasks) == 0 {
		q.running--
		return
	}
	q.start(q.tasks[0])
	q.tasks[0] = nil
	q.tasks = q.tasks[1:]
}
