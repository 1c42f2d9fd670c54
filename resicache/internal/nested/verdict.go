package nested

import (
	"errors"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// HideVerdicts returns the error of a user's function, which then matches no verdict, nor
// any of also. A verdict in it is about a call that the function made, not the call that ran it.
func HideVerdicts(err error, also ...error) error {
	if err == nil {
		return nil
	}
	hidden := append([]error{errs.ErrNotRun, errs.ErrWriteFailed, errs.ErrNotInvalidated, errs.ErrRolledBack, errs.ErrFenced, errs.ErrMiss}, also...)
	if slices.ContainsFunc(hidden, func(target error) bool { return errors.Is(err, target) }) {
		return &hidingError{err, hidden}
	}
	return err
}

// UserError is HideVerdicts for a loader or a handler. If its error wraps a nested
// read's "not found", that is a failure, and no longer matches notFound.
func UserError(err, notFound error) error {
	if Wrapped(err) {
		return HideVerdicts(err, notFound, ErrNotFound)
	}
	return HideVerdicts(err)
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
