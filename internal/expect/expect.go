// Package expect has the checks that the library's tests share. Only tests import it.
package expect

import (
	"errors"
	"reflect"
	"testing"
	"time"
)

// Same fails a test, which goes on, unless two values are deeply equal.
func Same[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Is fails a test, which goes on, unless an error is the wanted one or wraps it.
func Is(tb testing.TB, what string, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Timed returns how long a function took, which is exact in a synctest bubble.
func Timed(run func()) time.Duration {
	began := time.Now()
	run()
	return time.Since(began)
}

// Long marks a test that plays many schedules or moves much data, which takes ten times longer under the race detector.
func Long(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("SKIPPED under -short: make test and make race-all run it")
	}
}
