package link

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// breakerFailures is how many calls in a row must fail to open a breaker.
const breakerFailures = 3

// shard is one primary. Each has its own lanes and breaker, so that a slow one
// holds up no other.
type shard struct {
	link   *Link
	rdb    *redis.Client
	sample string // a key of its own, to notice when it is no longer their primary

	lookups, scripts, probes lane

	view     atomic.Pointer[View]
	doubted  *View // the last one that watch reported as too old
	failures atomic.Int64
	lastErr  atomic.Pointer[error]
}

func (l *Link) newShard(rdb *redis.Client, sample string) *shard {
	// The copy shares the user's pool and hooks, but gives up on a socket when we do.
	s := &shard{link: l, rdb: rdb.WithTimeout(l.Timeout), sample: sample}
	for _, ln := range s.lanes() {
		ln.shard, ln.rouse, ln.trip = s, make(chan struct{}, maxSenders), l.Timeout
	}
	return s
}

func (s *shard) lanes() [3]*lane { return [3]*lane{&s.lookups, &s.scripts, &s.probes} }

func (s *shard) retire() {
	for _, ln := range s.lanes() {
		ln.retire()
	}
	s.record(nil)
}

func (s *shard) open() bool { return s.failures.Load() >= breakerFailures }

// record moves the breaker by the result of one call.
func (s *shard) record(err error) {
	switch {
	case err == nil:
		if s.failures.Load() > 0 && s.failures.Swap(0) >= breakerFailures {
			s.link.Breaker(nil)
		}
	case !errors.Is(err, errRefused):
		s.lastErr.Store(new(err))
		if s.failures.Add(1) == breakerFailures {
			s.link.Breaker(err)
		}
		if s.link.cluster != nil { // go-redis may go on asking a dead primary for a minute
			s.link.cluster.ReloadState(s.link.ctx)
		}
	}
}

// State sums up the primaries in use.
type State struct {
	Redis        error // the last failure of one whose last call failed
	OpenBreakers int
	Fence        error // why the failover fence is off for one
}

// State reports what is known, and sends nothing.
func (l *Link) State() (state State) {
	if l.cluster != nil && !l.mapped.Load() {
		state.Redis = l.unmapped()
	}
	for _, value := range l.shards.Range {
		s := value.(*shard)
		if s.failures.Load() > 0 {
			state.Redis = *s.lastErr.Load()
		}
		if s.open() {
			state.OpenBreakers++
		}
		if view := s.view.Load(); view != nil && view.unidentified != nil {
			state.Fence = fmt.Errorf("resicache: the failover fence is off, as INFO replication gave no identity: %w", view.unidentified)
		}
	}
	return state
}
