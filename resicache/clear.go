package resicache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/lua"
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

	// The canary is a key of the cache that the scan must list. It is a mark,
	// which a full server takes, and no other Clear removes.
	token  string
	listed bool
}

func (k *keyspace) newClearing() *clearing {
	return &clearing{space: k, sent: k.backlog.now(), began: k.link.Now(), token: link.NewToken()}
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
		if err := c.begin(ctx); err != nil {
			return err
		}
	}
	if err := c.sweep.Run(ctx, func(ids []string) error { return c.invalidate(ctx, ids) }); err != nil {
		return err
	}
	k.link.Do(ctx, link.Op{Script: lua.Unmark, Key: c.canary(), Args: []string{c.token}}) // or else it expires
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

// begin also discards the Bloom filter, which may lack keys that nobody announced.
func (c *clearing) begin(ctx context.Context) error {
	k := c.space
	ops := []link.Op{{Script: lua.Mark, Key: c.canary(), Args: []string{c.token, formatMillis(canaryLifetime), ""}}}
	if !k.options.NoBloomGuards {
		ops = append(ops, link.Op{Script: lua.BloomDiscard, Key: k.filter, Args: []string{""}})
	}
	if err := c.runAll(ctx, len(ops), func(i int) link.Op { return ops[i] }); err != nil {
		return err
	}
	c.sweep = k.link.NewSweep(k.prefix + "*")
	return nil
}

func (c *clearing) invalidate(ctx context.Context, ids []string) error {
	if at := slices.Index(ids, c.canary()); at >= 0 {
		c.listed = true
		ids = slices.Delete(ids, at, at+1)
	}
	return c.runAll(ctx, len(ids), func(i int) link.Op { return link.Op{Script: lua.Invalidate, Key: ids[i]} })
}

func (c *clearing) runAll(ctx context.Context, n int, op func(int) link.Op) (failure error) {
	c.space.link.Each(ctx, n, op, func(_ int, reply link.Reply) { failure = cmp.Or(failure, reply.Err) })
	return failure
}
