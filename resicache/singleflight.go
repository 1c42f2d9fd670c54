package resicache

import (
	"context"
)

// singleFlight answers the misses. Hits that are due go on in their caller's goroutine.
func (c *Cache[K, V]) singleFlight(ctx context.Context, call *call[K, V], items []*item[K, V]) {
	parent := frameOf(ctx)
	misses := only(items, func(it *item[K, V]) bool {
		if !it.answered && parent.loading(it.id) { // it would wait for itself
			it.outcome.Role, it.verdict = Reentrant, Skip
		}
		return !it.answered && it.verdict == Continue
	})
	for len(misses) > 0 {
		misses = c.share(ctx, call, misses, parent != nil)
	}
}

// share waits for a flight for each item, and returns those that need another.
func (c *Cache[K, V]) share(ctx context.Context, call *call[K, V], items []*item[K, V], inLoader bool) (again []*item[K, V]) {
	joined, own := c.join(ctx, call, items)
	defer c.leave(joined)
	if own != nil {
		c.launch(own)
	}
	// Two loaders that each ask for the other's key would wait for one another.
	var impatient <-chan struct{}
	if inLoader {
		limit, cancel := context.WithTimeout(context.Background(), c.options.MaxWait)
		defer cancel()
		impatient = limit.Done()
	}
	patience, cancel := c.halfOf(ctx)
	defer cancel()
	for i, f := range joined {
		it, leader := items[i], f.crew == own
		if patience.Done() != ctx.Done() && !f.unleased && f.stalls(patience) && ctx.Err() == nil {
			it.bypass(context.DeadlineExceeded)
			again = append(again, it)
			continue
		}
		it.verdict, it.outcome.Role = Terminate, Leader
		giveUp := impatient
		if !leader {
			it.outcome.Role, call.followed = Follower, f.crew.ctx
		} else if !f.unleased {
			giveUp = nil
		}
		select {
		case <-f.landed:
		case <-ctx.Done():
		case <-giveUp:
		}
		switch {
		case isClosed(f.landed) && f.again:
			it.unleased, it.seen, it.version = f.item.unleased, f.item.seen, f.item.version
			if f.item.outcome.Bypassed {
				it.bypass(f.item.outcome.Err)
			}
			again = append(again, it)
		case isClosed(f.landed):
			c.take(it, &f.item, f.item.outcome)
		case f.filling.Load():
			c.take(it, &f.item, Outcome{Status: Loaded})
		case ctx.Err() != nil:
			it.fail(LoadFailed, ctx.Err())
		default:
			it.verdict = Skip
		}
	}
	return again
}

// stalls reports whether patience ends before Redis has answered the flight's request for a lease.
func (f *flight[K, V]) stalls(patience context.Context) bool {
	select {
	case <-f.crew.asked:
	case <-f.landed:
	case <-patience.Done():
	}
	return !isClosed(f.crew.asked) && !isClosed(f.landed)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
