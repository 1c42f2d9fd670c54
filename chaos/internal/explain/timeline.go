package explain

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

const (
	maxMinor    = 200 // steps
	maxPromoted = 2   // see carryHoldings
	maxConflict = 8   // operations that are major only because the checker blames them
)

// cast lists the operations whose steps are major.
func (t *teller) cast() []*op {
	cast := []*op{t.read, t.source, t.missed, t.witness, t.invalidation, t.filler}
	if !t.outdated() {
		cast = append(cast, t.conflict[max(0, len(t.conflict)-maxConflict):]...)
	}
	return slices.DeleteFunc(cast, func(o *op) bool { return o == nil })
}

// start is when the race begins. The source may be long before.
func (t *teller) start(cast []*op) int64 {
	start := t.read.Call
	for _, o := range cast {
		if o != t.source {
			start = min(start, o.Call)
		}
	}
	if t.fill != nil {
		start = min(start, t.fill.arrived)
	}
	return start
}

func (t *teller) timeline() (story Story) {
	cast := t.cast()
	from, to := t.start(cast), t.read.Return
	for _, o := range t.ops {
		if major := slices.Contains(cast, o); major || o.Call <= to && max(o.Commit, o.Return) >= from {
			t.addOp(o, major)
		}
	}
	for _, e := range t.exchanges {
		if e.at >= from {
			t.addExchange(e)
		}
	}
	t.addFaults(from, to)
	t.steps = slices.DeleteFunc(t.steps, func(s Step) bool { return !s.major && s.at > to })
	slices.SortStableFunc(t.steps, func(a, b Step) int { return cmp.Compare(a.at, b.at) })
	t.carryHoldings()
	left := t.dropDistantSteps()

	zero, zeroIs := t.zero()
	lanes := t.lanes()
	for i := range t.steps {
		s := &t.steps[i]
		s.Time, s.Who, s.Lane = t.offset(s.at-zero), t.name(s.lane.client), NoLane
		if s.Tone == Fault {
			s.Who = "fault"
		}
		if !s.major {
			story.Minor++
			continue
		}
		s.Number = i + 1 - story.Minor
		s.Lane = slices.Index(lanes, s.lane)
		for _, l := range lanes {
			running := func(o *op) bool { return t.laneOf(o) == l && o.Call <= s.at && s.at <= o.Return }
			s.Busy = append(s.Busy, slices.ContainsFunc(cast, running))
		}
	}
	for _, l := range lanes {
		story.Lanes = append(story.Lanes, Lane{partNames[l.part], t.name(l.client)})
	}
	story.Steps, story.Notes = t.steps, t.notes(zeroIs, left)
	return story
}

// carryHoldings gives each step what was last known. It also makes a few minor steps major: those that
// changed what Redis holds, where a major step would otherwise show the change with no reason.
func (t *teller) carryHoldings() {
	var origin, redis, shown Holding
	var changer *Step
	promoted := 0
	for i := range t.steps {
		s := &t.steps[i]
		if s.Redis != (Holding{}) && s.Redis != redis {
			changer = s
		}
		unexplained := s.major && s.Redis == Holding{} && redis != shown && redis.Tone != ""
		if unexplained && shown != (Holding{}) && promoted < maxPromoted {
			changer.major = true
			promoted++
		}
		origin, redis = cmp.Or(s.Origin, origin), cmp.Or(s.Redis, redis)
		s.Origin, s.Redis = origin, redis
		if s.major {
			shown = redis
		}
	}
}

// dropDistantSteps keeps the minor steps that are nearest to a major one, and returns how many it dropped.
func (t *teller) dropDistantSteps() int {
	var majors, minors []int
	for i, s := range t.steps {
		if s.major {
			majors = append(majors, i)
		} else {
			minors = append(minors, i)
		}
	}
	if len(minors) <= maxMinor {
		return 0
	}
	distance := func(i int) int {
		next := sort.SearchInts(majors, i)
		after, before := majors[min(next, len(majors)-1)], majors[max(next-1, 0)]
		return min(max(after-i, i-after), max(i-before, before-i))
	}
	slices.SortStableFunc(minors, func(a, b int) int { return distance(a) - distance(b) })
	var kept []Step
	for _, i := range slices.Sorted(slices.Values(append(majors, minors[:maxMinor]...))) {
		kept = append(kept, t.steps[i])
	}
	t.steps = kept
	return len(minors) - maxMinor
}

// zero is what times are counted from.
func (t *teller) zero() (stamp int64, what string) {
	switch {
	case !t.outdated():
		return t.read.Call, "the start of the offending read"
	case t.missed.Commit == 0:
		return t.missed.Return, "the return of " + writeOf(t.missed.Value)
	}
	return t.missed.Commit, "the commit of " + written(t.missed.Value)
}

func (t *teller) notes(zeroIs string, dropped int) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(t.Unit != 0, "Time runs down, not to scale, and counts from %s.", zeroIs)
	note(t.Unit == 0, "Time runs down. The history gives no unit, so only the order is known.")
	note(t.missed != nil && t.missed.Commit == 0, "Commits were not seen: each lies somewhere between its write's start and return.")
	note(t.guessed, "The Redis key was found by the timing of the reads and by what it held.")
	note(t.Redis != nil && t.redisKey == "", "No Redis key could be matched to this read, which may have been answered from the process's memory.")
	note(t.Redis != nil && !t.Redis.DroppedUntil.IsZero() && t.fill == nil, "The oldest Redis commands did not fit into memory, and are missing.")
	note(dropped > 0, "%d more events on this key are left out.", dropped)
	return notes
}
