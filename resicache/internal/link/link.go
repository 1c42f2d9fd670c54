// Package link is the cache's one way to Redis. It batches calls, sends
// them to the primary that owns their key, and bounds every wait whatever the
// client's own options are.
package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Beat is how often primaries are probed and the roster is read.
const Beat = 250 * time.Millisecond

// Config is what a Link needs from its store.
type Config struct {
	Namespace string
	// Timeout bounds each round trip. Time that the process waits for a CPU does not count, up to maxStretch.
	Timeout time.Duration
	Fence   bool
	// SwitchTime is how long a primary that was promoted stays young.
	SwitchTime time.Duration
	// Breaker is told when a primary's breaker opens, and nil when it closes.
	Breaker func(error)
	// Failover is told when a primary has a new identity or, if not certain, has
	// been silent for so long that it may have.
	Failover func(certain bool)
	// Caching is told why nothing can be cached on a primary that answers, and nil when that ends.
	Caching func(error)
}

// Link owns the goroutines that talk to Redis.
type Link struct {
	Config
	router
	subscription

	Home    string // the prefix of the store's own keys, which share a slot with its channels
	epoch   time.Time
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closing sync.Mutex // held to add a shard or a goroutine, so that Close misses none
	cpu     cpuMeter

	keysUnchanged atomic.Bool // by the client's hooks
}

// New checks the client, and sends nothing before Start.
func New(rdb redis.UniversalClient, config Config) (*Link, error) {
	l := &Link{Config: config, Home: config.Namespace + ":{#}:", epoch: time.Now()}
	if err := l.adopt(rdb); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(redis.WithoutCache(context.Background()))
	l.cpu.init(l.Timeout)
	l.initSubscription()
	return l, nil
}

// Start begins probing and listening.
func (l *Link) Start() {
	l.running.Go(l.sampleCPU)
	l.running.Go(l.watch)
	l.running.Go(l.listen)
}

// Now reads the monotonic clock.
func (l *Link) Now() time.Duration { return time.Since(l.epoch) }

// At is what Now gave at a time that has a monotonic reading.
func (l *Link) At(t time.Time) time.Duration { return t.Sub(l.epoch) }

// Close sends what is queued and waits for the link's goroutines.
func (l *Link) Close() error {
	l.stop()
	l.retireAll()
	done := make(chan struct{})
	go func() {
		l.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(4 * l.Timeout):
		return errors.New("resicache: a call is still stuck in the Redis client")
	}
}

// goUnlessClosed starts a goroutine, unless Close may be waiting for them already.
func (l *Link) goUnlessClosed(run func()) {
	l.closing.Lock()
	defer l.closing.Unlock()
	if l.ctx.Err() == nil {
		l.running.Go(run)
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
