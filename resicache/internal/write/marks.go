package write

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

func (w *Writer) markRenewal() time.Duration { return w.MarkTTL / 3 }

// MarkLifetime is how long a mark lasts if it is not renewed. A writer that dies just before
// a renewal, with the one before that lost, still leaves a whole MarkTTL for its commit to land.
func (w *Writer) MarkLifetime() time.Duration { return w.MarkTTL + 2*w.markRenewal() }

// marks are those of one Update. They are renewed until it ends. If its process dies they
// run out, and leave the entries empty. That needs Redis to keep them: if it evicts the
// mark of a dead writer before the commit takes effect, the old value can be cached.
type marks struct {
	writer  *Writer
	ctx     context.Context // has the caller's values, and never ends: a commit must not be forgotten
	keys    []wire.Key
	token   string
	placing *wire.Change
	renewal *work.Renewal
	lost    atomic.Bool // Redis may have lacked one for a while
	counted bool        // in the pool, because they outlive their call
}

// mark returns nil once no store serves the entries, or can fill them.
func (w *Writer) mark(ctx context.Context, keys []wire.Key) (*marks, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m := &marks{writer: w, ctx: context.WithoutCancel(ctx), keys: keys, token: wire.NewToken()}
	m.placing = wire.Mark(m.token, w.MarkLifetime())
	m.renewal = work.RenewEvery(w.markRenewal(), func() {
		tasks := w.tasksOf(m.placing, keys)
		if err := w.send(m.ctx, tasks); err != nil {
			m.lost.Store(true) // it may have found so, and its reply is gone
		}
		m.noteLoss(tasks)
	})
	tasks := w.tasksOf(m.placing, keys)
	err := w.send(ctx, tasks)
	if err == nil {
		err = w.announceChanged(ctx, tasks)
	}
	if err != nil {
		m.renewal.Stop()
		w.undo(tasks, wire.Unmark(m.token))
		return nil, err
	}
	return m, nil
}

// unmark follows a commit.
func (m *marks) unmark() error {
	defer m.uncount()
	m.renewal.Stop()
	return m.afterCommit(wire.Unmark(m.token))
}

func (m *marks) afterCommit(change *wire.Change) error {
	tasks := m.writer.tasksOf(change, m.keys)
	defer m.noteLoss(tasks)
	return m.writer.afterCommit(m.ctx, tasks)
}

func (m *marks) noteLoss(tasks []task) {
	if slices.ContainsFunc(tasks, func(t task) bool { return t.unmarked }) {
		m.lost.Store(true)
	}
}

// leaveInDoubt follows a commit that failed, but may yet land: the keys stay marked for one MarkTTL.
func (m *marks) leaveInDoubt() error {
	defer m.uncount()
	w := m.writer
	until := w.Link.Now() + w.MarkTTL
	m.renewal.Stop()
	tasks := w.tasksOf(wire.MarkInDoubt(w.MarkTTL, m.token), m.keys)
	if err := w.apply(m.ctx, tasks); err != nil {
		return w.postpone(tasks, debt{doubt: until}, err)
	}
	return nil
}

func (w *Writer) invalidateAt(at time.Duration, keys []wire.Key) {
	time.AfterFunc(at-w.Link.Now(), func() {
		if w.Pool.Enter() {
			defer w.Pool.Leave()
			invalidate := w.Invalidate
			if mayBeBuiltOnEachOther(keys) {
				invalidate = w.InvalidateTogether
			}
			_ = invalidate(link.Background(), keys) // a failure is in the backlog
		}
	})
}

// mayBeBuiltOnEachOther reports whether keys stand for several values, of which one may be loaded from another.
func mayBeBuiltOnEachOther(keys []wire.Key) bool {
	return len(keys) > 1 || len(keys) == 1 && keys[0].Space.HoldsTags()
}

// outliveCall has Close wait for marks that an outer Update will end.
func (m *marks) outliveCall() {
	if !m.counted {
		m.counted = m.writer.Pool.Extend()
	}
}

func (m *marks) uncount() {
	if m.counted {
		m.writer.Pool.Leave()
	}
}
