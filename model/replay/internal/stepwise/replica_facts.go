package stepwise

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Promise gives a loader that never asks the lag, and then holds it to P1.
func (d *replicaDriver) Promise() error {
	if !d.asks {
		d.finishCalls()
		d.pass(d.lag + time.Millisecond)
		d.Violates = "Fresh"
	}
	return d.system.Promise()
}

func (d *replicaDriver) observe() []string {
	// The spec's last step is the same for a flight that fills, releases, or has no grant.
	wire := slices.DeleteFunc(d.wireFacts(), func(fact string) bool {
		return fact == "flight sent fill row" || fact == "flight sent release row"
	})
	return slices.Concat(wire, d.callFacts(), d.flightFacts(), d.rowFacts(), d.tagFacts(slot, d.ids[slot]), d.tagFacts(tag, tagID))
}

func (d *replicaDriver) flightFacts() []string {
	switch {
	case d.flight == nil:
	case d.flight.done || d.find(flight, "", row) != nil && d.find(flight, "acquire", row) == nil:
		return rowFacts("flight has loaded", d.loaded)
	case d.flight.pausedAt == loading && d.asks:
		return []string{"MustReadPrimary is " + strconv.FormatBool(d.told)}
	}
	return nil
}

// rowFacts has a value only if it is a hit: the spec drops one that is outdated.
func (d *replicaDriver) rowFacts() []string {
	entry := d.net.Entry(rowID)
	facts := slices.Concat(d.markFacts(row, entry), d.cacheOf(flight).hitFacts("a hit gets"))
	switch {
	case entry.Kind == "lease" && !d.isForeign(entry):
		facts = append(facts, "row is leased")
	case entry.Kind == "value" && len(facts) > 0 && d.endsWithinLag():
		facts = append(facts, "row ends within the lag")
	}
	return facts
}

func (d *replicaDriver) endsWithinLag() bool {
	left := d.net.TTL(rowID)
	return left >= 0 && left <= d.lag
}

func (d *replicaDriver) isForeign(e sim.Entry) bool { return e.Identity != d.Servers[0].Identity() }

func (d *replicaDriver) tagFacts(key, id string) []string {
	e := d.net.Entry(id)
	switch e.Kind {
	case "empty":
		return []string{key + " is missing"}
	case "mark":
		return d.markFacts(key, e)
	}
	const stampSize = 16
	stamp, _ := strconv.ParseInt(e.Grant[len(e.Grant)-stampSize:], 10, 64) // the scripts write only digits
	age := min(int((time.Since(time.UnixMicro(stamp))+time.Millisecond)/replicaTick), d.Constants.Int("Lag"))
	return []string{fmt.Sprintf("%s is a %s aged %d", key, d.kindOf(id, e), age)}
}

// kindOf tells a young primary's version by its short life. It then keeps that version, since in the spec only Evict ends one.
func (d *replicaDriver) kindOf(id string, e sim.Entry) string {
	if d.isForeign(e) {
		return "foreign version"
	}
	if !slices.Contains(d.young, e.Grant) && d.net.TTL(id) <= time.Second {
		d.young = append(d.young, e.Grant)
		d.net.Do("pexpire", id, millis(long))
	}
	if slices.Contains(d.young, e.Grant) {
		return "young version"
	}
	return "version"
}
