package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// clockEvery is how many replies of a batch share one reading of the clock.
const clockEvery = 64

// lookUp reads the entries of the items at these indexes.
func (c *Cache[K, V]) lookUp(ctx context.Context, items []item[K, V], wanted []int) {
	redisWait, cancel := c.limitRedisWait(ctx)
	defer cancel()
	weight := int(c.entrySize.Load())
	var now time.Duration
	c.store.link.Each(redisWait, len(wanted),
		func(n int) wire.Call { return wire.Lookup(items[wanted[n]].id, weight) },
		func(n int, reply link.Reply) {
			if n%clockEvery == 0 {
				now = c.store.link.Now()
			}
			it := &items[wanted[n]]
			if reply.Err == nil {
				c.takeLookup(it, reply, now)
				return
			}
			it.outcome.Miss = MissBypassed
			it.err = ctx.Err()
			if it.err == nil {
				it.bypass(reply.Err)
			}
		})
}

// limitRedisWait keeps half of a short deadline for the origin, in case Redis hangs.
func (c *Cache[K, V]) limitRedisWait(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		if half := time.Until(deadline) / 2; half < c.store.options.Timeout {
			return context.WithTimeout(ctx, half)
		}
	}
	return ctx, nothing
}

func nothing() {}

func (c *Cache[K, V]) takeLookup(it *item[K, V], reply link.Reply, now time.Duration) {
	redisNow := reply.View.Clock(now)
	e := c.reader.Parse(reply.Text, redisNow)
	c.takeEntry(it, &e, reply.View)
	if !it.answered {
		return
	}
	c.noteSize(len(reply.Text))
	age := c.early.Age(&e, redisNow)
	it.outcome.Due = age.Due
	it.outcome.Stale = age.Stale
	if c.local != nil && age.Unchanged > 0 {
		c.local.keep(it, e.Body, now+age.Unchanged)
	}
}

var missOf = [...]Miss{
	wire.Empty:     MissEmpty,
	wire.Leased:    MissLeased,
	wire.Marked:    MissMarked,
	wire.Foreign:   MissFormat,
	wire.OtherType: MissType,
	wire.Oversize:  MissOversize,
	wire.Corrupt:   MissCorrupt,
}

// takeEntry answers an item from an entry, or notes why it cannot.
func (c *Cache[K, V]) takeEntry(it *item[K, V], e *wire.Entry, primary *link.View) {
	miss := missOf[e.Kind]
	switch {
	case e.Identity != "" && !primary.Trusts(e.Identity):
		miss = MissFailover
	case miss != NoMiss:
		it.seen = e.Grant
	case e.Kind == wire.Absent && c.options.NotFoundTTL == 0:
		miss = MissEmpty
	case e.Kind == wire.Absent:
		it.err = ErrNotFound
	default:
		if value, err := c.values.Decode(e.Body.Payload()); err == nil {
			it.value = value
		} else {
			miss = MissCorrupt
		}
	}
	it.version = e.Version
	it.unleased = miss == MissMarked
	it.answered = miss == NoMiss
	if it.answered {
		it.outcome.Status = Hit
	} else {
		it.outcome.Miss = miss
	}
}

// noteSize follows the size of entries loosely: a store on every hit would be contended.
func (c *Cache[K, V]) noteSize(size int) {
	if old, now := c.entrySize.Load(), int64(size); now > 2*old || now < old/2 {
		c.entrySize.Store(old + (now-old)/4)
	}
}
