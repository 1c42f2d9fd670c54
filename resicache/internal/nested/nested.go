// Package nested tells a user's function's own "not found" from that of a read
// which the function made. An order whose owner is missing is not itself missing.
package nested

import (
	"context"
	"errors"
)

// ErrNotFound is matched by a marked error, and by any error that wraps one.
var ErrNotFound = errors.New("resicache: a nested read found nothing")

type scopeKey struct{}

// scope is a struct so that a nil owner still hides the scopes around it.
type scope struct{ owner any }

// Enter returns the context for one call of a user's function. The owner may be nil.
func Enter(ctx context.Context, owner any) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope{owner})
}

// Owner returns the owner of the innermost call that ctx was made for, or nil.
func Owner(ctx context.Context) any {
	innermost, _ := ctx.Value(scopeKey{}).(scope)
	return innermost.owner
}

// Mark returns the error for a read that found nothing. If ctx comes from Enter,
// it is marked. Otherwise it is not, so that its caller can compare it with ==.
func Mark(ctx context.Context, notFound error) error {
	if earlier, ok := notFound.(*marked); ok { //nolint:errorlint // only the outermost error can be unwrapped
		notFound = earlier.error
	}
	if ctx.Value(scopeKey{}) == nil {
		return notFound
	}
	return &marked{notFound}
}

// Passed reports whether a function returned a nested read's "not found" as it was.
func Passed(err error) bool {
	_, ok := err.(*marked) //nolint:errorlint // a wrapped one means something else
	return ok
}

// Wrapped reports whether a function made its error from a nested read's "not found".
func Wrapped(err error) bool { return !Passed(err) && errors.Is(err, ErrNotFound) }

type marked struct{ error }

func (m *marked) Unwrap() error        { return m.error }
func (m *marked) Is(target error) bool { return target == ErrNotFound }
