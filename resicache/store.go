package resicache

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/early"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
	"github.com/resicache/resicache-go/resicache/internal/write"
)

// Store owns all that runs in the background for the caches of one Redis client:
// batching, the subscription, the heartbeat, the breaker and the load limit.
type Store struct {
	options   StoreOptions
	observers observers
	link      *link.Link
	roster    *tier.Roster
	writer    *write.Writer
	tags      *tags.Tags
	wakes     wakes

	pool   *work.Pool // flights, writes and tasks
	limit  *work.Limit
	tasks  *work.Queue // of early expiration
	claims early.Claims

	closing, aborting context.Context // end, in turn, foreground work and everything else
	close, abort      context.CancelFunc
	loops             sync.WaitGroup
	closeOnce         func() error

	mu    sync.Mutex
	names map[string]named
}

// NewStore makes a store on a standalone, Sentinel or Cluster client. It does
// not wait for Redis, which may be down.
func NewStore(rdb redis.UniversalClient, options StoreOptions) (*Store, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	s := &Store{options: options, observers: options.Observers, names: map[string]named{}}
	var err error
	s.link, err = link.New(rdb, link.Config{
		Namespace:  options.Namespace,
		Timeout:    options.Timeout,
		Fence:      !options.NoFailoverFence,
		SwitchTime: options.SwitchTime,
		Breaker:    s.onBreaker,
		Failover:   s.onFailover,
		Caching:    s.onCaching,
	})
	if err != nil {
		return nil, errs.Invalid("client: %w", err)
	}
	s.roster = tier.New(s.link, wire.NewToken())
	s.pool = work.NewPool(newPanicError)
	s.limit = work.NewLimit(options.MaxLoads, options.MaxQueuedLoads)
	s.tasks = s.pool.NewQueue(options.Workers, options.MaxQueuedTasks)
	s.tags = &tags.Tags{Link: s.link, Space: wire.TagSpace(options.Namespace), Slots: wire.SlotSpace(options.Namespace)}
	s.writer = s.newWriter()
	s.tags.Owed = s.writer.EntryIsOwed
	s.closing, s.close = context.WithCancel(link.Background())
	s.aborting, s.abort = context.WithCancel(link.Background())
	s.closeOnce = sync.OnceValue(s.shutDown)
	s.start()
	return s, nil
}

func (s *Store) newWriter() *write.Writer {
	config := write.Config{
		Link:       s.link,
		Pool:       s.pool,
		Filters:    !s.options.NoBloomGuards,
		MarkTTL:    s.options.MarkTTL,
		ReplicaLag: s.options.ReplicaLag,
		SlotOf:     s.tags.SlotOf,
		MaxBacklog: s.options.MaxBacklog,
		Postponed:  s.onPostponed,
	}
	if !s.options.NoLocalTiers {
		config.Tiers = s.roster
	}
	return write.New(config)
}

func (s *Store) start() {
	s.link.Listen(wire.WakeChannel, link.Listener{Message: s.wakes.wake})
	s.link.Start()
	if !s.options.NoLocalTiers {
		s.loops.Go(func() { s.roster.Run(s.aborting) })
	}
	// A Clear may take long, and must not hold up the keys.
	s.onEachBeat(s.writer.RetryKeys)
	s.onEachBeat(s.writer.RetryDueClears)
}

func (s *Store) onEachBeat(run func(context.Context)) {
	s.loops.Go(func() {
		for link.Sleep(s.closing, link.Beat) {
			run(s.closing)
		}
	})
}

// Close fails the reads that are waiting for a load with [ErrClosed], and
// releases their leases. It gives running writes and queued tasks one lease to
// finish, tries the failed invalidations once more, and ends every goroutine.
// Its error tells what it had to abandon. It never closes the Redis client.
func (s *Store) Close() error { return s.closeOnce() }

func (s *Store) shutDown() error {
	s.pool.Close()
	s.close()
	s.roster.Resign()
	s.pool.Wait(s.options.LeaseTTL)
	s.abort()

	var failures []error
	if left := s.pool.Wait(s.options.Timeout + tier.Lease); left > 0 {
		failures = append(failures, fmt.Errorf("resicache: closed with %d loaders or writes still running", left))
	}
	s.loops.Wait()
	s.pool.Dismiss()
	ctx, cancel := context.WithTimeout(link.Background(), 2*(s.options.Timeout+tier.Lease))
	defer cancel()
	s.writer.RetryAll(ctx)
	if h := s.Health(); h.Backlog+h.BypassedCaches > 0 {
		failures = append(failures, fmt.Errorf("%w: Close abandoned the invalidation of %d keys and %d whole caches", ErrNotInvalidated, h.Backlog, h.BypassedCaches))
	}
	return errors.Join(append(failures, s.link.Close())...)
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

func (s *Store) onPostponed(cache string, whole bool, cause error) {
	if whole {
		s.observers.notice(Notice{Kind: CacheBypassed, Cache: cache, Err: cause})
	} else {
		s.observers.notice(Notice{Kind: InvalidationPostponed, Cache: cache, Err: cause})
	}
}

// onFailover drops the local copies: a primary that was replaced no longer gets invalidations.
func (s *Store) onFailover(certain bool) {
	s.roster.Void()
	if certain {
		s.observers.notice(Notice{Kind: PrimaryChanged})
	}
}
