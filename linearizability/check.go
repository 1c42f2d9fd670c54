package linearizability

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Promise is what a history is checked against.
type Promise string

// The promises, as the package comment states them.
const (
	Fresh        Promise = "P1"
	Linearizable Promise = "P2"
)

// The ways in which a check fails.
var (
	ErrViolation = errors.New("linearizability: promise violated")
	ErrTimeout   = errors.New("linearizability: check timed out")
	ErrTooFew    = errors.New("linearizability: too few successful operations")
	ErrInvalid   = errors.New("linearizability: invalid history")
)

// MaxViolations is the number of violated keys at which a check stops.
const MaxViolations = 5

// Options tunes a check. The zero value is valid.
type Options struct {
	// Timeout bounds the search. The default is one minute.
	Timeout time.Duration
	// MinOps is how many operations must be OK; one of them must always be a read. The default is 100.
	MinOps int
}

// A Result is what a check found.
type Result struct {
	Promise    Promise
	Ops        int // all operations
	Succeeded  int // those that are OK
	Reads      int // the reads among those
	Unknown    int
	Keys       int
	Violations []Violation // one for each violated key, in the order of keys
}

// String gives the counts, and the lines of each violation.
func (r Result) String() string {
	lines := []string{fmt.Sprintf("%s: operations %d (ok %d, unknown %d), keys %d, violations %d",
		r.Promise, r.Ops, r.Succeeded, r.Unknown, r.Keys, len(r.Violations))}
	for _, v := range r.Violations {
		lines = append(lines, v.Lines...)
	}
	return strings.Join(lines, "\n")
}

// Check returns a nil error only if h keeps the promise, had enough successful operations, and was
// checked in full. A bad history or result wraps [ErrViolation], [ErrTimeout], [ErrTooFew] or
// [ErrInvalid]. The error names no key or value: print the Result for those.
func Check(h History, promise Promise, opts Options) (Result, error) {
	result := Result{Promise: promise, Ops: len(h.Ops)}
	if promise != Fresh && promise != Linearizable {
		return result, fmt.Errorf("linearizability: promise %q is neither %s nor %s", promise, Fresh, Linearizable)
	}
	if opts.Timeout < 0 || opts.MinOps < 0 {
		return result, errors.New("linearizability: Options.Timeout and Options.MinOps must not be negative")
	}
	timeout, minOps := cmp.Or(opts.Timeout, time.Minute), cmp.Or(opts.MinOps, 100)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := h.validate(); err != nil {
		return result, err
	}
	byKey, clears := result.count(h)
	cleared := newFloors(h.Ops, clears)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		accesses, err := accessesOf(h.Ops, byKey[key], cleared, promise)
		if err != nil {
			return result, err
		}
		conflict, err := judge(ctx, accesses)
		if err != nil && len(result.Violations) == 0 {
			return result, fmt.Errorf("%w after %v", ErrTimeout, timeout)
		}
		if conflict != nil {
			result.Violations = append(result.Violations, newViolation(h, promise, byKey[key], conflict))
		}
		if err != nil || len(result.Violations) == MaxViolations {
			break
		}
	}
	switch {
	case len(result.Violations) > 0:
		return result, fmt.Errorf("%w: %s, on at least %d of %d keys", ErrViolation, promise, len(result.Violations), result.Keys)
	case result.Succeeded < minOps || result.Reads == 0:
		return result, fmt.Errorf("%w: %d, of which %d reads; need %d, and a read", ErrTooFew, result.Succeeded, result.Reads, minOps)
	}
	return result, nil
}

// count fills in r's counts, and returns the indexes of each key's operations and of the Clears.
func (r *Result) count(h History) (byKey map[string][]int, clears []int) {
	byKey = map[string][]int{}
	for i, op := range h.Ops {
		if op.Kind == Clear {
			clears = append(clears, i)
		} else {
			byKey[op.Key] = append(byKey[op.Key], i)
		}
		switch op.Outcome {
		case OK:
			r.Succeeded++
			if op.Kind == Read {
				r.Reads++
			}
		case Unknown:
			r.Unknown++
		}
	}
	r.Keys = len(byKey)
	return byKey, clears
}
