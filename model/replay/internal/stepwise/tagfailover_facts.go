package stepwise

import (
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Promise holds reads to P1 once the counterexample has let a second pass after the switch.
func (d *tagFailoverDriver) Promise() error {
	d.Violates = "Fresh"
	return d.system.Promise()
}

func (d *tagFailoverDriver) observe() []string {
	d.shards.picked = d.shards.first
	if d.net.Entry(sim.Prefix+d.flightKey()).Kind == "value" {
		d.filled = d.flightKey()
	}
	facts := d.callFacts()
	for _, op := range d.held(flight, "", "") {
		facts = append(facts, "flight sent "+op.Name)
	}
	for _, x := range []string{"a", "b"} {
		facts = append(facts, d.tagFact(x))
		if hits := d.hits[x]; d.accepts[x] && d.filled != "" {
			hits.key = d.filled
			facts = append(facts, hits.hitFacts("a hit on "+x+" gets")...)
		}
	}
	if d.copied != nil {
		facts = append(facts, rowFacts("the copy is", d.copied.localCopy())...)
	}
	return facts
}

func (d *tagFailoverDriver) tagFact(x string) string {
	e := d.on(x).Entry(failingTagID)
	if e.Kind != "tag" {
		return "the tag on " + x + " is " + e.Kind
	}
	if _, known := d.versions[e.Grant]; !known {
		d.lastBorn = time.Now()
	}
	fact := "the tag on " + x + " has " + d.versions.of(e.Grant)
	if d.net.TTL(failingTagID) <= time.Second {
		fact += " for a second"
	}
	return fact
}
