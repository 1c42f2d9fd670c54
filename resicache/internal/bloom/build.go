package bloom

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

const (
	buildTimeout = time.Hour
	mergeChunk   = 128 << 10
)

// Build makes a new filter. With the mode Load it does nothing if there is one, even an unfinished one.
func (f *Filter) Build(ctx context.Context, mode wire.Mode) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatching := context.AfterFunc(f.Closing, func() { cancel(errs.ErrClosed) })
	defer stopWatching()
	timeout := time.AfterFunc(buildTimeout, func() { cancel(errs.ErrLoadTimeout) })
	defer timeout.Stop()

	begun := f.Link.Do(context.WithoutCancel(ctx), f.Space.BeginFilter(wire.NewToken(), mode, f.LeaseTTL, f.Size))
	kind, grant := wire.ParseAcquire(begun.Text)
	if kind != wire.ReplyGranted {
		return begun.Err // or another instance is at it
	}
	renewal := work.RenewEvery(f.LeaseTTL/3, func() {
		err := f.send(ctx, f.Space.MergeFilter(grant, f.LeaseTTL, 0, nil))
		if errors.Is(err, errs.ErrFenced) {
			cancel(err)
		}
	})

	// A write that added its key before this filter began may commit after the
	// scan has passed its row. Within a mark lifetime it commits, or adds again.
	// While the primary is young, a write may add its key on the one before.
	link.Sleep(ctx, begun.View.YoungFor(f.Link.Now())+f.MarkLifetime+f.ReplicaLag)
	err := f.complete(ctx, grant)
	renewal.Stop()
	if err != nil {
		_ = f.send(ctx, f.Space.DiscardFilter(grant)) // or else it expires
		return err
	}
	f.builds.Add(1)
	return nil
}

// complete merges the origin's keys with those that writers have added, and makes the filter ready.
func (f *Filter) complete(ctx context.Context, grant wire.Grant) error {
	bitmap, err := f.scan(ctx)
	if err != nil {
		return err
	}
	for at := 0; at < len(bitmap); at += mergeChunk {
		chunk := bitmap[at:min(at+mergeChunk, len(bitmap))]
		err := f.send(ctx, f.Space.MergeFilter(grant, f.LeaseTTL, at, chunk))
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, context.Cause(ctx))
		}
	}
	return f.send(ctx, f.Space.FinishFilter(grant, f.TTL))
}

func (f *Filter) scan(ctx context.Context) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	bitmap := make([]byte, f.Size.Bits/8)
	err := f.Pool.Await(ctx, func() error {
		for id, err := range f.IDs(ctx) {
			if err != nil || ctx.Err() != nil {
				return nested.HideVerdicts(err)
			}
			f.Size.Set(bitmap, id)
		}
		return nil
	})
	// An iterator may just stop when its context ends, with keys missing.
	return bitmap, cmp.Or(context.Cause(ctx), err)
}

// send waits for the reply even if ctx ends, so that no later call overtakes this one.
func (f *Filter) send(ctx context.Context, call wire.Call) error {
	reply := f.Link.Do(context.WithoutCancel(ctx), call)
	if wire.Fenced(reply.Text) {
		return errs.ErrFenced
	}
	return reply.Err
}
