package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The modes of acquire.lua, and the scripts' replies.
const (
	modeLoad, modeRefresh, modeForce = "load", "refresh", "force"

	replyGranted, replyBusy, replyMarked = 'G', 'B', 'M'
	replyDone, replyFenced               = "S", "F"
)

// leasePerKey lengthens a large batch's leases by the time that it takes to go through them.
const leasePerKey = 100 * time.Microsecond

// lease is the terms on which a batch holds its grants.
type lease struct {
	token string
	ttl   time.Duration
}

func tokenOf(grant string) string { return grant[atToken-atIdentity : atStamp-atIdentity] }

func isGrant(reply string, kind byte) bool {
	return len(reply) == 1+atDeadline-atIdentity && reply[0] == kind
}

// acquire asks for a grant on each item, before the origin is read. An item that
// gets none learns why: it is answered, has seen another's grant, or is unleased.
func (c *Cache[K, V]) acquire(call *call[K, V], items []*item[K, V], token, mode string) lease {
	l := lease{token, c.space.options.LeaseTTL + time.Duration(len(items))*leasePerKey}
	usual := []string{token, formatMillis(l.ttl), mode, ""}
	redis := c.space.link
	redis.Each(call.patience, len(items),
		func(i int) wire.Call {
			args := usual
			if version := items[i].version; version != "" {
				args = []string{token, usual[1], mode, version}
			}
			weight := 0
			if items[i].seen != "" { // the reply is likely to be the value
				weight = int(c.entrySize.Load())
			}
			return wire.Call{Script: lua.Acquire, Key: items[i].id, Args: args, Weight: weight}
		},
		func(i int, reply link.Reply) {
			it := items[i]
			switch it.seen = ""; {
			case reply.Err != nil:
				it.bypass(reply.Err)
				if reply.Sent { // it may have landed all the same
					redis.Post(c.releasing(it, l))
				}
			case isGrant(reply.Text, replyGranted):
				it.grant = reply.Text[1:]
			case isGrant(reply.Text, replyBusy):
				it.seen = reply.Text[1:]
			case reply.Text == string(replyMarked):
				it.unleased = true
			case mode == modeLoad: // the double-check found a value
				if it.body = c.judge(it, reply, redis.Now()).body; !it.answered {
					it.body = ""
					c.space.wakes.wake(it.id) // ask again at once, to replace it
				}
			}
		})
	return l
}

// hold runs the rest of the chain while it renews the items' grants. However
// that ends, it releases those that no fill has spent.
func (c *Cache[K, V]) hold(ctx context.Context, call *call[K, V], after int, items []*item[K, V], l lease) {
	held := only(items, func(it *item[K, V]) bool { return it.grant != "" })
	if len(held) > 0 {
		redis := c.space.link
		limit := redis.Now() + c.options.LoadTimeout
		renewal := renewEvery(l.ttl/3, func() {
			if redis.Now() < limit {
				for _, it := range held {
					redis.Post(wire.Call{Script: lua.Renew, Key: it.id, Args: []string{it.grant, formatMillis(l.ttl)}})
				}
			}
		})
		defer func() {
			renewal.stop()
			c.release(call, only(held, func(it *item[K, V]) bool { return !it.spent }), l)
		}()
	}
	c.resume(ctx, call, after, items)
	for _, it := range held {
		if it.loaded && it.flight != nil { // a release that hangs must not cost callers their answer
			it.flight.filling.Store(true)
		}
	}
}

// release waits, so that the next call can load at once, unless Redis has just failed.
func (c *Cache[K, V]) release(call *call[K, V], items []*item[K, V], l lease) {
	awaited := only(items, func(it *item[K, V]) bool {
		if failed := it.outcome.Status == WriteBackFailed && it.unstorable == nil; failed || call.patience.Err() != nil {
			c.space.link.Post(c.releasing(it, l))
			return false
		}
		return true
	})
	c.space.link.Each(call.patience, len(awaited), func(i int) wire.Call { return c.releasing(awaited[i], l) }, func(int, link.Reply) {})
}

// releasing keeps a value that was being refreshed only if the origin gave no newer answer.
func (c *Cache[K, V]) releasing(it *item[K, V], l lease) wire.Call {
	backoff := "drop"
	if !it.loaded {
		backoff = formatMillis(c.options.Early.Backoff)
	}
	return wire.Call{Script: lua.Release, Key: it.id, Args: []string{l.token, backoff, ""}}
}
