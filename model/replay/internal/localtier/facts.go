package localtier

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/replay"
)

// Offsets in an announcement or an acknowledgement.
const atSequence, atSender = 24, 40

func (d *driver) Facts() []string {
	facts := d.rosterFacts()
	for _, s := range d.stores {
		if s.member != nil {
			facts = append(facts, d.memberFacts(s)...)
		}
		if s.writer != nil {
			facts = append(facts, s.Name+" is at "+s.pc())
		}
	}
	return facts
}

func (d *driver) rosterFacts() (facts []string) {
	roster := map[string]string{}
	for pair := range slices.Chunk(d.net.Do("hgetall", rosterID).Texts, 2) {
		roster[pair[0]] = pair[1]
	}
	if len(roster) == 0 {
		return nil
	}
	facts = append(facts, fmt.Sprintf("roster at %d.%s", d.incarnation(roster["incarnation"]), roster["sequence"]))
	countdown := func(what, deadline string) {
		millis, _ := strconv.ParseInt(deadline, 10, 64) // 0 if there is none
		if ticks := replay.Ticks(time.Until(time.UnixMilli(millis)), tick); ticks > 0 {
			facts = append(facts, fmt.Sprint(what, " for ", ticks))
		}
	}
	countdown("unsettled", roster["settled"])
	countdown("busy", roster["busy"])
	for _, s := range d.stores {
		_, deadline, _ := strings.Cut(roster["@"+s.id], " ")
		countdown(s.Name+" is listed", deadline)
	}
	return facts
}

func (d *driver) memberFacts(s *store) (facts []string) {
	if s.Store.Health().LocalTier == nil {
		facts = append(facts, s.Name+" keeps copies")
	}
	if version, ok := s.served(); ok {
		facts = append(facts, fmt.Sprint(s.Name, " serves v", version))
	}
	for i, p := range s.announcements() {
		facts = append(facts, fmt.Sprint(s.Name, " has message ", i+1, " at ", d.position(p.message)))
	}
	for _, c := range s.owes {
		facts = append(facts, s.Name+" acknowledges "+d.position(c.Args(0)[1]))
	}
	if s.returns != nil {
		facts = append(facts, s.Name+" awaits a heartbeat")
	}
	return facts
}

func (d *driver) position(message string) string {
	sequence, _ := strconv.Atoi(message[atSequence:atSender]) // 0 would differ from the spec
	return fmt.Sprintf("%d.%d", d.incarnation(message), sequence)
}

// incarnation numbers the one that a text begins with, in the order in which they are seen.
func (d *driver) incarnation(text string) int {
	name := text[:atSequence]
	if !slices.Contains(d.incarnations, name) {
		d.incarnations = append(d.incarnations, name)
	}
	return slices.Index(d.incarnations, name) + 1
}
