package link

import (
	"strconv"
	"strings"
	"sync"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	allSlots = 16384
	// The numbers below this, as hash tags, reach every slot.
	allTags = 1 << 17
)

// slotOf is the Cluster's own rule: the CRC-16/XMODEM of a key's hash tag, or of the whole key.
func slotOf(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
	}
	return int(crc % allSlots)
}

// slotKeys has a key in each slot, since go-redis tells a slot's primary only by key.
var slotKeys = sync.OnceValue(func() *[allSlots]string {
	var keys [allSlots]string
	for tag := range allTags {
		key := strconv.Itoa(tag)
		keys[slotOf(key)] = key
	}
	return &keys
})

// HashTagOf returns a hash tag, braces included, that puts a key in the same Cluster slot as this one.
func HashTagOf(key string) string { return "{" + slotKeys()[slotOf(key)] + "}" }

// recordKeys yields the keys on this primary that may hold its record, in an order that all stores share.
func (s *shard) recordKeys(yield func(string) bool) {
	const mostUnmapped = 1000 // or a map that lacks every primary would be searched to its end
	l := s.link
	if l.cluster == nil {
		yield(wire.RecordKey(l.Namespace, 0))
		return
	}
	unmapped := 0
	for tag := 0; tag < allTags && unmapped < mostUnmapped; tag++ {
		node, err := l.cluster.MasterForKey(l.ctx, strconv.Itoa(tag))
		if err != nil {
			unmapped++
			continue
		}
		if node != s.node {
			continue
		}
		if !yield(wire.RecordKey(l.Namespace, tag)) {
			return
		}
	}
}

// lostAllSlots reports whether the map gives all of the primary's slots to others. One that is only down keeps them.
func (s *shard) lostAllSlots() bool {
	for range s.recordKeys {
		return false
	}
	view := s.view.Load()
	if view == nil {
		return true
	}
	_, err := s.link.primaryOf(view.recordKey)
	return err == nil
}
