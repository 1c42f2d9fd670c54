package resicache

import (
	"context"
	"errors"

	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

var errBatchNotFound = errors.New("resicache: a batch loader returned ErrNotFound: leave missing keys out of its map instead")

// errorFor returns the error of a call on one key, as its caller is to see it.
// If the caller is a loader, a "not found" is marked, and is then never cached as
// the loader's own. Only a load of the loader's own key is its own answer.
func (it *item[K, V]) errorFor(ctx context.Context, err error) error {
	if err == nil || !errors.Is(err, ErrNotFound) {
		return err
	}
	if it.outcome.Role == Reentrant && work.ScopeOf(ctx).LoadsOnly(it.id) {
		return err
	}
	return nested.Mark(ctx, err)
}

// batchError returns the error of a batch loader. It is never "not found": it
// does not say which key is missing, and the others may exist.
func batchError(err error) error {
	switch {
	case errors.Is(err, nested.ErrNotFound):
		return nested.HideVerdicts(err, ErrNotFound, nested.ErrNotFound)
	case errors.Is(err, ErrNotFound):
		return errBatchNotFound
	}
	return nested.HideVerdicts(err)
}
