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

// narrow keeps what is still true by a reply to CLUSTER NODES. On a nil holding it starts one.
func (h *holding) narrow(nodes string) *holding {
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
		later, migrating := now.targets[slot]
		if migrating && later != earlier {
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
			h.node = fields[0]
			spans = fields[8:]
		}
	}
	for _, span := range spans { // migrations come last
		h.addSpan(strings.Trim(span, "[]"), addrs)
	}
	return h
}

// addSpan takes "slot->-node" for a slot that is leaving, "slot-<-node" for one that is arriving, or what own takes.
func (h *holding) addSpan(span string, addrs map[string]address) {
	if text, id, migrating := strings.Cut(span, "->-"); migrating {
		if slot, ok := parseSlot(text); ok {
			h.slots[slot] &^= keeps
			h.targets[slot] = target{id: id, addr: addrs[id]}
		}
		return
	}
	if text, _, importing := strings.Cut(span, "-<-"); importing {
		if slot, ok := parseSlot(text); ok {
			h.slots[slot] |= keeps
		}
		return
	}
	h.own(span)
}

// own takes "first-last", or one slot.
func (h *holding) own(span string) {
	from, to, _ := strings.Cut(span, "-")
	first, firstOK := parseSlot(from)
	last, lastOK := parseSlot(cmp.Or(to, from))
	if !firstOK || !lastOK {
		return
	}
	for slot := first; slot <= last; slot++ {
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
	parts := strings.Split(rest, ",")
	if len(parts) > 1 && parts[1] != "" {
		_, port, _ := strings.CutLast(addr, ":")
		found.byName = parts[1] + ":" + port
	}
	return found
}

type address struct{ byIP, byName string }

// withoutCluster is true of a server behind a Cluster client over Sentinel.
func withoutCluster(err error) bool { return strings.Contains(err.Error(), "cluster support disabled") }
