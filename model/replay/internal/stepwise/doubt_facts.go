package stepwise

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Promise goes on to the end of every doubt, and then until the backlog is paid.
func (d *doubtDriver) Promise() error {
	for _, until := range slices.SortedFunc(maps.Values(d.doubts), time.Time.Compare) {
		d.pass(max(time.Until(until)-time.Millisecond, 0))
		d.observe()
	}
	d.release(owing)
	d.pass(doubtMarkTTL + 12*beat) // the backlog's Clear pauses for up to 2 s
	d.promised = d.origin()
	d.reader.peek()
	return d.system.Promise()
}

func (d *doubtDriver) observe() []string {
	entry := d.net.Entry(rowID)
	facts := slices.Concat(d.callFacts(), d.operationFacts())
	marks := d.marksOf(entry)
	for _, m := range marks {
		facts = append(facts, "row is marked by "+m.who+" for "+ticksLeft(m.left, beat))
	}
	for who, until := range d.doubts {
		if len(marks) == 0 && time.Now().Before(until) && !d.willTake("LoseMarks", "") {
			d.breaks("the commit of %s may land for %v more, and there is no mark", who, time.Until(until))
		}
	}

	health := d.own.in.Store.Health()
	owed := health.BypassedCaches+health.Backlog > 0
	if health.BypassedCaches > 0 {
		facts = append(facts, "the cache is owed")
	} else if owed {
		facts = append(facts, "the key is owed")
	}

	switch {
	case entry.Kind != "value":
	case sim.VersionIn(entry.Text) == d.origin():
		facts = append(facts, "row is current")
	default:
		facts = append(facts, "row is stale")
		if !owed && len(d.calls) == 0 {
			d.breaks("a stale value is cached, and the store owes nothing")
		}
	}
	return facts
}

func (d *doubtDriver) operationFacts() (facts []string) {
	for _, op := range d.wire {
		switch {
		case op.ran || op.by == offered:
		case op.Name == "mark":
			life, _ := strconv.Atoi(op.Args(0)[1]) // the store writes only digits
			facts = append(facts, op.by+" sent a mark for "+ticksLeft(time.Duration(life)*time.Millisecond, beat))
		default:
			facts = append(facts, op.by+" sent an invalidation")
		}
	}
	return facts
}
