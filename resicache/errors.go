package resicache

import (
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
)

// Match these with [errors.Is]. No error made by this package holds a key or a value.
var (
	// ErrNotFound is how a loader says that there is no such row, and what Get then returns.
	ErrNotFound = errors.New("resicache: not found")
	// ErrMiss is Peek's answer when the cache has none.
	ErrMiss = errs.ErrMiss
	// ErrClosed is returned once the store is closed.
	ErrClosed = errs.ErrClosed
	// ErrInvalid means a bad option, client, key or argument. The message names it.
	ErrInvalid = errs.ErrInvalid
	// ErrTooLarge means a key or batch over its limit, or a value over [Options.MaxValueBytes].
	ErrTooLarge = errs.ErrTooLarge
	// ErrOverloaded means that a load would not get its turn in time, or that a key has too many writers.
	ErrOverloaded = errs.ErrOverloaded
	// ErrLoadTimeout means that a load outlasted [Options.LoadTimeout].
	ErrLoadTimeout = errs.ErrLoadTimeout
	// ErrRefused means that a [Handler] terminated a read and gave no error of its own.
	ErrRefused = errors.New("resicache: a handler refused the load")
	// ErrFenced means that a concurrent write overtook Set, Refresh or a Bloom build, which stored nothing.
	ErrFenced = errs.ErrFenced
	// ErrUnavailable is the cause when Redis did not answer, or answered with an error.
	ErrUnavailable = link.ErrUnavailable

	// ErrNotRun means that Update did not call write. It is safe to retry.
	ErrNotRun = errs.ErrNotRun
	// ErrWriteFailed wraps the error that write returned.
	ErrWriteFailed = errs.ErrWriteFailed
	// ErrNotInvalidated means that the change stands at the origin, but other
	// instances may serve the old value until a background retry lands. Do not
	// repeat the write.
	ErrNotInvalidated = errs.ErrNotInvalidated
)

// PanicError is what callers get when a loader or a handler panics, or calls runtime.Goexit.
type PanicError struct {
	Value any // nil for Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("resicache: runtime.Goexit was called\n%s", e.Stack)
	}
	return fmt.Sprintf("resicache: panic: %v\n%s", e.Value, e.Stack)
}

func newPanicError(value any, stack []byte) error { return &PanicError{Value: value, Stack: stack} }
