package clearing

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/internal/sim"
)

// The hash tags of the spec's keys, in the order of their Cluster slots.
const lowTag, highTag = "3", "7"

// A client knows only nodes that have slots. So once the rest has been swept, its map gives each node one of those.
var spareTags = map[string]string{"a": "1", "b": "2", "c": "4"}

// adoptCanary reports false if the key's Cluster slot has another use, or would change the order of scans.
func (c *cluster) adoptCanary(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	slot := sim.SlotOf(id)
	used := append(slices.Collect(maps.Values(spareTags)), "0", "#") // the last two have the rest's record, and the channels
	if slot <= sim.SlotOf(highTag) || slices.ContainsFunc(used, func(tag string) bool { return sim.SlotOf(tag) == slot }) {
		return false
	}
	c.canaryID = id
	return true
}

// clusterSlots lists those that make up one of the spec's.
func (c *cluster) clusterSlots(s int) []int {
	slots := []int{sim.SlotOf(c.tags[s])}
	if s == 1 && c.canaryID != "" {
		slots = append(slots, sim.SlotOf(c.canaryID))
	}
	return slots
}

func (n *node) address() string { return n.name + ".invalid:6379" }

func (c *cluster) nodeAt(address string) *node {
	if address == c.rest.address() {
		return c.rest
	}
	return c.nodes[address[:1]]
}

// spans gives the rest whatever Cluster slots have no other owner.
func (c *cluster) spans(owners map[int]*node) (spans []redis.ClusterSlot) {
	add := func(first, last int, n *node) {
		if first <= last {
			spans = append(spans, redis.ClusterSlot{Start: first, End: last, Nodes: []redis.ClusterNode{{Addr: n.address()}}})
		}
	}
	next := 0
	for _, slot := range slices.Sorted(maps.Keys(owners)) {
		add(next, slot-1, c.rest)
		add(slot, slot, owners[slot])
		next = slot + 1
	}
	add(next, sim.Slots-1, c.rest)
	return spans
}

func (c *cluster) mappedSlots() map[int]*node {
	owners := map[int]*node{}
	for _, s := range c.slots {
		for _, slot := range c.clusterSlots(s) {
			owners[slot] = c.mapped[s]
		}
	}
	return owners
}

// clientMap is the spec's Reload.
func (c *cluster) clientMap() []redis.ClusterSlot {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.slots {
		if !c.mapped[s].owns[s] {
			c.mapped[s] = c.owner(s)
		}
	}
	owners := c.mappedSlots()
	for name, tag := range spareTags {
		if c.restSwept && c.nodes[name].alive {
			owners[sim.SlotOf(tag)] = c.nodes[name]
		}
	}
	return c.spans(owners)
}

// Do implements sim.Redis.
func (c *cluster) Do(publish func(channel, message string) int, args ...string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch args[0] {
	case "cluster":
		return sim.Bulk(c.account(c.current))
	case "scan":
		return c.scan(c.current, pageOf(args))
	}
	return c.current.Do(publish, args...)
}

// account is the reply to CLUSTER NODES. Only a node's own line has slots.
func (c *cluster) account(self *node) string {
	line := func(n *node, flags string) string {
		return fmt.Sprintf("%s %s@16379 %s - 0 0 1 connected", n.name, n.address(), flags)
	}
	var lines []string
	for _, name := range names {
		if c.nodes[name] != self {
			lines = append(lines, line(c.nodes[name], "master"))
		}
	}
	own := append([]string{line(self, "myself,master")}, c.slotsOf(self)...)
	return strings.Join(append(lines, strings.Join(own, " ")), "\n") + "\n"
}

func (c *cluster) slotsOf(n *node) []string {
	var owned, moving []string
	for _, span := range c.spans(c.mappedSlots()) {
		if n == c.rest && span.Nodes[0].Addr == n.address() {
			owned = append(owned, fmt.Sprintf("%d-%d", span.Start, span.End))
		}
	}
	for _, s := range c.slots {
		for _, slot := range c.clusterSlots(s) {
			if n.owns[s] {
				owned = append(owned, strconv.Itoa(slot))
			}
			if to := n.migrating[s]; to != nil {
				moving = append(moving, fmt.Sprintf("[%d->-%s]", slot, to.name))
			}
			if n.importing[s] {
				moving = append(moving, fmt.Sprintf("[%d-<-%s]", slot, c.owner(s).name))
			}
		}
	}
	return append(owned, moving...)
}

func pageOf(scan []string) int {
	if scan[1] == "0" {
		return 1
	}
	return 2
}

// scan has the spec's two pages. The rest has one, which is empty.
func (c *cluster) scan(n *node, page int) []byte {
	cursor := "0"
	if n == c.rest {
		c.restSwept = true
	} else if page == 1 {
		cursor = "1"
	}
	var ids []string
	for _, k := range slices.Sorted(maps.Keys(c.place)) {
		onFirstPage := n.seed == (k == 1)
		if c.place[k] == n && onFirstPage == (page == 1) && !c.blind {
			ids = append(ids, c.idOf(k))
		}
	}
	return resp.AppendCommand(append([]byte("*2\r\n"), sim.Bulk(cursor)...), ids...)
}
