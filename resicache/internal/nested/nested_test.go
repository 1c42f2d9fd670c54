package nested

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

var errNoRow = errors.New("no such row")

func TestOwnerIsThatOfTheInnermostCall(t *testing.T) {
	outer := Enter(t.Context(), "outer")
	for want, ctx := range map[any]context.Context{"outer": outer, "inner": Enter(outer, "inner"), nil: Enter(outer, nil)} {
		if got := Owner(ctx); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if got := Owner(t.Context()); got != nil {
		t.Errorf("got %v outside any call", got)
	}
}

func TestNotFoundIsAFailureOnlyIfItWrapsThatOfANestedRead(t *testing.T) {
	inside := Enter(t.Context(), nil)
	ofNested := Mark(inside, errNoRow)
	type verdict struct{ passed, wrapped, notFound, marked bool }
	for name, row := range map[string]struct {
		err  error
		want verdict
	}{
		"none":             {nil, verdict{}},
		"its own":          {Mark(t.Context(), errNoRow), verdict{notFound: true}},
		"its own, wrapped": {fmt.Errorf("shop: %w", errNoRow), verdict{notFound: true}},
		"passed on":        {ofNested, verdict{passed: true, notFound: true, marked: true}},
		"passed on twice":  {Mark(inside, ofNested), verdict{passed: true, notFound: true, marked: true}},
		"passed outside":   {Mark(t.Context(), Mark(inside, ofNested)), verdict{notFound: true}},
		"wrapped":          {fmt.Errorf("owner: %w", ofNested), verdict{wrapped: true}},
	} {
		err := UserError(row.err, errNoRow)
		got := verdict{Passed(row.err), Wrapped(row.err), errors.Is(err, errNoRow), errors.Is(err, ErrNotFound)}
		if got != row.want || errors.Is(err, fs.ErrClosed) {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
	}
}

func TestVerdictsAreHiddenAndNothingElse(t *testing.T) {
	cause := &fs.PathError{Op: "open", Err: fs.ErrClosed}
	for _, verdict := range []error{errs.ErrNotRun, errs.ErrWriteFailed, errs.ErrNotInvalidated, errs.ErrRolledBack, errs.ErrFenced, errs.ErrMiss, errNoRow} {
		original := errors.Join(verdict, cause)
		err := HideVerdicts(original, errNoRow)
		found, _ := errors.AsType[*fs.PathError](err)
		if errors.Is(err, verdict) || errors.Is(err, fs.ErrExist) || !errors.Is(err, fs.ErrClosed) || found != cause || err.Error() != original.Error() {
			t.Errorf("%v became %#v", original, err)
		}
	}
	if errors.Is(UserError(errs.ErrFenced, errNoRow), errs.ErrFenced) {
		t.Error("a loader's error matches a verdict")
	}
	for _, plain := range []error{nil, cause} {
		if err := HideVerdicts(plain); err != plain { //nolint:errorlint // it must be the very same
			t.Errorf("%v became %#v", plain, err)
		}
	}
}

func TestEveryVerdictIsHiddenWhicheverOthersAreBesideIt(t *testing.T) {
	ofNested := Mark(Enter(t.Context(), nil), errNoRow)
	parts := []error{errs.ErrNotRun, errs.ErrWriteFailed, errs.ErrNotInvalidated, errs.ErrRolledBack, errs.ErrFenced, errs.ErrMiss, ofNested}
	hidden := append([]error{errNoRow, ErrNotFound}, parts[:len(parts)-1]...)
	for subset := range 1 << len(parts) {
		original := fs.ErrClosed
		for i, part := range parts {
			if subset>>i&1 == 1 {
				original = fmt.Errorf("%w: %w", part, original)
			}
		}
		// The last has passed through two calls, of which the outer one has added to it.
		for _, err := range []error{
			HideVerdicts(original, errNoRow, ErrNotFound),
			UserError(original, errNoRow),
			UserError(errors.Join(HideVerdicts(original), errs.ErrRolledBack), errNoRow),
		} {
			for _, verdict := range hidden {
				if errors.Is(err, verdict) || !errors.Is(err, fs.ErrClosed) {
					t.Fatalf("%q matches %q, or has lost its cause", err, verdict)
				}
			}
		}
	}
}

func TestMarkingKeepsAllThatAnErrorSays(t *testing.T) {
	inside := Enter(Enter(t.Context(), "outer"), nil)
	derived, cancel := context.WithCancel(context.WithoutCancel(inside))
	defer cancel()
	original := fmt.Errorf("%w: %w", fs.ErrClosed, errNoRow)
	for _, ctx := range []context.Context{inside, derived} {
		err := Mark(ctx, original)
		if !Passed(err) || !errors.Is(err, fs.ErrClosed) || !errors.Is(err, errNoRow) || err.Error() != original.Error() {
			t.Errorf("%v became %#v", original, err)
		}
		if wrapped := fmt.Errorf("owner: %w", err); !Wrapped(Mark(t.Context(), wrapped)) {
			t.Errorf("%v was unwrapped", wrapped)
		}
	}
}
