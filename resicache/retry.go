package resicache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
)

// The longest waits between two tries of a Clear: if Redis failed, and if a whole scan was in vain.
const maxClearPause, maxBlindPause = 2 * time.Second, time.Hour

// postpone leaves the steps that failed to the background. The backlog comes first: a
// read either finds the key there, or took its ticket before the copies are forgotten.
func (k *keyspace) postpone(changes []change, doubt time.Duration, cause error) error {
	if k.backlog.add(changes, doubt, k.options.MaxBacklog) {
		return k.postponed(CacheBypassed, nil, cause)
	}
	ids := make([]string, len(changes))
	for i, c := range changes {
		ids[i] = c.id
	}
	return k.postponed(InvalidationPostponed, ids, cause)
}

// postponed takes no ids for the whole cache.
func (k *keyspace) postponed(kind NoticeKind, ids []string, cause error) error {
	k.roster.Forget(k.keysOf(ids))
	k.observers.notice(Notice{Kind: kind, Cache: k.name, Err: cause})
	return fmt.Errorf("%w: %w", ErrNotInvalidated, cause)
}

// keepRetrying gives each cache a turn on each beat, until the store closes.
func (s *Store) keepRetrying(retry func(*keyspace, context.Context)) {
	for link.Sleep(s.closing, link.Beat) {
		for _, k := range s.keyspaces() {
			retry(k, s.closing)
		}
	}
}

// retryKeys leaves what fails again for the next round.
func (k *keyspace) retryKeys(ctx context.Context) {
	sent := k.backlog.now()
	debts := k.backlog.pending()
	if len(debts) == 0 {
		return
	}
	var changes []change
	for _, id := range slices.Sorted(maps.Keys(debts)) {
		c := change{id, invalidation, debts[id].owed}
		// An invalidation would let a reader cache the old value, before the commit in doubt lands.
		if left := debts[id].doubt - k.link.Now(); left > 0 {
			c.action = markInDoubt(left, "")
		}
		changes = append(changes, c)
	}
	_ = k.apply(ctx, changes) // they keep what failed
	k.backlog.reduce(changes, sent)
}

// retryClearIfDue backs off, since a try may scan all of Redis.
func (k *keyspace) retryClearIfDue(ctx context.Context) {
	began := k.link.Now()
	if began < k.nextClear.at {
		return
	}
	longest := maxClearPause
	if errors.Is(k.retryClear(ctx), errBlindScan) {
		longest = maxBlindPause
	}
	if _, owed := k.backlog.size(); !owed {
		k.nextClear = backoff{}
		return
	}
	now := k.link.Now()
	pause := min(max(2*k.nextClear.pause, link.Beat), longest)
	k.nextClear = backoff{pause: pause, at: now + max(pause, 2*(now-began))}
}

// backoff belongs to the goroutine that retries.
type backoff struct{ pause, at time.Duration }

// retryClear leaves a Clear that fails again in the backlog.
func (k *keyspace) retryClear(ctx context.Context) error {
	c := k.backlog.clearToRetry(k.newClearing)
	if c == nil {
		return nil
	}
	return c.run(ctx)
}
