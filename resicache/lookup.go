package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// clockEvery is how many replies of a batch share one reading of the clock.
const clockEvery = 64

// lookUp reads the entries of the items at these indexes.
func (c *Cache[K, V]) lookUp(ctx context.Context, items []item[K, V], wanted []int) {
	redisWait, cancel := c.limitRedisWait(ctx)
	defer cancel()
	if c.tagged() {
		c.lookUpTagged(ctx, redisWait, items, wanted)
		return
	}
	weight := int(c.entrySize.Load())
	var now time.Duration
	c.store.link.Each(redisWait, len(wanted),
		func(n int) wire.Call { return wire.Lookup(items[wanted[n]].id, weight) },
		func(n int, reply link.Reply) {
			if n%clockEvery == 0 {
				now = c.store.link.Now()
			}
			it := &items[wanted[n]]
			if reply.Err != nil {
				it.failLookup(ctx, reply.Err)
				return
			}
			f := found{reply: reply}
			c.parse(&f, now)
			c.takeLookup(it, &f, now, nil)
		})
}

// found is an entry, with the reply that it came in and the verdict of its tags.
type found struct {
	reply link.Reply
	entry wire.Entry
	tags  tags.Verdict
}

func (c *Cache[K, V]) parse(f *found, now time.Duration) {
	f.entry = c.reader.Parse(f.reply.Text, f.reply.View.Clock(now))
}

// failLookup has an item go on without Redis, unless its caller has left.
func (it *item[K, V]) failLookup(ctx context.Context, cause error) {
	it.outcome.Miss = MissBypassed
	it.err = ctx.Err()
	if it.err == nil {
		it.bypass(cause)
	}
}

// limitRedisWait keeps half of a short deadline for the origin, in case Redis hangs.
func (c *Cache[K, V]) limitRedisWait(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return c.halfOf(ctx, time.Until(deadline))
	}
	return ctx, nothing
}

func (c *Cache[K, V]) halfOf(ctx context.Context, left time.Duration) (context.Context, context.CancelFunc) {
	if left/2 < c.store.options.Timeout {
		return context.WithTimeout(ctx, left/2)
	}
	return ctx, nothing
}

func nothing() {}

// takeLookup has a reading if the cache has tags.
func (c *Cache[K, V]) takeLookup(it *item[K, V], f *found, now time.Duration, reading *tags.Reading) {
	c.takeEntry(it, f)
	if !it.answered {
		return
	}
	c.noteSize(len(f.reply.Text))
	age := c.early.Age(&f.entry, f.reply.View.Clock(now))
	it.outcome.Due = age.Due
	it.outcome.Stale = age.Stale
	if c.local != nil && age.Unchanged > 0 {
		c.local.keep(it, &f.entry, now+age.Unchanged, reading)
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
func (c *Cache[K, V]) takeEntry(it *item[K, V], f *found) {
	e := &f.entry
	miss := missOf[e.Kind]
	switch {
	case f.tags == tags.Marked:
		miss = MissMarked
	case e.Identity != "" && !f.reply.View.Trusts(e.Identity):
		miss = MissFailover
	case miss != NoMiss:
		it.seen = e.Grant
	case f.tags == tags.Outdated:
		miss = MissTag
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
	it.carries = miss != NoMiss && e.HasOtherShape()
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
