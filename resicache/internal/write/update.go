package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// maxNested is how many Updates keep their marks until the one that they are nested in ends.
// Any more are unmarked at once, and their keys are invalidated again when that one ends.
const maxNested = 256

// Update marks the keys, runs commit, and unmarks them. Without the mark, one reader
// could load the committed value, and a later one still hit the old.
//
// An Update inside another's commit may be part of the same transaction, so
// its marks stay until the outer one ends.
func (w *Writer) Update(ctx context.Context, keys []wire.Key, commit func(context.Context) error) error {
	own, err := w.mark(ctx, keys)
	if err != nil {
		return err
	}
	running := &update{held: []*marks{own}}
	inDoubt := true
	defer func() {
		if inDoubt { // it failed or panicked
			leaveAllInDoubt(running.end())
		}
	}()
	err = commit(context.WithValue(ctx, updateKey{}, running))
	rolledBack := errors.Is(err, errs.ErrRolledBack)
	inDoubt = err != nil && !rolledBack
	if rolledBack {
		_ = endAll(running.end(), (*marks).unmark) // likewise
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errs.ErrWriteFailed, nested.HideVerdicts(err))
	}

	held := running.end()
	if outer, found := ctx.Value(updateKey{}).(*update); found {
		// Had the mark been lost, an old value might be cached by now. A failure is in the backlog.
		_ = own.afterCommit(own.placing)
		if outer.adopt(held) {
			return nil
		}
	}
	return repeatIfLost(own.ctx, held, endAll(held, (*marks).unmark))
}

// leaveAllInDoubt invalidates the keys once the commit can land no more: Redis may lose a mark, and a reader
// cache the old value. Those of nested Updates go with the rest, or a page could be built from an old row in between.
func leaveAllInDoubt(held []*marks) {
	for w, keys := range keysByWriter(held) {
		defer w.invalidateAt(w.Link.Now()+w.MarkTTL, keys)
	}
	_ = endAll(held, (*marks).leaveInDoubt) // the caller gets the commit's own error
}

// keysByWriter is needed because two stores share no backlog, so nothing orders the keys of one against the other's.
func keysByWriter(held []*marks) map[*Writer][]wire.Key {
	keys := map[*Writer][]wire.Key{}
	for _, m := range held {
		keys[m.writer] = append(keys[m.writer], m.keys...)
	}
	return keys
}

// repeatIfLost guards against this: Redis loses a row's mark, the old row is cached again, the
// commit lands, a page is unmarked and built from that row, and only then is the row unmarked.
// An unmark that has failed cannot say whether its mark was lost.
func repeatIfLost(ctx context.Context, held []*marks, unmarkErr error) error {
	if unmarkErr == nil && !slices.ContainsFunc(held, func(m *marks) bool { return m.lost.Load() }) {
		return nil
	}
	failure := unmarkErr
	for w, keys := range keysByWriter(held) {
		switch {
		case !mayBeBuiltOnEachOther(keys):
		case unmarkErr != nil:
			_ = w.postponeTogether(keys, unmarkErr) // the caller gets that error
		default:
			failure = cmp.Or(failure, w.InvalidateTogether(ctx, keys))
		}
	}
	return failure
}

// update collects the marks that end with one commit: its own, and those of the Updates nested in it.
type update struct {
	mu    sync.Mutex
	held  []*marks
	extra map[*Writer]*marks // stand for the Updates past maxNested, and are not renewed
	ended bool
}

type updateKey struct{}

// adopt reports whether the marks will end with this update.
func (u *update) adopt(inner []*marks) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended {
		return false
	}
	if len(u.held)+len(inner) > 1+maxNested {
		for _, m := range inner {
			u.remember(m)
		}
		return false
	}
	for _, m := range inner {
		m.outliveCall()
	}
	u.held = append(u.held, inner...)
	return true
}

// remember has the keys of marks that end early changed once more at the end. Otherwise
// a reader could cache the old value before the outer commit, and it would stay.
func (u *update) remember(m *marks) {
	if u.extra == nil {
		u.extra = map[*Writer]*marks{}
	}
	extra := u.extra[m.writer]
	if extra == nil {
		extra = &marks{writer: m.writer, ctx: m.ctx, token: m.token}
		extra.outliveCall()
		u.extra[m.writer] = extra
	}
	extra.keys = append(extra.keys, m.keys...)
}

func (u *update) end() []*marks {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
	return slices.AppendSeq(u.held, maps.Values(u.extra))
}

// endAll ends marks at once, so that they share their round trips, and one timeout if Redis hangs.
func endAll(held []*marks, end func(*marks) error) error {
	failures := make([]error, len(held))
	var others sync.WaitGroup
	for i := 1; i < len(held); i++ {
		others.Go(func() { failures[i] = end(held[i]) })
	}
	failures[0] = end(held[0])
	others.Wait()
	return cmp.Or(failures...)
}
