package work

import (
	"container/list"
	"fmt"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

const (
	// standing is how long the oldest load has waited when a queue is more than a burst.
	standing = 100 * time.Millisecond
	// heldPerFree makes a cache leave a slot free for others, for every so many that it holds.
	heldPerFree = 8
	// maxStuck is how many abandoned loaders of one key may still be running when another starts.
	maxStuck = 4
)

var (
	errTooLate  = fmt.Errorf("%w: the load would not get its turn in time", errs.ErrOverloaded)
	errStuckKey = fmt.Errorf("%w: %d cancelled loaders of this key are still running", errs.ErrOverloaded, maxStuck)
)

// Share is one cache's part in a [Limit], whose lock guards it.
type Share struct {
	limit    *Limit
	held     int
	queue    list.List           // of *request, oldest first
	typical  time.Duration       // of its recent loads; 0 before the first
	finished time.Time           // when a load last did, without being cancelled
	stuck    map[string][]*Scope // by id, the loaders that were abandoned and still run, oldest first
	unstuck  chan struct{}       // closed when the next of those returns; nil if no load waits for that
}

// NewShare adds a cache to the limit.
func (l *Limit) NewShare() *Share {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shares++
	return &Share{limit: l}
}

// mayTake keeps slots free for other caches. A loader cannot be made to give its
// slot back, so without this a cache whose origin hangs would stop them all.
func (s *Share) mayTake() bool {
	l := s.limit
	free := l.slots - l.held
	switch {
	case free == 0:
		return false
	case l.shares == 1 || s.held == 0:
		return true
	case s.held > heldPerFree*(free-1):
		return false
	}
	progressing := time.Since(s.finished) <= 2*s.typical
	return s.held < l.slots/2 || progressing
}

// next serves a burst in order. Once the queue stands it serves the newest:
// in order, every slot would go to a load whose callers are about to leave.
func (s *Share) next() *request {
	oldest := requestAt(s.queue.Front())
	if time.Since(oldest.since) < standing {
		return oldest
	}
	return requestAt(s.queue.Back())
}

// timeNeeded is what a load should have left when it starts.
func (s *Share) timeNeeded() time.Duration { return s.typical + s.typical/8 }

// overbooked reports whether the oldest load would be out of time before the queue is worked off.
func (s *Share) overbooked() bool {
	if s.queue.Len() == 0 || s.typical == 0 {
		return false
	}
	// A cache that has just begun to wait holds few slots, but gets the next ones that are freed.
	slots := max(s.held, s.limit.slots/len(s.limit.waiting), 1)
	wait := s.typical * time.Duration(s.queue.Len()-1) / time.Duration(slots)
	return requestAt(s.queue.Front()).scope.timeLeft() < wait+s.timeNeeded()
}

// learn follows how long loads take. A cancelled one would have taken at least as long as it ran.
func (s *Share) learn(took time.Duration, cancelled bool) {
	if !cancelled {
		s.finished = time.Now()
	}
	switch {
	case cancelled && (s.typical == 0 || took < s.typical):
	case s.typical == 0:
		s.typical = took
	default:
		took = min(took, 4*s.typical+time.Millisecond) // one outlier must not get a queue refused
		s.typical += (took - s.typical) / 8
	}
}

// awaitAbandoned stops a key whose loader ignores its context from taking one more slot for
// each caller that gives up. Loaders get a moment to notice that they are cancelled. The new
// load waits meanwhile: if it started, enough callers would fill the limit within that moment.
func (s *Share) awaitAbandoned(scope *Scope) error {
	for {
		oneFinished, left := s.stuckFor(scope)
		if oneFinished == nil {
			return nil
		}
		if left <= 0 {
			return errStuckKey
		}
		select {
		case <-oneFinished:
		case <-time.After(left):
		case <-scope.Done():
			return scope.Err()
		}
	}
}

// stuckFor returns nil unless the load's key has too many abandoned loaders, and else how long the oldest may still take.
func (s *Share) stuckFor(scope *Scope) (oneFinished <-chan struct{}, left time.Duration) {
	s.limit.mu.Lock()
	defer s.limit.mu.Unlock()
	stuck := s.stuck[scope.ids[0]]
	if len(scope.ids) > 1 || len(stuck) < maxStuck {
		return nil, 0
	}
	if s.unstuck == nil {
		s.unstuck = make(chan struct{})
	}
	return s.unstuck, standing - time.Since(stuck[0].abandoned)
}

func (s *Share) noteAbandoned(scope *Scope) {
	s.limit.mu.Lock()
	defer s.limit.mu.Unlock()
	if s.stuck == nil {
		s.stuck = map[string][]*Scope{}
	}
	id := scope.ids[0]
	scope.abandoned = time.Now()
	s.stuck[id] = append(s.stuck[id], scope)
}

func (s *Share) noteFinished(scope *Scope) {
	s.limit.mu.Lock()
	defer s.limit.mu.Unlock()
	s.learn(time.Since(scope.started), scope.Err() != nil)
	if scope.abandoned.IsZero() {
		return
	}
	id := scope.ids[0]
	s.stuck[id] = slices.DeleteFunc(s.stuck[id], func(other *Scope) bool { return other == scope })
	if len(s.stuck[id]) == 0 {
		delete(s.stuck, id)
	}
	if s.unstuck != nil {
		close(s.unstuck)
		s.unstuck = nil
	}
}
