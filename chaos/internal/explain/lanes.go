package explain

import (
	"cmp"
	"slices"
)

// A Lane is a column of the timeline: one instance in one part. One instance may play several parts at once.
type Lane struct{ Part, Who string }

type lane struct {
	part   part
	client int
}

// Parts are in the order of their lanes.
type part int

const (
	noPart part = iota
	filling
	writing
	witnessing
	offending
)

var partNames = map[part]string{filling: "The fill", writing: "The write", witnessing: "An earlier read", offending: "The offending read"}

const maxLanes = 4

func (t *teller) laneOf(o *op) lane {
	switch {
	case o == t.read:
		return lane{offending, o.Client}
	case o == t.filler:
		return lane{filling, o.Client}
	case o == t.source && t.outdated():
		return lane{noPart, o.Client}
	case reads(o):
		return lane{witnessing, o.Client}
	}
	return lane{writing, o.Client}
}

func (t *teller) laneOfExchange(e *exchange) lane {
	switch {
	case e == t.lookup, t.filler == t.read && (e == t.fill || e == t.miss):
		return lane{offending, e.Client}
	case e == t.fill, e == t.miss:
		return lane{filling, e.Client}
	case e == t.removal:
		return lane{writing, e.Client}
	}
	return lane{noPart, e.Client}
}

// lanes lists those of the latest major steps. Other steps go across them all.
func (t *teller) lanes() (lanes []lane) {
	for _, s := range slices.Backward(t.steps) {
		if s.major && s.lane.part != noPart && !slices.Contains(lanes, s.lane) && len(lanes) < maxLanes {
			lanes = append(lanes, s.lane)
		}
	}
	slices.SortFunc(lanes, func(a, b lane) int { return cmp.Or(cmp.Compare(a.part, b.part), cmp.Compare(a.client, b.client)) })
	return lanes
}
