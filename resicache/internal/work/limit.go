package work

import (
	"container/list"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

var errTooLate = fmt.Errorf("%w: the load would not get its turn in time", errs.ErrOverloaded)

// Limit is a store's limit on the loaders that run at once. Each needs a slot.
// The slots are shared fairly between caches, and go to loads that can still use them.
type Limit struct {
	slots, maxQueued int
	errFull          error

	mu      sync.Mutex
	held    int
	queued  int
	shares  int
	waiting []*Share // those that have a request
}

// NewLimit returns a limit of so many slots, and so many loads that wait for one.
func NewLimit(slots, maxQueued int) *Limit {
	errFull := fmt.Errorf("%w: at most %d loads run, and %d are queued", errs.ErrOverloaded, slots, maxQueued)
	return &Limit{slots: slots, maxQueued: maxQueued, errFull: errFull}
}

// take returns nil once a new load holds a slot.
func (l *Limit) take(scope *Scope) error {
	r, err := l.takeOrQueue(scope)
	if r == nil {
		return err
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case err := <-r.answer:
			return err
		case <-timer.C:
			if left := l.refuseIfLate(r); left > 0 {
				timer.Reset(left)
			}
		case <-scope.Done():
			return l.withdraw(r)
		}
	}
}

// takeOrQueue returns a request if the load has to wait.
func (l *Limit) takeOrQueue(scope *Scope) (*request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := scope.share
	s.forgetIfIdle()
	switch {
	case !s.waits() && s.mayTake():
		l.hold(s)
		return nil, nil
	case l.queued >= l.maxQueued && !l.makeRoom(s):
		return nil, l.errFull
	}
	return l.enqueue(scope, &s.queue), nil
}

// retake returns nil once a loader that is back from a nested read holds a slot again. It is never refused.
func (l *Limit) retake(scope *Scope) error {
	l.mu.Lock()
	r := l.enqueue(scope, &scope.share.resuming)
	l.mu.Unlock()
	select {
	case err := <-r.answer:
		return err
	case <-scope.Done():
		return l.withdraw(r)
	}
}

// enqueue needs l.mu.
func (l *Limit) enqueue(scope *Scope, queue *list.List) *request {
	if !scope.share.waits() {
		l.waiting = append(l.waiting, scope.share)
	}
	r := &request{scope: scope, since: time.Now(), queue: queue, answer: make(chan error, 1)}
	r.place = queue.PushBack(r)
	l.queued++
	l.dispatch()
	return r
}

// answer takes a request out of its queue. It needs l.mu.
func (l *Limit) answer(r *request, err error) {
	r.queue.Remove(r.place)
	r.place = nil
	l.queued--
	if s := r.scope.share; !s.waits() {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *Share) bool { return other == s })
	}
	r.answer <- err
}

// makeRoom refuses a load of the cache with the longest queue, so that one cache cannot fill the queue for all.
func (l *Limit) makeRoom(s *Share) bool {
	longest := slices.MaxFunc(l.waiting, func(a, b *Share) int { return a.queue.Len() - b.queue.Len() })
	if longest.queue.Len() <= s.queue.Len()+1 {
		return false
	}
	l.answer(oldestIn(&longest.queue), l.errFull)
	return true
}

// refuseIfLate returns how much longer the request can wait, if it still does.
func (l *Limit) refuseIfLate(r *request) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.place == nil {
		return 0
	}
	s := r.scope.share
	left := max(r.scope.timeLeft()-s.timeNeeded(), r.untilStanding())
	if left <= 0 && s.typical > 0 {
		l.answer(r, errTooLate)
	}
	return left
}

// withdraw returns nil if the request had got its slot already.
func (l *Limit) withdraw(r *request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.place != nil {
		l.answer(r, r.scope.Err())
	}
	return <-r.answer
}

// hold needs l.mu.
func (l *Limit) hold(s *Share) {
	l.held++
	s.held++
}

func (l *Limit) giveBack(s *Share) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held--
	s.held--
	l.dispatch()
}

// dispatch hands out the free slots, and refuses the loads that are out of time. It needs l.mu.
func (l *Limit) dispatch() {
	for s := l.neediest(); s != nil; s = l.neediest() {
		l.hold(s)
		l.answer(s.next(), nil)
	}
	for _, s := range slices.Backward(l.waiting) { // answer may remove s
		for s.overbooked() {
			l.answer(oldestIn(&s.queue), errTooLate)
		}
	}
}

// neediest returns the share that holds the fewest slots, of those that wait and may take one.
func (l *Limit) neediest() (best *Share) {
	for _, s := range l.waiting {
		if s.mayTake() && (best == nil || s.held < best.held) {
			best = s
		}
	}
	return best
}
