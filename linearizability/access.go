package linearizability

import (
	"fmt"
	"math"
)

// An access is a read or write of one register. Both promises are linearizability of accesses, in
// an order that keeps two rules:
//
//   - Each access takes effect between from and to.
//   - x comes before y if x.precedes < y.follows.
//
// Under Linearizable an access spans its operation, and the second rule is the origin's order of commits.
//
// Under Fresh a write is its commit. A read reaches back to its floor, the start of the latest
// invalidation that had returned when the read began, and may return whatever was held since. The
// second rule puts it after each Update that had returned, wherever that one's commit fell.
type access struct {
	op                int // index in History.Ops
	floor             int // likewise, of the invalidation that set from; or none
	write             bool
	value             string
	from, to          int64
	follows, precedes int64
	turn              int // see operations
}

const (
	none  = -1
	never = math.MaxInt64
)

// Starts are even and ends odd, so operations that share a stamp overlap.
func called(stamp int64) int64   { return 2 * stamp }
func returned(stamp int64) int64 { return 2*stamp + 1 }

// commitSpan is when a write that did not fail reached the origin.
func commitSpan(op Op) (from, to int64) {
	switch {
	case op.Commit != 0:
		return called(op.Commit), returned(op.Commit)
	case op.Outcome == Unknown:
		return called(op.Call), never // taking effect after everything else is the same as not at all
	}
	return called(op.Call), returned(op.Return)
}

// accessesOf turns the operations of one key, given by index, into accesses.
func accessesOf(ops []Op, indexes []int, cleared floors, promise Promise) ([]access, error) {
	accesses := make([]access, 0, len(indexes))
	writers := map[string]int{}
	for _, i := range indexes {
		op := ops[i]
		if op.Kind == Read && op.Outcome == OK || op.mayCommit() {
			accesses = append(accesses, access{op: i, floor: none, write: op.writes(), value: op.Value, precedes: never})
		}
		if op.mayCommit() && op.Value != Absent {
			if first, ok := writers[op.Value]; ok {
				return nil, fmt.Errorf("%w: Ops[%d] and Ops[%d] write the same value to one key", ErrInvalid, first, i)
			}
			writers[op.Value] = i
		}
	}
	if promise == Fresh {
		return boundFresh(accesses, ops, newFloors(ops, indexes), cleared), nil
	}
	return boundLinearizable(accesses, ops), nil
}

func boundLinearizable(accesses []access, ops []Op) []access {
	for i := range accesses {
		a, op := &accesses[i], ops[accesses[i].op]
		a.from, a.to = called(op.Call), returned(op.Return)
		if a.write {
			a.follows, a.precedes = commitSpan(op)
			// A writer that never returned has only its commit to go by, and a commit can land after its caller gave up.
			a.to = max(a.to, a.precedes)
		}
	}
	return accesses
}

func boundFresh(accesses []access, ops []Op, invalidated, cleared floors) []access {
	early := earlyCommits(accesses, ops)
	bounded := accesses[:0]
	for _, a := range accesses {
		op := ops[a.op]
		switch {
		case a.write:
			a.from, a.to = commitSpan(op)
			if op.invalidates() {
				a.precedes = returned(op.Return)
			}
		case early[a.value].before(returned(op.Return)).at > returned(op.Return):
			continue // it saw a write whose commit was yet to be stamped, and nothing is fresher
		default:
			f := later(invalidated.before(op.Call), cleared.before(op.Call))
			a.from, a.floor = f.at, f.op
			a.to, a.follows = returned(op.Return), called(op.Call)
		}
		bounded = append(bounded, a)
	}
	return bounded
}

// earlyCommits allows for the moment between a commit and its stamp. For each value, it gives the
// latest commit stamp among the writes that the origin may have had by some time: those that had been
// called, with no other commit certainly in between.
func earlyCommits(accesses []access, ops []Op) map[string]floors {
	var spans []floor
	for _, a := range accesses {
		if a.write {
			from, to := commitSpan(ops[a.op])
			spans = append(spans, floor{since: to, at: from})
		}
	}
	previous := rising(spans)
	commits := map[string]floors{}
	for _, a := range accesses {
		if op := ops[a.op]; op.Commit != 0 {
			earliest := max(called(op.Call), previous.before(called(op.Commit)).at)
			commits[a.value] = append(commits[a.value], floor{since: earliest, at: called(op.Commit)})
		}
	}
	for value, all := range commits {
		commits[value] = rising(all)
	}
	return commits
}
