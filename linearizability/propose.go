package linearizability

import (
	"cmp"
	"slices"
	"sort"
)

// The state of a group in a sweep.
type state int

const (
	ahead   state = iota // its time has not come
	waiting              // it may be placed
	forced               // it must be placed, after those that precede it
	placed
)

// propose looks for a linearization in one sweep through time.
//
// Outside the pins only reads of absence remain to be satisfied, so a put can only harm and a
// deletion only help. Both therefore wait until they are due, or precede one that is. When one goes,
// every waiting put that can goes first, where it does no further harm. A read that falls due spends
// the deletion that is needed soonest.
//
// That choice can be wrong if deletions overlap and some have no commit stamp. So a failure is only a suspicion.
func propose(accesses []access) ([]access, bool) {
	groups, ok := groupsOf(accesses)
	if !ok || !avoidPins(groups) {
		return nil, false
	}
	s := sweep{order: make([]access, 0, len(accesses)), absent: true}
	var byStart, byEnd []*group
	for i := range groups {
		g := &groups[i]
		byEnd = append(byEnd, g)
		if g.role != pinned {
			byStart = append(byStart, g)
		}
		if g.precedes != never {
			s.leaders = append(s.leaders, g)
		}
	}
	slices.SortFunc(byStart, func(a, b *group) int { return cmp.Compare(a.from, b.from) })
	slices.SortFunc(byEnd, func(a, b *group) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.role, b.role)) })
	slices.SortFunc(s.leaders, func(a, b *group) int { return cmp.Compare(a.precedes, b.precedes) })

	for _, due := range byEnd {
		for ; len(byStart) > 0 && byStart[0].from < due.to; byStart = byStart[1:] {
			s.start(byStart[0])
		}
		if due.state != placed && !s.force(due) {
			return nil, false
		}
	}
	return s.order, len(s.order) == len(accesses)
}

type sweep struct {
	order       []access
	absent      bool
	puts, reads []*group // started, not placed
	deletions   []*group // likewise, the one needed soonest last
	leaders     []*group // the groups that precede others, in that order
}

func (s *sweep) start(g *group) {
	g.state = waiting
	switch {
	case g.role == put:
		s.puts = append(s.puts, g)
	case g.role == deletion:
		i := sort.Search(len(s.deletions), func(i int) bool { return neededSooner(s.deletions[i], g) })
		s.deletions = slices.Insert(s.deletions, i, g)
	case s.absent && s.blocker(g) == nil:
		s.place(g)
	default:
		s.reads = append(s.reads, g)
	}
}

func neededSooner(a, b *group) bool {
	return cmp.Or(cmp.Compare(min(a.precedes, a.to), min(b.precedes, b.to)), cmp.Compare(a.to, b.to)) < 0
}

// blocker returns a group that must be placed before g, or nil.
func (s *sweep) blocker(g *group) *group {
	for len(s.leaders) > 0 && s.leaders[0].state == placed {
		s.leaders = s.leaders[1:]
	}
	for _, leader := range s.leaders {
		if leader.precedes > g.follows {
			break
		}
		if leader != g && leader.state != placed {
			return leader
		}
	}
	return nil
}

// force places g now, if it can.
func (s *sweep) force(g *group) bool {
	g.state = forced
	for g.state != placed {
		s.placePuts()
		first := s.blocker(g)
		switch {
		case g.state == placed:
			return true
		case first == nil && g.role != absentRead:
			s.placeWrite(g)
			return true
		case first == nil:
			first = s.freeDeletion()
		}
		if first == nil || first.state != waiting || !s.force(first) {
			return false
		}
	}
	return true
}

func (s *sweep) freeDeletion() *group {
	for _, g := range slices.Backward(s.deletions) {
		if s.blocker(g) == nil {
			return g
		}
	}
	return nil
}

// placePuts places the waiting puts, of which each may unblock others.
func (s *sweep) placePuts() {
	for before := 0; before != len(s.puts); {
		before = len(s.puts)
		s.puts = s.placeUnblocked(s.puts)
	}
}

// placeWrite places a pinned group, or a deletion and the reads that waited for one.
func (s *sweep) placeWrite(g *group) {
	s.place(g)
	if g.role != deletion {
		return
	}
	i := len(s.deletions) - 1
	for s.deletions[i] != g {
		i--
	}
	s.deletions = slices.Delete(s.deletions, i, i+1)
	s.reads = s.placeUnblocked(s.reads)
}

// placeUnblocked returns the groups that it could not place.
func (s *sweep) placeUnblocked(groups []*group) []*group {
	blocked := groups[:0]
	for _, g := range groups {
		if s.blocker(g) == nil {
			s.place(g)
		} else {
			blocked = append(blocked, g)
		}
	}
	return blocked
}

func (s *sweep) place(g *group) {
	slices.SortFunc(g.members[1:], func(a, b access) int { return cmp.Compare(a.from, b.from) })
	s.order = append(s.order, g.members...)
	g.state, s.absent = placed, g.members[0].value == Absent
}
