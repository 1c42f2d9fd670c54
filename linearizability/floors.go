package linearizability

import (
	"cmp"
	"slices"
	"sort"
)

// A floor says that reads called after the stamp since see nothing older than at, because of op.
type floor struct {
	since, at int64
	op        int
}

// floors rise with since.
type floors []floor

// newFloors finds the floors that some operations, given by index, set under Fresh.
func newFloors(ops []Op, indexes []int) floors {
	var all []floor
	for _, i := range indexes {
		if op := ops[i]; op.invalidates() {
			all = append(all, floor{op.Return, called(max(op.Call, op.Commit)), i})
		}
	}
	return rising(all)
}

func rising(all []floor) floors {
	slices.SortFunc(all, func(a, b floor) int { return cmp.Compare(a.since, b.since) })
	kept := all[:0]
	for _, f := range all {
		if len(kept) == 0 || f.at > kept[len(kept)-1].at {
			kept = append(kept, f)
		}
	}
	return kept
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
