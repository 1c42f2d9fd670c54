package work

import (
	"container/list"
	"time"
)

// standing is how long a load waits before its queue is more than a burst. Until
// then it is not refused on an estimate, which the running loads may yet correct.
const standing = 100 * time.Millisecond

// request is a load that waits for a slot.
type request struct {
	scope  *Scope
	since  time.Time
	queue  *list.List
	place  *list.Element // nil once it is answered
	answer chan error    // nil for a slot
}

func oldestIn(queue *list.List) *request { return queue.Front().Value.(*request) }
func newestIn(queue *list.List) *request { return queue.Back().Value.(*request) }

// untilHalfTime is how long until the request has waited for half of the time that it had.
func (r *request) untilHalfTime() time.Duration {
	return (r.scope.timeLeft() - time.Since(r.since)) / 2
}

// untilStanding is shorter for callers with short deadlines, who would be gone by then.
func (r *request) untilStanding() time.Duration {
	return min(standing-time.Since(r.since), r.untilHalfTime())
}
