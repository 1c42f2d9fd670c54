package linearizability

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
)

// An access is a read or write of one register, which must take effect between from and to.
//
// Both promises are linearizability of accesses. Under Linearizable an access spans its operation.
// Under Fresh a write ends at its commit, and a read reaches back to its floor: the start of the
// latest invalidation that had returned when the read began. It may return whatever was held since.
type access struct {
	op       int // index in History.Ops
	floor    int // likewise, of the invalidation that set from; or none
	write    bool
	value    string
	from, to int64
	turn     int // see operations
}

const (
	none  = -1
	never = math.MaxInt64
)

// The events that share a stamp, in order. Starts are even and ends odd, so the two never tie.
func called(stamp int64) int64    { return 4 * stamp }
func committed(stamp int64) int64 { return 4*stamp + 1 }
func visible(stamp int64) int64   { return 4*stamp + 2 }
func returned(stamp int64) int64  { return 4*stamp + 3 }

// accessesOf turns the operations of one key, given by index, into accesses.
func accessesOf(ops []Op, indexes []int, cleared floors, promise Promise) ([]access, error) {
	invalidated := newFloors(ops, indexes)
	accesses := make([]access, 0, len(indexes))
	writers := map[string]int{}
	for _, i := range indexes {
		op := ops[i]
		a := access{op: i, floor: none, write: op.writes(), value: op.Value, from: called(op.Call), to: returned(op.Return)}
		switch {
		case op.Kind == Read && op.Outcome == OK:
			if promise == Fresh {
				f := later(invalidated.before(op.Call), cleared.before(op.Call))
				a.from, a.floor = f.at, f.op
			}
		case !a.write || op.Outcome == Failed:
			continue
		case promise == Fresh && op.Commit != 0:
			a.to = committed(op.Commit)
		case op.Commit != 0 && op.Return != 0:
			a.to = returned(max(op.Commit, op.Return)) // it did happen, whatever its caller heard
		case op.Outcome == Unknown:
			a.to = never // taking effect after everything else is the same as not at all
		case promise == Fresh && op.Kind == Update:
			return nil, fmt.Errorf("%w: Ops[%d]: %s needs the commit of a successful update; call Pending.Committed", ErrInvalid, i, Fresh)
		}
		if a.write && a.value != Absent {
			if first, ok := writers[a.value]; ok {
				return nil, fmt.Errorf("%w: Ops[%d] and Ops[%d] write the same value to one key", ErrInvalid, first, i)
			}
			writers[a.value] = i
		}
		accesses = append(accesses, a)
	}
	return accesses, nil
}

// A floor says that reads called after the stamp since see nothing older than at, because of op.
type floor struct {
	since, at int64
	op        int
}

// floors rise with since.
type floors []floor

func newFloors(ops []Op, indexes []int) floors {
	var all floors
	for _, i := range indexes {
		switch op := ops[i]; {
		case op.Outcome != OK:
		case op.Kind == Invalidate || op.Kind == Clear:
			all = append(all, floor{op.Return, called(op.Call), i})
		case op.Kind == Update:
			all = append(all, floor{op.Return, visible(op.Commit), i})
		}
	}
	slices.SortFunc(all, func(a, b floor) int { return cmp.Compare(a.since, b.since) })
	rising := all[:0]
	for _, f := range all {
		if len(rising) == 0 || f.at > rising[len(rising)-1].at {
			rising = append(rising, f)
		}
	}
	return rising
}

func (f floors) before(call int64) floor {
	n := sort.Search(len(f), func(i int) bool { return f[i].since >= call })
	if n == 0 {
		return floor{op: none}
	}
	return f[n-1]
}

func later(a, b floor) floor {
	if b.at > a.at {
		return b
	}
	return a
}
