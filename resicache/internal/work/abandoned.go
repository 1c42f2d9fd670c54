package work

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

const (
	// maxAbandoned is how many abandoned loaders of one key may still be running when another starts.
	maxAbandoned = 4
	// timeToNotice is how long a loader may take to return once it is cancelled.
	timeToNotice = 100 * time.Millisecond
	// firstRetry is how long after that limit is reached the key may try again. It doubles with each loader more.
	firstRetry = 5 * time.Second
)

var errStuckKey = fmt.Errorf("%w: %d cancelled loaders of this key are still running", errs.ErrOverloaded, maxAbandoned)

// abandoned is a cache's loaders that nobody waits for, and that still run. Without a limit
// on them, a key whose loader ignores its context would take one more slot for each caller that gives up.
type abandoned struct {
	mu       sync.Mutex
	since    map[string][]time.Time // by id, oldest first
	returned chan struct{}          // closed when the next one returns; nil if no load waits for that
}

func (a *abandoned) add(id string) time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.since == nil {
		a.since = map[string][]time.Time{}
	}
	now := time.Now()
	a.since[id] = append(a.since[id], now)
	return now
}

// remove takes the time that add returned.
func (a *abandoned) remove(id string, since time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := slices.Index(a.since[id], since)
	a.since[id] = slices.Delete(a.since[id], at, at+1)
	if len(a.since[id]) == 0 {
		delete(a.since, id)
	}
	if a.returned != nil {
		close(a.returned)
		a.returned = nil
	}
}

// admit returns nil once a key may start another load. It waits while its loaders may be about to return.
func (a *abandoned) admit(ctx context.Context, id string) error {
	for {
		returned, left := a.blocking(id)
		if returned == nil {
			return nil
		}
		if left <= 0 {
			return errStuckKey
		}
		select {
		case <-returned:
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// blocking returns nil if the key may start a load, and else how long its oldest loader may still take.
func (a *abandoned) blocking(id string) (returned <-chan struct{}, left time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	since := a.since[id]
	if len(since) < maxAbandoned {
		return nil, 0
	}
	// Loaders that never return must not block their key for good: the origin may have recovered.
	const mostDoublings = 10
	if time.Since(since[len(since)-1]) >= firstRetry<<min(len(since)-maxAbandoned, mostDoublings) {
		return nil, 0
	}
	if a.returned == nil {
		a.returned = make(chan struct{})
	}
	return a.returned, timeToNotice - time.Since(since[0])
}
