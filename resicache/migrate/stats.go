package migrate

import (
	"maps"
	"sync"
	"sync/atomic"
)

// Failure is a kind of failure.
type Failure string

// The failures that are counted. Only OldDelete, NewWrite and Load can reach a caller.
const (
	OldRead   Failure = "old_read"   // a GET failed or timed out
	OldDecode Failure = "old_decode" // Decode refused an entry
	OldEncode Failure = "old_encode" // Encode failed, or gave a value the text of an absence
	OldWrite  Failure = "old_write"  // a SET failed or timed out
	OldDelete Failure = "old_delete" // a DEL failed or timed out
	NewWrite  Failure = "new_write"  // the new cache refused an update, or could not invalidate
	Shadow    Failure = "shadow"     // a shadow read had no answer to compare
	Load      Failure = "load"       // a loader returned an error
)

// Stats counts what a Cache has done since New.
type Stats struct {
	// Reads of the old format. One that fails is a miss.
	OldHits, OldMisses uint64
	// Shadow reads. Each old hit ends as one of these, or as a [Shadow] failure.
	Matches, Mismatches, ShadowsDropped uint64
	// Loads counts calls of a loader, for either format.
	Loads    uint64
	Failures map[Failure]uint64
}

type counters struct {
	oldHits, oldMisses, matches, mismatches, dropped, loads atomic.Uint64

	mu       sync.Mutex
	failures map[Failure]uint64
}

func (c *counters) fail(kind Failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failures == nil {
		c.failures = map[Failure]uint64{}
	}
	c.failures[kind]++
}

// Stats returns the counters.
func (c *Cache[K, V]) Stats() Stats {
	n := &c.counters
	n.mu.Lock()
	defer n.mu.Unlock()
	return Stats{
		OldHits: n.oldHits.Load(), OldMisses: n.oldMisses.Load(),
		Matches: n.matches.Load(), Mismatches: n.mismatches.Load(), ShadowsDropped: n.dropped.Load(),
		Loads: n.loads.Load(), Failures: maps.Clone(n.failures),
	}
}
