package work

import (
	"context"
	"math"
	"sync"
	"time"
)

// Deadline is the latest deadline of the callers that wait for a load.
type Deadline struct {
	mu     sync.Mutex
	latest time.Time
	none   bool
}

// Include adds a caller.
func (d *Deadline) Include(caller context.Context) {
	deadline, ok := caller.Deadline()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !ok {
		d.none = true
	} else if deadline.After(d.latest) {
		d.latest = deadline
	}
}

// TimeLeft is how long the most patient caller will wait.
func (d *Deadline) TimeLeft() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.none {
		return math.MaxInt64
	}
	return time.Until(d.latest)
}
