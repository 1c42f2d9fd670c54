package bloomguard

import (
	"fmt"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// Offsets in a stored filter.
const atState, atGrant, atBits = 1, 2, 64

func (d *driver) Facts() []string {
	facts := []string{d.filterFact(), fmt.Sprint("marked for ", replay.Ticks(d.net.TTL(sim.Prefix+key), d.tick))}
	if d.rejected {
		facts = append(facts, "a read is rejected")
	} else {
		facts = append(facts, "a read passes")
	}
	if d.writer.succeeded() {
		facts = append(facts, "the write has returned")
	}
	for name, b := range d.builders {
		facts = append(facts, b.facts(name)...)
	}
	return facts
}

func (d *driver) filterFact() string {
	filter := strings.Join(d.net.Do("get", filterID).Texts, "")
	if filter == "" {
		return "filter missing"
	}
	fact := "filter " + map[byte]string{'B': "building", 'R': "ready"}[filter[atState]]
	for name, b := range d.builders {
		if b.token == sim.TokenOf(filter[atGrant:]) {
			fact += " by " + name
		}
	}
	if strings.Trim(filter[atBits:], "\x00") != "" { // there is no other key
		fact += " with the key"
	}
	return fact
}

func (b *builder) facts(name string) (facts []string) {
	if b.scanning.Load() {
		facts = append(facts, "scanning "+name)
	}
	if b.sent != nil && b.sent.Name != "bloom_begin" { // in the spec, that is as good as not begun
		facts = append(facts, "sent "+name+" "+strings.TrimPrefix(b.sent.Name, "bloom_"))
	}
	for script := range b.late {
		facts = append(facts, "late "+name+" "+strings.TrimPrefix(script, "bloom_"))
	}
	switch err, returned := b.call.Result(); {
	case !returned || b.wasOver:
	case err == nil:
		facts = append(facts, "returned "+name+" ok")
	default:
		facts = append(facts, "returned "+name+" error")
	}
	return facts
}
