package linearizability

import (
	"cmp"
	"slices"
	"sort"
)

// A group is accesses that are adjacent in any linearization: the write of a value and its reads.
// Absent is not unique, so each deletion, and each read of it, is a group alone.
//
// from is the latest start of a member and to the earliest end. If from < to the group can take
// effect at one instant between them. If not, its value is pinned: held all the time from to until from.
type group struct {
	role              role
	members           []access // the write first
	from, to          int64
	follows, precedes int64
	state             state
}

// Roles are in the order that is best when they fall due together.
type role int

const (
	put role = iota
	deletion
	absentRead
	pinned
)

// groupsOf fails if a value was read but not written, or only later.
func groupsOf(accesses []access) ([]group, bool) {
	var groups []group
	byValue := map[string]int{}
	for i, a := range accesses {
		g := group{members: accesses[i : i+1 : i+1], from: a.from, to: a.to, follows: a.follows, precedes: a.precedes}
		switch {
		case a.value != Absent && !a.write:
			continue
		case a.value != Absent:
			byValue[a.value] = len(groups)
		case a.write:
			g.role = deletion
		default:
			g.role = absentRead
		}
		groups = append(groups, g)
	}
	for _, a := range accesses {
		if a.write || a.value == Absent {
			continue
		}
		i, ok := byValue[a.value]
		if !ok || a.to < groups[i].members[0].from {
			return nil, false
		}
		g := &groups[i]
		g.members = append(g.members, a)
		g.from, g.to = max(g.from, a.from), min(g.to, a.to)
		g.follows = max(g.follows, a.follows)
		if g.to < g.from {
			g.role = pinned
		}
	}
	return groups, true
}

// avoidPins brings forward each end that falls where a value is pinned. It fails if a group lies wholly there.
func avoidPins(groups []group) bool {
	type pin struct{ start, end int64 }
	var pins []pin
	for _, g := range groups {
		if g.role == pinned {
			pins = append(pins, pin{g.to, g.from})
		}
	}
	slices.SortFunc(pins, func(a, b pin) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(pins); i++ {
		if pins[i].start < pins[i-1].end {
			return false
		}
	}
	for i := range groups {
		g := &groups[i]
		n := sort.Search(len(pins), func(i int) bool { return pins[i].start >= g.to })
		if g.role != pinned && n > 0 && g.to < pins[n-1].end {
			if g.to = pins[n-1].start; g.to < g.from {
				return false
			}
		}
	}
	return true
}
