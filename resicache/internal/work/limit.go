package work

import (
	"container/list"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// Limit is a store's limit on the loaders that run at once. Each needs a slot.
// The slots are shared fairly between caches, and go to loads that can still use them.
type Limit struct {
	slots, maxQueued int
	errFull          error

	mu       sync.Mutex
	held     int
	queued   int
	shares   int
	waiting  []*Share  // those with a queue
	resuming list.List // of *request: loaders that are back from a nested read
}

// NewLimit returns a limit of so many slots, and so many loads that wait for one.
func NewLimit(slots, maxQueued int) *Limit {
	errFull := fmt.Errorf("%w: at most %d loads run, and %d are queued", errs.ErrOverloaded, slots, maxQueued)
	return &Limit{slots: slots, maxQueued: maxQueued, errFull: errFull}
}

// request is a load that waits for a slot.
type request struct {
	scope  *Scope
	since  time.Time
	place  *list.Element // nil once it is answered
	answer chan error    // nil for a slot
}

func newRequest(scope *Scope, queue *list.List) *request {
	r := &request{scope: scope, since: time.Now(), answer: make(chan error, 1)}
	r.place = queue.PushBack(r)
	return r
}

func requestAt(place *list.Element) *request { return place.Value.(*request) }

// take returns nil once the load holds a slot.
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
			l.withdraw(r)
			return <-r.answer
		}
	}
}

// takeOrQueue returns a request if the load has to wait.
func (l *Limit) takeOrQueue(scope *Scope) (*request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := scope.share
	switch {
	case s.queue.Len() == 0 && s.mayTake():
		l.hold(s)
		return nil, nil
	case l.queued == l.maxQueued && !l.makeRoom(s):
		return nil, l.errFull
	}
	if s.queue.Len() == 0 {
		l.waiting = append(l.waiting, s)
	}
	l.queued++
	r := newRequest(scope, &s.queue)
	l.dispatch()
	return r, nil
}

// makeRoom refuses a load of the cache with the longest queue, so that one cache cannot fill the queue for all.
func (l *Limit) makeRoom(s *Share) bool {
	longest := slices.MaxFunc(l.waiting, func(a, b *Share) int { return a.queue.Len() - b.queue.Len() })
	if longest.queue.Len() <= s.queue.Len()+1 {
		return false
	}
	l.answer(requestAt(longest.queue.Front()), l.errFull)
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
	left := r.scope.timeLeft() - s.timeNeeded()
	if left <= 0 && s.typical > 0 {
		l.answer(r, errTooLate)
	}
	return left
}

func (l *Limit) withdraw(r *request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.place != nil {
		l.answer(r, r.scope.Err())
	}
}

// answer takes a request out of its share's queue. It needs l.mu.
func (l *Limit) answer(r *request, err error) {
	s := r.scope.share
	s.queue.Remove(r.place)
	r.place = nil
	l.queued--
	if s.queue.Len() == 0 {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *Share) bool { return other == s })
	}
	r.answer <- err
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
	for l.held < l.slots && l.resuming.Len() > 0 {
		r := l.resuming.Remove(l.resuming.Front()).(*request)
		r.place = nil
		l.hold(r.scope.share)
		r.answer <- nil
	}
	for s := l.neediest(); s != nil; s = l.neediest() {
		l.hold(s)
		l.answer(s.next(), nil)
	}
	for _, s := range slices.Backward(l.waiting) { // answer may remove s
		for s.overbooked() {
			l.answer(requestAt(s.queue.Front()), errTooLate)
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

// retake gets a loader that is half done its slot again, before any new load. It reports false if the load ends first.
func (l *Limit) retake(scope *Scope) bool {
	l.mu.Lock()
	r := newRequest(scope, &l.resuming)
	l.dispatch()
	l.mu.Unlock()
	select {
	case err := <-r.answer:
		return err == nil
	case <-scope.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.place != nil {
		l.resuming.Remove(r.place)
	}
	return r.place == nil
}
