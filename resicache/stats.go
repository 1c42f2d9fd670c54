package resicache

import "sync/atomic"

// Stats counts what one [Cache] has done since New.
type Stats struct {
	// Keys read, by [Status]. Each is in exactly one of these.
	Hits, Missed, Rejected, Loaded, WriteBackFailed, LoadFailed, Refused uint64

	// Keys read, by the other fields of their [Outcome].
	LocalHits, StaleHits, Followers, Bypassed uint64
	Unusable                                  uint64 // entries of another format, type or primary, oversize or corrupt

	Loads        uint64 // calls of a loader
	FencedFills  uint64
	WaitTimeouts uint64 // flights that stopped waiting for another instance

	Reloads       uint64 // values reloaded early
	ReloadsFailed uint64
	Shortened     uint64 // TTLs cut by [EarlyAsync]
	TasksDropped  uint64 // for a full queue
	BloomBuilds   uint64
}

type counters struct {
	byStatus [Refused + 1]atomic.Uint64 // local hits aside

	localHits, staleHits, followers, bypassed, unusable atomic.Uint64
	loads, fencedFills, waitTimeouts                    atomic.Uint64
	reloads, reloadsFailed, shortened, tasksDropped     atomic.Uint64
}

func (n *counters) count(o *Outcome) {
	if o.Local {
		n.localHits.Add(1)
		return
	}
	n.byStatus[o.Status].Add(1)
	if o.Stale {
		n.staleHits.Add(1)
	}
	if o.Role == Follower {
		n.followers.Add(1)
	}
	if o.Bypassed {
		n.bypassed.Add(1)
	}
	if o.Miss >= MissFormat && o.Miss != MissTag {
		n.unusable.Add(1)
	}
}

// Stats returns the cache's counters.
func (c *Cache[K, V]) Stats() Stats {
	n := &c.counters
	local := n.localHits.Load()
	stats := Stats{
		Hits: n.byStatus[Hit].Load() + local, Missed: n.byStatus[Missed].Load(), Rejected: n.byStatus[Rejected].Load(),
		Loaded: n.byStatus[Loaded].Load(), WriteBackFailed: n.byStatus[WriteBackFailed].Load(),
		LoadFailed: n.byStatus[LoadFailed].Load(), Refused: n.byStatus[Refused].Load(),

		LocalHits: local, StaleHits: n.staleHits.Load(), Followers: n.followers.Load(),
		Bypassed: n.bypassed.Load(), Unusable: n.unusable.Load(),

		Loads: n.loads.Load(), FencedFills: n.fencedFills.Load(), WaitTimeouts: n.waitTimeouts.Load(),

		Reloads: n.reloads.Load(), ReloadsFailed: n.reloadsFailed.Load(), Shortened: n.shortened.Load(),
		TasksDropped: n.tasksDropped.Load(),
	}
	if c.filter != nil {
		stats.BloomBuilds = c.filter.Builds()
	}
	return stats
}
