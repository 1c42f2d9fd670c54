package resicache

import (
	"context"
	"errors"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/roster"
)

var (
	errNoLoader = invalid("load: it is nil")
	errBacklog  = errors.New("resicache: the key's invalidation failed and is being retried")
)

// call is what the items of one call have in common.
type call[K comparable, V any] struct {
	op      Op
	load    func(context.Context, K) (V, error)
	loadAll func(context.Context, []K) (map[K]V, error)

	began    uint64          // by the flights' clock
	patience context.Context // ends its waits for Redis
	stop     <-chan struct{} // ends its loads, when the store closes
	leading  []string        // the ids of the flights that this goroutine runs
	followed context.Context // the scope of a flight that it joined, for observers
}

// item is one key of one call. Get is a batch of one.
type item[K comparable, V any] struct {
	key     K
	id      string
	value   V
	err     error
	outcome Outcome

	answered bool   // value and err hold an answer from the cache or the origin
	unleased bool   // a lease is not to be had: there is a mark, an outage, or no patience left
	seen     string // the grant of the lease that was in the entry
	version  string // of the value that was, if it is due or unusable
	ticket   roster.Ticket

	*progress[K, V] // in the chain
}

// progress is what the chain adds to an item.
type progress[K comparable, V any] struct {
	verdict    Verdict
	flight     *flight[K, V] // that the item belongs to
	grant      string
	spent      bool // the grant needs no release
	loaded     bool
	body       string // the answer as stored, from which followers decode theirs
	unstorable error
	ttl        time.Duration // 0 if none is chosen yet, and negative for "do not cache"
	maxTTL     time.Duration // from a handler
}

// read answers each item, from the local tier, from Redis or through the chain.
func (c *Cache[K, V]) read(ctx context.Context, call call[K, V], items []item[K, V]) {
	if observers := c.space.observers; observers != nil {
		chain := Chain{Cache: c.options.Name, Op: call.op, Keys: len(items)}
		var scopes scopes
		ctx, scopes = observers.chainStart(ctx, chain)
		defer func() { observers.chainEnd(scopes, chain, outcomesOf(items), firstFailure(items)) }()
	}
	open := len(items)
	if c.local != nil {
		open -= c.local.serve(items)
	}
	if open > 0 {
		c.readRemote(ctx, call, items)
	}
	for i := range items {
		c.counters.count(&items[i].outcome)
	}
}

func (c *Cache[K, V]) readRemote(ctx context.Context, common call[K, V], items []item[K, V]) {
	refusal := ctx.Err()
	if c.space.closed() {
		refusal = ErrClosed
	} else if common.op != OpPeek && common.load == nil && common.loadAll == nil {
		refusal = errNoLoader
	}
	began := c.flights.clock.Load()
	wanted := make([]int, 0, 4) // indexes of the items to look up
	for i := range items {
		it := &items[i]
		if it.answered {
			continue
		}
		if it.err = refusal; refusal == nil {
			it.id, it.err = c.encodeKey(it.key)
		}
		if it.err != nil {
			continue
		}
		if c.local != nil {
			it.ticket = c.local.table.Ticket(it.id) // before the backlog is checked: see postpone
		}
		if c.space.backlog.holds(it.id) {
			it.outcome.Miss = MissBypassed
			it.bypass(errBacklog)
		} else {
			wanted = append(wanted, i)
		}
	}
	c.lookup(ctx, items, wanted)

	// Only what goes on to the chain is moved to the heap.
	var chained []*item[K, V]
	wanted = wanted[:0]
	for i := range items {
		switch it := &items[i]; {
		case common.op == OpPeek:
			if it.outcome.Due = false; !it.answered && it.err == nil {
				it.err = ErrMiss
			}
		case it.outcome.Due, !it.answered && it.err == nil:
			chained, wanted = append(chained, it.inChain()), append(wanted, i)
		}
	}
	if chained != nil {
		call := common
		call.began, call.patience, call.stop = began, ctx, c.space.closing.Done()
		defer frameOf(ctx).yield()()
		c.resume(ctx, &call, 0, chained)
		for n, i := range wanted {
			items[i] = *chained[n]
		}
	}
}

// inChain returns a copy of the item that can go through the chain.
func (it *item[K, V]) inChain() *item[K, V] {
	both := &struct {
		item     item[K, V]
		progress progress[K, V]
	}{item: *it}
	both.item.progress = &both.progress
	return &both.item
}

func (c *Cache[K, V]) lookup(ctx context.Context, items []item[K, V], wanted []int) {
	patience, cancel := c.halfOf(ctx)
	defer cancel()
	weight := int(c.entrySize.Load())
	var now time.Duration
	c.space.link.Each(patience, len(wanted),
		func(n int) link.Op { return link.Op{Key: items[wanted[n]].id, Weight: weight} },
		func(n int, reply link.Reply) {
			it := &items[wanted[n]]
			if reply.Err != nil {
				if it.outcome.Miss, it.err = MissBypassed, ctx.Err(); it.err == nil {
					it.bypass(reply.Err)
				}
				return
			}
			if n%64 == 0 || now == 0 {
				now = c.space.link.Now()
			}
			if e := c.judge(it, reply, now); it.answered {
				c.noteSize(len(reply.Text))
				keepFor := c.age(it, e, reply.View.Clock(now))
				if c.local != nil && keepFor > 0 {
					c.local.keep(it, e.body, now, now+keepFor)
				}
			}
		})
}

// halfOf keeps half of a short deadline for the origin, in case Redis hangs.
func (c *Cache[K, V]) halfOf(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		if half := time.Until(deadline) / 2; half < c.space.options.Timeout {
			return context.WithTimeout(ctx, half)
		}
	}
	return ctx, func() {}
}

// judge answers an item from an entry, or notes why it cannot.
func (c *Cache[K, V]) judge(it *item[K, V], reply link.Reply, now time.Duration) entry {
	e, miss := parseEntry(reply.Text, c.values.Fingerprint, c.options.MaxValueBytes, reply.View.Clock(now))
	switch {
	case e.identity != "" && !reply.View.Trusts(e.identity):
		miss = MissFailover
	case miss != NoMiss:
		it.seen = e.grant
	case e.absent && c.options.NotFoundTTL == 0:
		miss = MissEmpty
	case e.absent:
		it.err = ErrNotFound
	default:
		if value, err := c.values.Decode(payloadOf(e.body)); err == nil {
			it.value = value
		} else {
			miss = MissCorrupt
		}
	}
	it.version, it.unleased = e.version, miss == MissMarked
	if it.answered = miss == NoMiss; it.answered {
		it.outcome.Status = Hit
	} else {
		it.outcome.Miss = miss
	}
	return e
}

// noteSize follows the size of entries loosely: a store on every hit would be contended.
func (c *Cache[K, V]) noteSize(size int) {
	if old, now := c.entrySize.Load(), int64(size); now > 2*old || now < old/2 {
		c.entrySize.Store(old + (now-old)/4)
	}
}

func (it *item[K, V]) bypass(cause error) {
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = link.ErrTimeout
	}
	it.unleased, it.seen, it.outcome.Bypassed, it.outcome.Err = true, "", true, cause
}

func firstFailure[K comparable, V any](items []item[K, V]) error {
	for i := range items {
		if err := items[i].err; err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func outcomesOf[K comparable, V any](items []item[K, V]) []Outcome {
	outcomes := make([]Outcome, len(items))
	for i := range items {
		outcomes[i] = items[i].outcome
	}
	return outcomes
}
