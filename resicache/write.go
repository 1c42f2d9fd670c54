package resicache

import (
	"context"
	"errors"
	"fmt"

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
			for _, m := range scope.end() {
				m.leaveInDoubt()
			}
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
	var errs []error
	for _, m := range held {
		errs = append(errs, m.unmark())
	}
	return errors.Join(errs...)
}

// classified reports whether an error already says what became of a write.
func classified(err error) bool {
	return errors.Is(err, ErrWriteFailed) || errors.Is(err, ErrNotInvalidated)
}
