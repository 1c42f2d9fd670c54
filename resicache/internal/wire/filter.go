package wire

import (
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// FilterSize is the shape of a Bloom filter.
type FilterSize struct{ Bits, Hashes uint64 }

// Set sets the bits of an id in a bitmap, as position in lib/filter.lua finds them.
func (s FilterSize) Set(bitmap []byte, id string) {
	h1, h2 := filterHashes(id)
	for i := range s.Hashes {
		at := (h1 + i*h2 + i*i*i) % s.Bits
		bitmap[at/8] |= 0x80 >> (at % 8)
	}
}

// filterHashes have 48 bits, which Lua's numbers hold exactly.
func filterHashes(id string) (h1, h2 uint64) {
	h := xxhash.Sum64String(id)
	return h >> 16, h * 0x9e3779b97f4a7c15 >> 16
}

func filterCall(script *lua.Script, key Key) Call {
	h1, h2 := filterHashes(key.ID)
	return Call{Script: script, Key: key.Space.Filter, Args: []string{decimal(h1), decimal(h2)}}
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }

// AddToFilter adds a key to its cache's filter, if there is one.
func AddToFilter(key Key) Call { return filterCall(lua.BloomAdd, key) }

// CheckFilter asks whether the origin may have a key.
func CheckFilter(key Key) Call { return filterCall(lua.BloomCheck, key) }

// Presence is a filter's answer.
type Presence uint8

// The answers.
const (
	MayExist    Presence = iota // also while the filter is being built
	NotInOrigin                 // the origin does not have the key
	NoFilter                    // there is none that can be trusted
)

// ParsePresence reads the reply to CheckFilter.
func ParsePresence(reply string) Presence {
	switch reply {
	case "A":
		return NotInOrigin
	case "L":
		return NoFilter
	}
	return MayExist
}

// BeginFilter asks for the grant to build a filter, with the mode Load or Force.
func (s *Space) BeginFilter(token string, mode Mode, lease time.Duration, size FilterSize) Call {
	args := []string{token, formatMillis(lease), string(mode), decimal(size.Bits), decimal(size.Hashes)}
	return Call{Script: lua.BloomBegin, Key: s.Filter, Args: args}
}

// MergeFilter renews a build's grant, and sets the bits of a chunk, if any. The reply is Done or Fenced.
func (s *Space) MergeFilter(grant Grant, lease time.Duration, offset int, chunk []byte) Call {
	args := []string{string(grant), formatMillis(lease), strconv.Itoa(offset), string(chunk)}
	return Call{Script: lua.BloomMerge, Key: s.Filter, Args: args, Weight: len(chunk)}
}

// FinishFilter makes a build's filter ready for ttl. The reply is Done or Fenced.
func (s *Space) FinishFilter(grant Grant, ttl time.Duration) Call {
	return Call{Script: lua.BloomFinish, Key: s.Filter, Args: []string{string(grant), formatMillis(ttl)}}
}

// DiscardFilter removes the unfinished filter of one build or, with no grant, any filter.
func (s *Space) DiscardFilter(grant Grant) Call {
	return Call{Script: lua.BloomDiscard, Key: s.Filter, Args: []string{string(grant)}}
}
