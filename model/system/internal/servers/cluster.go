package servers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// slots is who has which. All nodes agree on it; clients may lag behind.
type slots struct {
	owners [sim.Slots]*Shard
	spans  []span
	moving []*Migration
}

// span is a run of slots with one owner.
type span struct {
	first, last int
	owner       *Shard
}

func (s *slots) divide(shards []*Shard) {
	for slot := range sim.Slots {
		s.owners[slot] = shards[slot*len(shards)/sim.Slots]
	}
	s.findSpans()
}

func (s *slots) findSpans() {
	s.spans = nil
	for slot, owner := range s.owners[:] {
		if slot == 0 || owner != s.owners[slot-1] {
			s.spans = append(s.spans, span{first: slot, owner: owner})
		}
		s.spans[len(s.spans)-1].last = slot
	}
}

func (s *slots) migrationOf(slot int) *Migration {
	if at := slices.IndexFunc(s.moving, func(m *Migration) bool { return m.Slot == slot }); at >= 0 {
		return s.moving[at]
	}
	return nil
}

// IsCluster reports whether the servers are in cluster mode.
func (d *Deployment) IsCluster() bool { return len(d.Shards) > 1 }

// Holder returns the primary that answers for a key.
func (d *Deployment) Holder(key string) *Node {
	if !d.IsCluster() {
		return d.Shards[0].Primary
	}
	slot := sim.SlotOf(key)
	owner := d.slots.owners[slot].Primary
	if m := d.slots.migrationOf(slot); m != nil && !owner.Get(key).Exists {
		return m.To.Primary
	}
	return owner
}

// Map is CLUSTER SLOTS, for a client that takes some node for each shard's primary.
func (d *Deployment) Map(primaryOf func(*Shard) *Node) (all []redis.ClusterSlot) {
	for _, s := range d.slots.spans {
		all = append(all, redis.ClusterSlot{Start: s.first, End: s.last, Nodes: []redis.ClusterNode{{Addr: primaryOf(s.owner).Addr}}})
	}
	return all
}

// redirect returns the error by which a Cluster's node refuses some keys, or "" if it serves them.
func (n *Node) redirect(keys []string, asking bool) string {
	if !n.all.IsCluster() || len(keys) == 0 {
		return ""
	}
	slot := sim.SlotOf(keys[0])
	if slices.ContainsFunc(keys[1:], func(key string) bool { return sim.SlotOf(key) != slot }) {
		return "CROSSSLOT Keys in request don't hash to the same slot"
	}
	owner, m := n.all.slots.owners[slot], n.all.slots.migrationOf(slot)
	owns := n.Role == sim.Primary && n.Shard == owner
	imports := m != nil && n == m.To.Primary && asking
	if !owns && !imports {
		return fmt.Sprintf("MOVED %d %s", slot, owner.Primary.Addr)
	}
	if m == nil {
		return ""
	}
	exists := func(key string) bool { return n.Get(key).Exists }
	missing := func(key string) bool { return !exists(key) }
	several := slices.ContainsFunc(keys, func(key string) bool { return key != keys[0] })
	switch {
	case owns && !slices.ContainsFunc(keys, exists):
		return fmt.Sprintf("ASK %d %s", slot, m.To.Primary.Addr)
	case several && slices.ContainsFunc(keys, missing):
		return "TRYAGAIN Multiple keys request during rehashing of slot"
	}
	return ""
}

// clusterNodes is CLUSTER NODES, with a line for the node itself and one for each other primary.
func (n *Node) clusterNodes() string {
	var reply strings.Builder
	for _, s := range n.all.Shards {
		node, flags := s.Primary, "master"
		if s == n.Shard {
			node, flags = n, "myself,master"
		}
		fmt.Fprintf(&reply, "id-%s %s@16379 %s - 0 0 1 connected", node.Addr, node.Addr, flags)
		if node == n && n.Role == sim.Primary {
			reply.WriteString(n.ownSlots())
		}
		reply.WriteString("\n")
	}
	return reply.String()
}

func (n *Node) ownSlots() (text string) {
	for _, s := range n.all.slots.spans {
		if s.owner == n.Shard {
			text += fmt.Sprintf(" %d-%d", s.first, s.last)
		}
	}
	for _, m := range n.all.slots.moving {
		switch n.Shard {
		case m.From:
			text += fmt.Sprintf(" [%d->-id-%s]", m.Slot, m.To.Primary.Addr)
		case m.To:
			text += fmt.Sprintf(" [%d-<-id-%s]", m.Slot, m.From.Primary.Addr)
		}
	}
	return text
}
