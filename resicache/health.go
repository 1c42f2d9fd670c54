package resicache

import (
	"errors"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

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
	// Permissions is which command or script Redis denies. What needs it is not cached, or fails.
	Permissions error
	// Routing is why nothing is cached: the client's address leads to several servers.
	Routing error
	// FailoverFence is why a failover would go unnoticed. Nothing is cached then,
	// unless [StoreOptions.NoFailoverFence] is the reason.
	FailoverFence error
}

// Health reports the store's state, without a call to Redis.
func (s *Store) Health() Health {
	state := s.link.State()
	health := Health{
		Closed: s.closed(), Redis: state.Redis, OpenBreakers: state.OpenBreakers,
		Subscription: s.link.Listening(wire.WakeChannel), LocalTier: s.roster.Serving(),
		Permissions: state.Permissions, Routing: state.Routing, FailoverFence: state.Identity,
	}
	if s.options.NoFailoverFence {
		health.FailoverFence = errNoFailoverFence
	}
	health.Backlog, health.BypassedCaches = s.writer.Backlog()
	return health
}

var errNoFailoverFence = errors.New("resicache: the failover fence is off: StoreOptions.NoFailoverFence is set")
