package resicache

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/lua"
)

// chooseTTL settles how long each value lives.
func (c *Cache[K, V]) chooseTTL(_ context.Context, _ *call[K, V], items []*item[K, V]) {
	for _, it := range items {
		if it.ttl < 0 {
			it.verdict = Skip
		} else if it.err == nil {
			it.ttl = c.jitter(cmp.Or(it.ttl, c.options.TTL))
		}
	}
}

// rememberAbsence settles how long each absence lives, if at all.
func (c *Cache[K, V]) rememberAbsence(_ context.Context, _ *call[K, V], items []*item[K, V]) {
	for _, it := range items {
		switch ttl := c.options.NotFoundTTL; {
		case it.err == nil:
		case ttl == 0:
			it.verdict = Skip
		default:
			it.ttl = c.jitter(min(ttl, cmp.Or(it.ttl, ttl)))
		}
	}
}

// jitter only ever shortens, and never to nothing.
func (c *Cache[K, V]) jitter(ttl time.Duration) time.Duration {
	return max(ttl-time.Duration(rand.Float64()*c.options.Jitter*float64(ttl)), time.Millisecond)
}

// fill stores the answers that have a grant. Redis refuses one whose grant is
// gone: its load may have read the origin before a write that has since returned.
func (c *Cache[K, V]) fill(_ context.Context, call *call[K, V], items []*item[K, V]) {
	filling := only(items, func(it *item[K, V]) bool {
		switch it.verdict = Terminate; {
		case it.grant == "" || it.maxTTL < 0:
			return false
		case it.unstorable != nil:
			it.outcome.Status, it.outcome.Err = WriteBackFailed, it.unstorable
			return false
		case it.flight != nil:
			it.flight.filling.Store(true)
		}
		return true
	})
	c.space.link.Each(call.patience, len(filling),
		func(i int) link.Op {
			it := filling[i]
			tag, limit := tagValue, cmp.Or(it.maxTTL, 2*MaxTTL)
			fresh := min(it.ttl, limit)
			ttl := fresh
			if it.err != nil {
				tag = tagAbsent
			} else if c.options.Early.Mode == EarlyLogical {
				ttl = min(fresh+c.options.Early.StaleFor, limit)
			}
			c.noteSize(atFingerprint + len(it.body))
			return link.Op{Script: lua.Fill, Key: it.id, Args: []string{it.grant, tag, formatMillis(ttl), formatTTL(fresh), it.body}, Weight: len(it.body)}
		},
		func(i int, reply link.Reply) {
			switch it := filling[i]; {
			case reply.Err != nil:
				it.outcome.Status, it.outcome.Err = WriteBackFailed, reply.Err
			case reply.Text == replyDone:
				it.outcome.Stored, it.spent = true, true
			default: // not spent: a late copy of its acquire may have left a lease
				it.outcome.Fenced = true
				c.counters.fencedFills.Add(1)
			}
		})
}

// overwrite is Set and Refresh. Like any fill it needs a grant, so that a late
// copy of the command cannot undo an invalidation.
func (c *Cache[K, V]) overwrite(ctx context.Context, call call[K, V], after int, it *item[K, V]) error {
	return c.space.perform(ctx, call.op, 1, func(ctx context.Context) (err error) {
		if it.id, err = c.encodeKey(it.key); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		defer frameOf(ctx).yield()()
		call.patience, call.stop = ctx, c.space.closing.Done()
		items, ids := []*item[K, V]{it}, []string{it.id}
		if l := c.acquire(&call, items, newToken(), modeForce); it.grant != "" {
			if c.hold(ctx, &call, after, items, l); !it.loaded {
				return it.err
			}
		} else if it.outcome.Err != nil {
			return cmp.Or(ctx.Err(), it.outcome.Err)
		}
		// The key may be new, and other stores may hold copies of the old value.
		if err := c.space.change(ctx, nil, ids); err != nil {
			return c.space.postpone(ids, err)
		}
		if it.grant == "" || it.outcome.Fenced {
			return ErrFenced
		}
		return cmp.Or(it.outcome.Err, it.err)
	})
}
