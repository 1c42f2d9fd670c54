package resicache

import "errors"

// Health is a store's state as last seen. Each error is nil when all is well.
type Health struct {
	Closed bool
	// Redis is the last failure of a primary whose last call failed. Reads go on without it.
	Redis error
	// OpenBreakers counts the primaries that reads are skipping.
	OpenBreakers int
	// Backlog counts the keys whose invalidation failed and is being retried.
	Backlog int
	// BypassedCaches counts the caches that are bypassed whole until a Clear lands.
	BypassedCaches int
	// Subscription is why waiters are polling instead of being woken.
	Subscription error
	// LocalTier is why a configured local tier keeps no copies.
	LocalTier error
	// FailoverFence is why entries that a failover revives would be served.
	FailoverFence error
}

// Health reports the store's state, without a call to Redis.
func (s *Store) Health() Health {
	state := s.link.State()
	health := Health{
		Closed: s.closed(), Redis: state.Redis, OpenBreakers: state.OpenBreakers,
		Subscription: s.link.Listening(wakeChannel), LocalTier: s.roster.Serving(), FailoverFence: state.Fence,
	}
	if s.options.NoFailoverFence {
		health.FailoverFence = errNoFailoverFence
	}
	for _, space := range s.keyspaces() {
		keys, whole := space.backlog.pending()
		if health.Backlog += len(keys); whole {
			health.BypassedCaches++
		}
	}
	return health
}

var errNoFailoverFence = errors.New("resicache: the failover fence is off: StoreOptions.NoFailoverFence is set")
