package resicache

import (
	"cmp"
	"context"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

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
		func(i int) wire.Call {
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
			return wire.Call{Script: lua.Fill, Key: it.id, Args: []string{it.grant, tag, formatMillis(ttl), formatTTL(fresh), it.body}, Weight: len(it.body)}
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
