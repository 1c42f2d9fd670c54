package work

import (
	"container/list"
	"time"
)

const (
	// heldPerFree makes a cache leave a slot free for others, for every so many that it holds.
	heldPerFree = 8
	// forgetAfter is how long a cache can be idle before its last loads say nothing about its next.
	forgetAfter = 10 * time.Second
)

// Share is one cache's part in a [Limit], whose lock guards it.
type Share struct {
	limit    *Limit
	held     int
	queue    list.List     // of *request: new loads, oldest first
	resuming list.List     // likewise, of loaders that are back from a nested read
	typical  time.Duration // for which its recent loads held a slot; 0 if there are none
	finished time.Time     // when a load last did, without being cancelled

	abandoned abandoned
}

// NewShare adds a cache to the limit.
func (l *Limit) NewShare() *Share {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shares++
	return &Share{limit: l}
}

func (s *Share) waits() bool { return s.queue.Len() > 0 || s.resuming.Len() > 0 }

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

// next serves loads in order while there is time for that, and else the newest.
// In order, under overload, every slot would go to a load whose callers are about to leave.
func (s *Share) next() *request {
	if s.resuming.Len() > 0 {
		return oldestIn(&s.resuming)
	}
	oldest, newest := oldestIn(&s.queue), newestIn(&s.queue)
	if oldest.untilHalfTime() <= 0 || s.outlasts(newest) {
		return newest
	}
	return oldest
}

// timeNeeded is what a load should have left when it starts.
func (s *Share) timeNeeded() time.Duration { return s.typical + s.typical/8 }

// outlasts reports whether a request would be out of time before the whole queue is worked off.
func (s *Share) outlasts(r *request) bool {
	// A cache that has just begun to wait holds few slots, but gets the next ones that are freed.
	slots := max(s.held, s.limit.slots/len(s.limit.waiting), 1)
	wait := s.typical * time.Duration(s.queue.Len()-1) / time.Duration(slots)
	return r.scope.timeLeft() < wait+s.timeNeeded()
}

// overbooked reports whether the queue is too long in either order, so that its oldest load should be refused now.
func (s *Share) overbooked() bool {
	if s.queue.Len() == 0 || s.typical == 0 {
		return false
	}
	oldest, newest := oldestIn(&s.queue), newestIn(&s.queue)
	return oldest.untilStanding() <= 0 && s.outlasts(oldest) && s.outlasts(newest)
}

// learn follows how long loads take.
func (s *Share) learn(took time.Duration) {
	s.limit.mu.Lock()
	defer s.limit.mu.Unlock()
	s.finished = time.Now()
	if s.typical == 0 {
		s.typical = took
		return
	}
	took = min(took, 4*s.typical+time.Millisecond) // one outlier must not get a queue refused
	s.typical += (took - s.typical) / 8
}

func (s *Share) forgetIfIdle() {
	if s.held == 0 && time.Since(s.finished) > forgetAfter {
		s.typical = 0
	}
}
