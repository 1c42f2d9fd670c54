package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func (c *Cache[K, V]) lookup(ctx context.Context, items []item[K, V], wanted []int) {
	patience, cancel := c.halfOf(ctx)
	defer cancel()
	weight := int(c.entrySize.Load())
	var now time.Duration
	c.space.link.Each(patience, len(wanted),
		func(n int) wire.Call { return wire.Call{Key: items[wanted[n]].id, Weight: weight} },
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
					c.local.keep(it, wire.Body(e.body), now+keepFor)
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
	return ctx, nothing
}

func nothing() {}

// judge answers an item from an entry, or notes why it cannot.
func (c *Cache[K, V]) judge(it *item[K, V], reply link.Reply, now time.Duration) entry {
	e, miss := parseEntry(reply.Text, c.values.Opens, c.options.MaxValueBytes, reply.View.Clock(now))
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
