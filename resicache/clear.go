package resicache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// canaryLifetime is longer than any scan, and shorter than the hour past which a mark does not count.
const canaryLifetime = 55 * time.Minute

var errBlindScan = fmt.Errorf("%w: SCAN did not list a key that was just written, so Clear may have missed this cache's keys: "+
	"if a client hook or a proxy prefixes keys, use StoreOptions.Namespace instead", ErrUnavailable)

// clearing is one Clear, which may take several tries.
type clearing struct {
	space *keyspace
	sent  uint64        // when it began, by the backlog's clock
	began time.Duration // and by the link's
	sweep *link.Sweep   // nil until the canary is planted

	filterDiscarded bool

	// The canary is a key of the cache that the scan must list. It is a mark,
	// which a full server takes, and no other Clear removes.
	token  string
	listed bool
}

func (k *keyspace) newClearing() *clearing {
	return &clearing{space: k, sent: k.backlog.now(), began: k.link.Now(), filterDiscarded: k.options.NoBloomGuards}
}

func (k *keyspace) clear(ctx context.Context) error {
	c := k.newClearing()
	if err := c.run(ctx); err != nil {
		k.backlog.addClear(c)
		return k.postponed(CacheBypassed, nil, err)
	}
	return nil
}

func (c *clearing) canary() string { return c.space.prefix + "canary:" + c.token }

func (c *clearing) run(ctx context.Context) error {
	k := c.space
	k.link.Remap(ctx)
	if c.sweep == nil {
		if err := c.plantCanary(ctx); err != nil {
			return err
		}
	}
	// If the filter's primary is down, the others are swept all the same.
	discardErr := c.discardFilter(ctx)
	sweepErr := c.sweep.Run(ctx, func(ids []string) error { return c.invalidate(ctx, ids) })
	if err := cmp.Or(discardErr, sweepErr); err != nil {
		return err
	}
	k.link.Do(ctx, c.removingCanary()) // or else it expires
	if !c.listed {
		c.sweep = nil
		return errBlindScan
	}
	if err := k.announce(ctx, nil); err != nil {
		return err
	}
	k.backlog.removeCleared(c)
	return nil
}

// plantCanary picks a new key each time, since the last may be on a primary that is down.
func (c *clearing) plantCanary(ctx context.Context) error {
	k := c.space
	c.token = wire.NewToken()
	reply := k.link.Do(ctx, wire.Call{Script: lua.Mark, Key: c.canary(), Args: []string{c.token, formatMillis(canaryLifetime), ""}})
	if reply.Err == nil {
		c.sweep = k.link.NewSweep(k.prefix + "*")
	} else if reply.Sent {
		k.link.Post(c.removingCanary())
	}
	return reply.Err
}

func (c *clearing) removingCanary() wire.Call {
	return wire.Call{Script: lua.Unmark, Key: c.canary(), Args: []string{c.token}}
}

// discardFilter is needed because the filter may lack keys that nobody announced.
func (c *clearing) discardFilter(ctx context.Context) error {
	if c.filterDiscarded {
		return nil
	}
	err := c.space.link.Do(ctx, wire.Call{Script: lua.BloomDiscard, Key: c.space.filter, Args: []string{""}}).Err
	c.filterDiscarded = err == nil
	return err
}

func (c *clearing) invalidate(ctx context.Context, ids []string) (failure error) {
	if at := slices.Index(ids, c.canary()); at >= 0 {
		c.listed = true
		ids = slices.Delete(ids, at, at+1)
	}
	c.space.link.Each(ctx, len(ids),
		func(i int) wire.Call { return wire.Call{Script: lua.Invalidate, Key: ids[i]} },
		func(_ int, reply link.Reply) { failure = cmp.Or(failure, reply.Err) })
	return failure
}
