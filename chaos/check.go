package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/explain"
	"github.com/resicache/resicache-go/linearizability"
)

// historySubject is the Subject of CheckHistory's results.
const historySubject = "history"

// CheckHistory judges a history from anywhere, and explains each violation as the suite does. The result
// has name as its Scenario, and counts the keys that each promise was checked on as Figures.
//
// promises may hold Fresh and Linearizable. With none, it checks what ResiCache would promise: Fresh, and
// Linearizable on the keys whose writes are all updates. The error is for a history or options that are invalid.
func CheckHistory(name string, file linearizability.File, opts linearizability.Options, promises ...Promise) (Result, error) {
	start := time.Now()
	r := Result{Subject: historySubject, Scenario: name, Faults: len(file.Faults)}
	histories := map[Promise]linearizability.History{}
	for _, promise := range promises {
		histories[promise] = file.History
	}
	if len(promises) == 0 {
		histories[Fresh] = file.History
		if updated := updatedKeysOf(file.History); len(updated.Ops) > 0 {
			histories[Linearizable] = updated
		}
	}
	for _, promise := range slices.Sorted(maps.Keys(histories)) {
		if len(promises) == 0 && promise == Linearizable {
			opts.MinOps = 1 // that is a demand on the whole history
		}
		if err := r.check(file, histories[promise], promise, opts); err != nil {
			return r, err
		}
	}
	if _, ok := histories[Linearizable]; !ok && !slices.ContainsFunc(file.Ops, invalidates) {
		r.Reason = cmp.Or(r.Reason, "no update, invalidate or clear succeeded, so P1 demands nothing; P2 would hold reads to the writes")
	}
	switch {
	case len(r.Findings) > 0:
		r.Status, r.Reason = Violated, ""
	case r.Reason != "":
		r.Status = Inconclusive
	default:
		r.Status = Passed
	}
	r.Seconds = seconds(time.Since(start))
	return r, nil
}

// check adds the verdict on history, which is all or part of file.
func (r *Result) check(file linearizability.File, history linearizability.History, promise Promise, opts linearizability.Options) error {
	result, err := linearizability.Check(history, linearizability.Promise(promise), opts)
	r.Ops = max(r.Ops, result.Succeeded)
	r.Figures = append(r.Figures, Figure{fmt.Sprintf("keys checked for %s", promise), float64(result.Keys)})
	switch {
	case len(history.Ops) == 0:
		r.Reason = "the history has no operations"
	case errors.Is(err, linearizability.ErrTooFew), errors.Is(err, linearizability.ErrTimeout):
		r.Reason = cmp.Or(r.Reason, fmt.Sprintf("%s: %v", promise, err))
	case !errors.Is(err, linearizability.ErrViolation):
		return err
	}
	for _, v := range result.Violations {
		finding, err := findingOf(explain.Evidence{File: file, Actor: "client"}, promise, v)
		if err != nil {
			return err
		}
		finding.Count = 1
		r.Findings = append(r.Findings, finding)
	}
	return nil
}

func invalidates(op linearizability.Op) bool {
	return op.Outcome == linearizability.OK && op.Kind != linearizability.Read && op.Kind != linearizability.Write
}

// updatedKeysOf keeps the keys that are updated, read, and never written in another way.
func updatedKeysOf(history linearizability.History) linearizability.History {
	type use struct {
		key  string
		kind linearizability.Kind
	}
	used := map[use]bool{}
	for _, op := range history.Ops {
		if op.Outcome == linearizability.OK || op.Outcome == linearizability.Unknown && op.Kind != linearizability.Read {
			used[use{op.Key, op.Kind}] = true
		}
	}
	history.Ops = slices.DeleteFunc(slices.Clone(history.Ops), func(op linearizability.Op) bool {
		return !used[use{op.Key, linearizability.Update}] || !used[use{op.Key, linearizability.Read}] || used[use{op.Key, linearizability.Write}]
	})
	return history
}
