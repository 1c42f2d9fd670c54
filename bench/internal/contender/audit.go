package contender

import (
	"context"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// Audited is a Cache of ours.
type Audited interface{ Audit() Audit }

// Audit tells whether a cache has been doing the work that was timed.
type Audit struct {
	Store *resicache.Store
	Stats func() resicache.Stats
}

// Ready waits until the local tier, if there is one, keeps copies.
func (a Audit) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for {
		why := a.Store.Health().LocalTier
		if why == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the local tier keeps no copies: %w", why)
		}
	}
}

// Check fails if any read so far went around Redis, or could not store what it loaded.
func (a Audit) Check() error {
	if s := a.Stats(); s.Bypassed+s.WriteBackFailed+s.Unusable+s.WaitTimeouts > 0 {
		return fmt.Errorf("reads went around Redis: %+v", s)
	}
	return nil
}
