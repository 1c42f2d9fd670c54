package servers

import (
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Migration is a slot on its way to another shard.
type Migration struct {
	Slot     int
	From, To *Shard
	slots    *slots
}

// Migrate begins to move the slot of a key. It returns nil if the slot is moving already, or is there.
func (d *Deployment) Migrate(key string, to *Shard) *Migration {
	slot := sim.SlotOf(key)
	m := &Migration{Slot: slot, From: d.slots.owners[slot], To: to, slots: &d.slots}
	if m.From == to || d.slots.migrationOf(slot) != nil {
		return nil
	}
	d.slots.moving = append(d.slots.moving, m)
	return m
}

// Migrates reports whether a slot is leaving or joining a shard.
func (d *Deployment) Migrates(s *Shard) bool {
	return slices.ContainsFunc(d.slots.moving, func(m *Migration) bool { return m.From == s || m.To == s })
}

// Step moves one key and returns it. If none is left, it gives the target the slot, and returns "".
func (m *Migration) Step() (key string) {
	from, to := m.From.Primary, m.To.Primary
	for _, key := range from.Keys() {
		if sim.SlotOf(key) == m.Slot {
			to.Put(key, from.Get(key))
			from.Put(key, Record{})
			return key
		}
	}
	m.slots.owners[m.Slot] = m.To
	m.slots.findSpans()
	m.slots.moving = slices.DeleteFunc(m.slots.moving, func(other *Migration) bool { return other == m })
	return ""
}
