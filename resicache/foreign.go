package resicache

import (
	"errors"
	"slices"
)

// verdicts are the errors that say what became of one call. When a user's function
// returns one, it is about a call that the function made, not about the call that ran it.
var verdicts = []error{ErrNotRun, ErrWriteFailed, ErrNotInvalidated, ErrFenced, ErrMiss}

// foreign returns the error of a user's function, which then matches no verdict.
func foreign(err error) error { return hiding(err, verdicts...) }

// hiding returns err with its text and its chain, less the hidden errors.
func hiding(err error, hidden ...error) error {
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
