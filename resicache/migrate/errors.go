package migrate

import (
	"errors"
	"slices"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// answered reports whether a loader or a read gave a value or an absence.
func answered(err error) bool {
	return err == nil || errors.Is(err, resicache.ErrNotFound) && !nested.Wrapped(err)
}

// loaderError treats the error of a loader that this package called as the new
// cache would: what it says about the loader's own calls, it does not say about ours.
func loaderError(err error) error {
	hidden := []error{resicache.ErrNotRun, resicache.ErrWriteFailed, resicache.ErrNotInvalidated, resicache.ErrFenced, resicache.ErrMiss}
	if nested.Wrapped(err) {
		hidden = append(hidden, resicache.ErrNotFound, nested.ErrNotFound)
	}
	if slices.ContainsFunc(hidden, func(target error) bool { return errors.Is(err, target) }) {
		return &hidingError{err, hidden}
	}
	return err
}

// hidingError has no Unwrap, since errors.Is would look past it.
type hidingError struct {
	err    error
	hidden []error
}

func (e *hidingError) Error() string      { return e.err.Error() }
func (e *hidingError) As(target any) bool { return errors.As(e.err, target) }

func (e *hidingError) Is(target error) bool {
	return !slices.Contains(e.hidden, target) && errors.Is(e.err, target)
}
