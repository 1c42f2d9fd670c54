package write

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// The longest waits between two tries of a Clear: if Redis failed, and if a whole scan was in vain.
const maxClearPause, maxBlindPause = 2 * time.Second, time.Hour

// RetryKeys tries the keys in the backlog once more. What fails again stays there.
func (w *Writer) RetryKeys(ctx context.Context) {
	w.retryTogether(ctx)
	sent := w.backlog.now()
	var tasks []task
	w.backlog.each(func(d *debts) {
		for id, one := range d.keys {
			tasks = append(tasks, task{key: wire.Key{Space: d.space, ID: id}, change: w.changeFor(one), left: one.left})
		}
	})
	slices.SortFunc(tasks, func(a, b task) int { return compareKeys(a.key, b.key) })
	_ = w.apply(ctx, tasks) // each task keeps what failed
	for _, t := range tasks {
		w.backlog.reduce(t, sent)
	}
}

// retryTogether marks and unmarks the keys that go together. If that fails they all stay owed,
// and RetryKeys still invalidates those that it can reach.
func (w *Writer) retryTogether(ctx context.Context) {
	sent := w.backlog.now()
	var keys []wire.Key
	w.backlog.each(func(d *debts) {
		for id, one := range d.keys {
			if one.together {
				keys = append(keys, wire.Key{Space: d.space, ID: id})
			}
		}
	})
	if keys == nil {
		return
	}
	slices.SortFunc(keys, compareKeys)
	if held, err := w.mark(ctx, keys); err == nil {
		w.backlog.separate(keys, sent)
		_ = held.unmark() // a failure is in the backlog
	}
}

func compareKeys(a, b wire.Key) int { return cmp.Compare(a.ID, b.ID) }

// changeFor marks a key while its commit is in doubt. An invalidation would let
// a reader cache the old value, and then the commit could land.
func (w *Writer) changeFor(d debt) *wire.Change {
	if left := d.doubt - w.Link.Now(); left > 0 {
		return wire.MarkInDoubt(left, "")
	}
	return wire.Invalidate
}

// backoff spaces the tries of a Clear, since each may scan all of Redis.
type backoff struct{ pause, due time.Duration }

// RetryDueClears tries to clear each cache that is owed whole, if its pause is over. A call must not overlap another, or RetryAll.
func (w *Writer) RetryDueClears(ctx context.Context) { w.retryClears(ctx, w.Link.Now()) }

// RetryAll gives everything in the backlog a last try.
func (w *Writer) RetryAll(ctx context.Context) {
	w.RetryKeys(ctx)
	w.retryClears(ctx, math.MaxInt64)
}

func (w *Writer) retryClears(ctx context.Context, dueBy time.Duration) {
	var due []*wire.Space
	w.backlog.each(func(d *debts) {
		if d.wholeIsOwed() && d.retry.due <= dueBy {
			due = append(due, d.space)
		}
	})
	for _, space := range due {
		w.retryClear(ctx, space)
	}
}

func (w *Writer) retryClear(ctx context.Context, space *wire.Space) {
	var c *clearing
	w.backlog.edit(space, func(d *debts) {
		if d.wholeIsOwed() && d.clearing == nil {
			d.clearing = w.newClearing(space)
		}
		c = d.clearing
	})
	if c == nil {
		return
	}
	began := w.Link.Now()
	longest := maxClearPause
	if err := c.run(ctx); errors.Is(err, errBlindScan) {
		longest = maxBlindPause
	}
	now := w.Link.Now()
	w.backlog.edit(space, func(d *debts) {
		if d.wholeIsOwed() {
			pause := min(max(2*d.retry.pause, link.Beat), longest)
			d.retry = backoff{pause: pause, due: now + max(pause, 2*(now-began))}
		}
	})
}
