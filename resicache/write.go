package resicache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// perform runs a public call that Close must wait for.
func (k *keyspace) perform(ctx context.Context, op Op, keys int, run func(context.Context) error) error {
	if !k.work.enter() {
		return ErrClosed
	}
	defer k.work.leave()
	return k.observe(ctx, op, keys, run)
}

// settle makes a change that follows a commit, and so must not be forgotten.
func (k *keyspace) settle(ctx context.Context, a *action, ids []string) error {
	sent := k.backlog.now()
	changes := k.changesOf(a, ids)
	if err := k.apply(ctx, changes); err != nil {
		return k.postpone(changes, 0, err)
	}
	k.backlog.remove(ids, sent)
	return nil
}

func (k *keyspace) invalidate(ctx context.Context, ids []string) error {
	return k.settle(ctx, invalidation, ids)
}

// update marks the entries while write runs. Without the mark, a reader could
// load the committed value, and a later one still hit the old.
func (k *keyspace) update(ctx context.Context, ids []string, write func(context.Context) error) error {
	own, err := k.mark(ctx, ids)
	if err != nil {
		return err
	}
	scope := &writeScope{held: []*marks{own}}
	committed := false
	defer func() {
		if !committed { // it failed or panicked
			_ = endAll(scope.end(), (*marks).leaveInDoubt) // the caller gets the write's own error
		}
	}()
	if err := write(context.WithValue(ctx, writeScopeKey{}, scope)); err != nil {
		return fmt.Errorf("%w: %w", ErrWriteFailed, nested.HideVerdicts(err))
	}
	committed = true

	held := scope.end()
	if outer, found := ctx.Value(writeScopeKey{}).(*writeScope); found {
		// Had the mark been lost, an old value might be cached by now. A failure is in the backlog.
		_ = k.settle(own.ctx, own.placing, ids)
		if outer.adopt(held) {
			return nil
		}
	}
	return endAll(held, (*marks).unmark)
}

// endAll ends marks at once, so that they share their round trips, and one timeout if Redis hangs.
func endAll(held []*marks, end func(*marks) error) error {
	errs := make([]error, len(held))
	var others sync.WaitGroup
	for i := 1; i < len(held); i++ {
		others.Go(func() { errs[i] = end(held[i]) })
	}
	errs[0] = end(held[0])
	others.Wait()
	return cmp.Or(errs...)
}

// classified reports whether an error already says what became of a write.
func classified(err error) bool {
	return errors.Is(err, ErrWriteFailed) || errors.Is(err, ErrNotInvalidated)
}
