package resicache

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Store owns all that runs in the background for the caches of one Redis client:
// batching, the subscription, the heartbeat, the breaker and the load limit.
type Store struct {
	options   StoreOptions
	observers observers
	link      *link.Link
	roster    *tier.Roster
	wakes     wakes
	slots     slots
	tasks     tasks
	spares    spares

	closing, aborting context.Context // end, in turn, foreground work and everything else
	close, abort      context.CancelFunc
	work              gate // flights, writes, loaders and tasks
	loops             sync.WaitGroup
	closeOnce         func() error

	mu     sync.Mutex
	spaces map[string]*keyspace
}

// NewStore makes a store on a standalone, Sentinel or Cluster client. It does
// not wait for Redis, which may be down.
func NewStore(rdb redis.UniversalClient, options StoreOptions) (*Store, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	s := &Store{options: options, observers: options.Observers, spaces: map[string]*keyspace{}}
	var err error
	s.link, err = link.New(rdb, link.Config{
		Namespace: options.Namespace, Timeout: options.Timeout, Fence: !options.NoFailoverFence,
		SwitchTime: options.SwitchTime, Breaker: s.onBreaker, Failover: s.onFailover, Caching: s.onCaching,
	})
	if err != nil {
		return nil, invalid("client: %w", err)
	}
	s.roster = tier.New(s.link, wire.NewToken())
	s.slots = slots{running: make(chan struct{}, options.MaxLoads), maxQueued: int64(options.MaxQueuedLoads)}
	s.spares.jobs = make(chan job, maxSpares)
	s.closing, s.close = context.WithCancel(link.Background())
	s.aborting, s.abort = context.WithCancel(link.Background())
	s.closeOnce = sync.OnceValue(s.shutDown)

	s.link.Listen(wakeChannel, link.Listener{Message: s.wakes.wake})
	s.link.Start()
	if !options.NoLocalTiers {
		s.loops.Go(func() { s.roster.Run(s.aborting) })
	}
	s.loops.Go(func() { s.keepRetrying((*keyspace).retryKeys) })
	s.loops.Go(func() { s.keepRetrying((*keyspace).retryClearIfDue) })
	return s, nil
}

// Close fails the reads that are waiting for a load with [ErrClosed], and
// releases their leases. It gives running writes and queued tasks one lease to
// finish, tries the failed invalidations once more, and ends every goroutine.
// Its error tells what it had to abandon. It never closes the Redis client.
func (s *Store) Close() error { return s.closeOnce() }

func (s *Store) shutDown() error {
	s.work.close()
	s.close()
	s.roster.Resign()
	s.work.wait(s.options.LeaseTTL)
	s.abort()

	var errs []error
	if left := s.work.wait(s.options.Timeout + tier.Lease); left > 0 {
		errs = append(errs, fmt.Errorf("resicache: closed with %d loaders or writes still running", left))
	}
	s.loops.Wait()
	s.spares.dismiss()
	ctx, cancel := context.WithTimeout(link.Background(), 2*(s.options.Timeout+tier.Lease))
	defer cancel()
	for _, k := range s.keyspaces() {
		k.retryKeys(ctx)
		_ = k.retryClear(ctx) // Health has what is left
	}
	if h := s.Health(); h.Backlog+h.BypassedCaches > 0 {
		errs = append(errs, fmt.Errorf("%w: Close abandoned the invalidation of %d keys and %d whole caches", ErrNotInvalidated, h.Backlog, h.BypassedCaches))
	}
	return errors.Join(append(errs, s.link.Close())...)
}

func (s *Store) closed() bool { return s.closing.Err() != nil }

func (s *Store) onBreaker(err error) {
	if err == nil {
		s.observers.notice(Notice{Kind: BreakerClosed})
	} else {
		s.observers.notice(Notice{Kind: BreakerOpened, Err: err})
	}
}

func (s *Store) onCaching(err error) {
	if err == nil {
		s.observers.notice(Notice{Kind: CachingResumed})
	} else {
		s.observers.notice(Notice{Kind: CachingStopped, Err: err})
	}
}

// onFailover drops the local copies: a primary that was replaced no longer gets invalidations.
func (s *Store) onFailover(certain bool) {
	if s.roster.Void(); certain {
		s.observers.notice(Notice{Kind: PrimaryChanged})
	}
}
