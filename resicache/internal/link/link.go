// Package link is the cache's one way to Redis. It batches operations, sends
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

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Beat is how often primaries are probed and the roster is read.
const Beat = 250 * time.Millisecond

// One call has at most this much under way, so that a large one leaves room for others.
const (
	windowOps    = 1024
	windowWeight = 4 << 20
)

// Reply answers a call. A missing key has no Text.
type Reply struct {
	Text string
	View *View // the primary that answered
	Err  error
	Sent bool // it failed, but may have run or may still
	// Pending is set if the caller stopped waiting. It is closed once the call has been
	// answered or has timed out. A call that undoes this one must wait for that, or it could overtake it.
	Pending <-chan struct{}
}

// Config is what a Link needs from its store.
type Config struct {
	Namespace string
	Timeout   time.Duration
	Fence     bool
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

	keysUnchanged atomic.Bool // by the client's hooks
}

// New checks the client, and sends nothing before Start.
func New(rdb redis.UniversalClient, config Config) (*Link, error) {
	l := &Link{Config: config, Home: config.Namespace + ":{#}:", epoch: time.Now()}
	if err := l.adopt(rdb); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(redis.WithoutCache(context.Background()))
	l.initSubscription()
	return l, nil
}

// Start begins probing and listening.
func (l *Link) Start() {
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
	go func() { l.running.Wait(); close(done) }()
	select {
	case <-done:
		return nil
	case <-time.After(4 * l.Timeout):
		return errors.New("resicache: a call is still stuck in the Redis client")
	}
}

type ticket struct {
	batch *batch
	index int
	err   error
}

// Each runs n operations and hands over their replies in order. If ctx ends it
// stops waiting, but what is already queued is still sent.
func (l *Link) Each(ctx context.Context, n int, op func(int) wire.Call, reply func(int, Reply)) {
	var down map[*shard]error // one timeout a primary is enough for a call
	var room [2]ticket
	tickets := room[:0]
	if n > len(room) {
		tickets = make([]ticket, 0, min(n, windowOps))
	}
	for first := 0; first < n; first += len(tickets) {
		tickets = tickets[:0]
		for weight := 0; first+len(tickets) < n && len(tickets) < windowOps && weight < windowWeight; {
			next := op(first + len(tickets))
			weight += next.Weight
			if first > 0 && ctx.Err() != nil {
				tickets = append(tickets, ticket{err: ctx.Err()})
			} else {
				tickets = append(tickets, l.submit(ctx, next, n > 1, down))
			}
		}
		for _, t := range tickets {
			if n > 1 && t.batch != nil && t.index == 0 { // whoever began a batch sees it off
				t.batch.lane.dispatch()
			}
		}
		for i, t := range tickets {
			r := t.wait(ctx)
			if r.Err != nil && t.batch != nil && errors.Is(r.Err, ErrTimeout) {
				if down == nil {
					down = map[*shard]error{}
				}
				down[t.batch.lane.shard] = r.Err
			}
			reply(first+i, r)
		}
	}
}

// Do runs one operation.
func (l *Link) Do(ctx context.Context, op wire.Call) Reply {
	return l.submit(ctx, op, false, nil).wait(ctx)
}

// Post sends an operation and waits for nothing.
func (l *Link) Post(op wire.Call) { l.submit(onBehalf{l.ctx, background}, op, false, nil) }

func (l *Link) submit(ctx context.Context, op wire.Call, more bool, down map[*shard]error) ticket {
	s, err := l.route(ctx, op.Key)
	switch {
	case err != nil:
		return ticket{err: err}
	case down[s] != nil:
		return ticket{err: down[s]}
	case servesReads(op.Script) && s.open():
		return ticket{err: errBreakerOpen}
	case op.Script == nil:
		return s.lookups.add(ctx, op, more)
	}
	return s.scripts.add(ctx, op, more)
}

func (t ticket) wait(ctx context.Context) Reply {
	if t.err != nil {
		return Reply{Err: t.err}
	}
	b := t.batch
	if !b.finished.Load() {
		if cancelled := ctx.Done(); cancelled == nil {
			<-b.done
		} else {
			select {
			case <-b.done:
			case <-cancelled:
				return Reply{Err: ctx.Err(), Sent: true, Pending: b.done}
			}
		}
	}
	if b.err != nil {
		return Reply{Err: b.err, Sent: true}
	}
	return b.replies[t.index]
}
