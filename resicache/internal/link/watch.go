package link

import (
	"errors"

	"github.com/redis/go-redis/v9"
)

// watch probes every primary in use, which also closes its breaker.
func (l *Link) watch() {
	if l.cluster != nil {
		l.tryMap()
		close(l.mapTried)
		for !l.mapped.Load() && Sleep(l.ctx, Beat) {
			l.tryMap()
		}
	}
	for Sleep(l.ctx, Beat) {
		for _, s := range l.shards.Range {
			l.watchShard(s.(*shard))
		}
	}
}

// tryMap has go-redis load a Cluster's first map of slots.
func (l *Link) tryMap() {
	_, err := l.primaryOf(l.Home)
	// A map in which one primary is dead still serves the others.
	if err == nil || errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
		l.mapped.Store(true)
	}
}

func (l *Link) watchShard(s *shard) {
	if s.lostAllSlots() {
		l.shards.Delete(s.node)
		s.retire()
		if s.view.Load() != nil {
			l.onNewPrimary()
		}
		return
	}
	s.queueProbe()
	view := s.view.Load()
	// The next beat would be too late: local copies must be gone within maxSilence of the last probe.
	if view == nil || l.Now()+Beat-view.sent <= maxSilence {
		return
	}
	reported := s.silenceReported.Swap(true)
	if !reported {
		l.Failover(false)
	}
}

// onNewPrimary reacts to a primary that is no longer the one it was.
func (l *Link) onNewPrimary() {
	l.Failover(true)
	l.Resubscribe()
}
