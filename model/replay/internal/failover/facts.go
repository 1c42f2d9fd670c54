package failover

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

const filterID = "rc:{" + sim.Rows + "}:bloom"

// Offsets in a record and in a filter.
const (
	identitySize, atYoungUntil = 8, 32
	atIdentity, atBits         = 2, 64
)

// note adds a fact of this step.
func (d *driver) note(format string, args ...any) {
	d.events = append(d.events, fmt.Sprintf(format, args...))
}

func (d *driver) Facts() []string {
	facts := slices.Clone(d.events)
	for _, name := range names {
		for _, fact := range d.serverFacts(d.named[name]) {
			facts = append(facts, name+" "+fact)
		}
	}
	for _, s := range d.stores {
		if s.fill != nil {
			facts = append(facts, fmt.Sprint("sent fill v", sim.VersionIn(strings.Join(s.fill.Args(0), ""))))
		}
	}
	return facts
}

func (d *driver) get(x *sim.Server, id string) string {
	return strings.Join(d.on(x).Do("get", id).Texts, "")
}

func (d *driver) serverFacts(x *sim.Server) (facts []string) {
	e := d.on(x).Entry(id)
	if e.Kind == "mark" {
		facts = append(facts, "has a mark")
	}
	record := d.get(x, recordID)
	if record == "" {
		return facts
	}
	facts = append(facts, "has a record"+when(record == d.get(d.other(x), recordID), " like the other's"))
	youngUntil, _ := strconv.ParseInt(record[atYoungUntil:], 10, 64) // 0 would differ from the spec
	if time.Now().UnixMilli() < youngUntil {
		facts = append(facts, "is young")
	}
	identity := record[:identitySize]
	if e.Identity == identity {
		row := when(e.Kind == "value", fmt.Sprint(" v", sim.VersionIn(e.Text)))
		facts = append(facts, "has a "+e.Kind+row+when(d.on(x).TTL(id) <= time.Second, " that ends"))
	}
	if filter := d.get(x, filterID); filter != "" && strings.HasPrefix(filter[atIdentity:], identity) {
		facts = append(facts, "has a filter"+when(strings.Trim(filter[atBits:], "\x00") != "", " with the key"))
	}
	return facts
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
