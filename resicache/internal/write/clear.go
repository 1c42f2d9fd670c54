package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// canaryLifetime is longer than any scan, and short enough for a mark to count.
const canaryLifetime = wire.MaxMarkLifetime - 5*time.Minute

var errBlindScan = fmt.Errorf("%w: SCAN did not list a key that was just written, so Clear may have missed this cache's keys: "+
	"if a client hook or a proxy prefixes keys, use StoreOptions.Namespace instead", link.ErrUnavailable)

// Clear invalidates every key of a cache. If that fails, the whole cache goes into the backlog.
func (w *Writer) Clear(ctx context.Context, space *wire.Space) error {
	c := w.newClearing(space)
	err := c.run(ctx)
	if err == nil {
		return nil
	}
	w.backlog.addClear(c)
	w.postponed([]wire.Key{{Space: space}}, err)
	return notInvalidated(err)
}

// clearing is one Clear, which may take several tries.
type clearing struct {
	writer *Writer
	space  *wire.Space
	sent   uint64        // when it began, by the backlog's clock
	began  time.Duration // and by the link's
	sweep  *link.Sweep   // nil until the canary is planted

	filterDiscarded bool

	// The canary is a key of the cache that the scan must list, or else the scan is not
	// to be trusted. It is a mark, which a full server takes, and no other Clear removes.
	token  string
	listed bool
}

func (w *Writer) newClearing(space *wire.Space) *clearing {
	return &clearing{writer: w, space: space, sent: w.backlog.now(), began: w.Link.Now(), filterDiscarded: !w.hasFilter(space)}
}

func (c *clearing) run(ctx context.Context) error {
	w := c.writer
	// A Clear renews no slot's tag. So it waits until every replica has what was committed before it began.
	if wait := c.began + w.ReplicaLag - w.Link.Now(); wait > 0 && !link.Sleep(ctx, wait) {
		return ctx.Err()
	}
	w.Link.Remap(ctx)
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
	w.Link.Do(ctx, wire.Unmark(c.token).OfEntry(c.canary())) // or else it expires
	if !c.listed {
		c.sweep = nil
		return errBlindScan
	}
	if err := w.announce(ctx, []wire.Key{{Space: c.space}}); err != nil {
		return err
	}
	w.backlog.edit(c.space, func(d *debts) { d.removeCleared(c) })
	return nil
}

func (c *clearing) canary() string { return c.space.Prefix + "canary:" + c.token }

// plantCanary picks a new key each time, since the last may be on a primary that is down.
func (c *clearing) plantCanary(ctx context.Context) error {
	w := c.writer
	c.token = wire.NewToken()
	reply := w.Link.Do(ctx, wire.Mark(c.token, canaryLifetime).OfEntry(c.canary()))
	if reply.Err == nil {
		c.sweep = w.Link.NewSweep(c.space.Prefix + "*")
	} else if reply.Sent {
		planted := task{key: wire.Key{Space: c.space, ID: c.canary()}}
		planted.notePending(reply)
		w.undo([]task{planted}, wire.Unmark(c.token))
	}
	return reply.Err
}

// discardFilter is needed because the filter may lack keys that nobody announced.
func (c *clearing) discardFilter(ctx context.Context) error {
	if c.filterDiscarded {
		return nil
	}
	err := c.writer.Link.Do(ctx, c.space.DiscardFilter("")).Err
	c.filterDiscarded = err == nil
	return err
}

func (c *clearing) invalidate(ctx context.Context, ids []string) (failure error) {
	if at := slices.Index(ids, c.canary()); at >= 0 {
		c.listed = true
		ids = slices.Delete(ids, at, at+1)
	}
	c.writer.Link.Each(ctx, len(ids),
		func(i int) wire.Call { return wire.Invalidate.OfEntry(ids[i]) },
		func(_ int, reply link.Reply) { failure = cmp.Or(failure, reply.Err) })
	return failure
}
