// Package errs holds the errors that several layers return. Package resicache exports and documents them.
package errs

import (
	"errors"
	"fmt"
)

// Why a call was refused.
var (
	ErrClosed      = errors.New("resicache: the store is closed")
	ErrInvalid     = errors.New("resicache: invalid")
	ErrTooLarge    = errors.New("resicache: too large")
	ErrOverloaded  = errors.New("resicache: overloaded")
	ErrLoadTimeout = errors.New("resicache: the load timed out")
)

// The verdicts, which say what became of one call.
var (
	ErrNotRun         = errors.New("resicache: the write was not run")
	ErrWriteFailed    = errors.New("resicache: the write failed")
	ErrNotInvalidated = errors.New("resicache: committed, but not yet invalidated")
	ErrFenced         = errors.New("resicache: overtaken by a concurrent write")
	ErrRolledBack     = errors.New("resicache: rolled back")
	ErrMiss           = errors.New("resicache: not cached")
)

// Invalid returns an ErrInvalid whose message goes on to name the cause.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w %w", ErrInvalid, fmt.Errorf(format, args...))
}
