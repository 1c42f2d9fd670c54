package link

import (
	"cmp"
	"strconv"
	"strings"
)

// What a node does with a slot.
const (
	owns  uint8 = 1 << iota
	keeps       // it owns or imports the slot, and no key is leaving
)

// holding is a node's own account of its slots, as far as it was true at every page of a scan.
type holding struct {
	account string // the last one
	node    string
	slots   [allSlots]uint8
	targets map[int]target // of the slots that it migrates
}

// and narrows a holding, or with none starts one, by a reply to CLUSTER NODES.
func (h *holding) and(nodes string) *holding {
	if h != nil && h.account == nodes {
		return h
	}
	now := parseHolding(nodes)
	if h == nil {
		return now
	}
	for slot := range now.slots {
		now.slots[slot] &= h.slots[slot]
	}
	for slot, earlier := range h.targets {
		if later, migrating := now.targets[slot]; migrating && later != earlier {
			now.slots[slot] = 0
		}
		now.targets[slot] = earlier
	}
	return now
}

// parseHolding reads lines of: id, address, flags, primary, ping, pong, epoch, link, slots...
func parseHolding(nodes string) *holding {
	h := &holding{account: nodes, targets: map[int]target{}}
	if nodes == "" {
		h.own("0-" + strconv.Itoa(allSlots-1))
	}
	addrs := map[string]address{}
	var spans []string
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		addrs[fields[0]] = addressOf(fields[1])
		if strings.Contains(fields[2], "myself") {
			h.node, spans = fields[0], fields[8:]
		}
	}
	for _, span := range spans { // migrations come last
		span = strings.Trim(span, "[]")
		if text, id, migrating := strings.Cut(span, "->-"); migrating {
			if slot, ok := parseSlot(text); ok {
				h.slots[slot] &^= keeps
				h.targets[slot] = target{id: id, addr: addrs[id]}
			}
		} else if text, _, importing := strings.Cut(span, "-<-"); !importing {
			h.own(span)
		} else if slot, ok := parseSlot(text); ok {
			h.slots[slot] |= keeps
		}
	}
	return h
}

// own takes "first-last", or one slot.
func (h *holding) own(span string) {
	from, to, _ := strings.Cut(span, "-")
	first, ok1 := parseSlot(from)
	last, ok2 := parseSlot(cmp.Or(to, from))
	for slot := first; ok1 && ok2 && slot <= last; slot++ {
		h.slots[slot] = owns | keeps
	}
}

func parseSlot(text string) (int, bool) {
	slot, err := strconv.ParseUint(text, 10, 14)
	return int(slot), err == nil
}

// addressOf takes "ip:port@bus" or "ip:port@bus,hostname". A client may know the node by either.
func addressOf(field string) address {
	addr, rest, _ := strings.Cut(field, "@")
	found := address{byIP: addr}
	if parts := strings.Split(rest, ","); len(parts) > 1 && parts[1] != "" {
		_, port, _ := strings.CutLast(addr, ":")
		found.byName = parts[1] + ":" + port
	}
	return found
}

type address struct{ byIP, byName string }

// withoutCluster is true of a server behind a Cluster client over Sentinel.
func withoutCluster(err error) bool { return strings.Contains(err.Error(), "cluster support disabled") }
