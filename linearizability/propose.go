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
	role     role
	members  []access // the write first
	from, to int64
	placed   bool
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
		g := group{members: accesses[i : i+1 : i+1], from: a.from, to: a.to}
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
		g.members, g.from, g.to = append(g.members, a), max(g.from, a.from), min(g.to, a.to)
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

// propose looks for a linearization in one sweep through time.
//
// Outside the pins only reads of absence remain to be satisfied, so a put can only harm and a
// deletion only help. Both therefore wait until they are due; when one goes, every waiting put goes
// first, where it does no further harm. A read that falls due spends the deletion that is due soonest.
func propose(accesses []access) ([]access, bool) {
	groups, ok := groupsOf(accesses)
	if !ok || !avoidPins(groups) {
		return nil, false
	}
	var byStart, byEnd []*group
	for i := range groups {
		if byEnd = append(byEnd, &groups[i]); groups[i].role != pinned {
			byStart = append(byStart, &groups[i])
		}
	}
	slices.SortFunc(byStart, func(a, b *group) int { return cmp.Compare(a.from, b.from) })
	slices.SortFunc(byEnd, func(a, b *group) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.role, b.role)) })

	s := sweep{order: make([]access, 0, len(accesses)), absent: true}
	for _, due := range byEnd {
		for ; len(byStart) > 0 && byStart[0].from < due.to; byStart = byStart[1:] {
			s.start(byStart[0])
		}
		if !due.placed && !s.finish(due) {
			return nil, false
		}
	}
	return s.order, len(s.order) == len(accesses)
}

type sweep struct {
	order       []access
	absent      bool
	puts, reads []*group // started, not placed
	deletions   []*group // likewise, the one due soonest last
}

func (s *sweep) start(g *group) {
	switch {
	case g.role == put:
		s.puts = append(s.puts, g)
	case g.role == deletion:
		i := sort.Search(len(s.deletions), func(i int) bool { return s.deletions[i].to < g.to })
		s.deletions = slices.Insert(s.deletions, i, g)
	case s.absent:
		s.place(g)
	default:
		s.reads = append(s.reads, g)
	}
}

// finish places a group that is due, if it can.
func (s *sweep) finish(due *group) bool {
	s.place(s.puts...)
	s.puts = s.puts[:0]
	if due.role == pinned {
		s.place(due)
	}
	for !due.placed {
		last := len(s.deletions) - 1
		if last < 0 {
			return false
		}
		s.place(s.deletions[last])
		s.place(s.reads...)
		s.deletions, s.reads = s.deletions[:last], s.reads[:0]
	}
	return true
}

func (s *sweep) place(groups ...*group) {
	for _, g := range groups {
		slices.SortFunc(g.members[1:], func(a, b access) int { return cmp.Compare(a.from, b.from) })
		s.order = append(s.order, g.members...)
		g.placed, s.absent = true, g.members[0].value == Absent
	}
}
