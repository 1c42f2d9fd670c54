package resicache

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (c *Cache[K, V]) replaceLostFilter() {
	if !c.building.CompareAndSwap(false, true) || !c.space.work.enter() {
		return
	}
	go func() {
		defer c.space.work.leave()
		defer c.building.Store(false)
		err := c.space.observe(link.Background(), OpBuildBloom, 0, func(ctx context.Context) error { return c.buildBloom(ctx, modeLoad) })
		if err != nil && !errors.Is(err, ErrFenced) {
			link.Sleep(c.space.closing, buildBackoff)
		}
	}()
}

// RebuildBloom builds the Bloom filter anew, and returns once it is ready. That
// takes five thirds of [StoreOptions.MarkTTL] and a scan of the origin's keys;
// meanwhile every key passes. A missing filter is built in the background without this call.
//
// The error is [ErrFenced] if Clear, an eviction or a newer build overtook it.
func (c *Cache[K, V]) RebuildBloom(ctx context.Context) error {
	if c.options.Bloom == nil {
		return invalid("Options.Bloom: it is not set, or is disabled")
	}
	return c.space.perform(ctx, OpBuildBloom, 0, func(ctx context.Context) error { return c.buildBloom(ctx, modeForce) })
}

func (c *Cache[K, V]) buildBloom(ctx context.Context, mode string) (err error) {
	k := c.space
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(k.closing, func() { cancel(ErrClosed) })()
	defer time.AfterFunc(buildTimeout, func() { cancel(ErrLoadTimeout) }).Stop()
	run := func(script *lua.Script, args ...string) (link.Reply, error) {
		reply := k.link.Do(context.WithoutCancel(ctx), wire.Call{Script: script, Key: k.filter, Args: args, Weight: len(args[len(args)-1])})
		if reply.Text == replyFenced {
			return reply, ErrFenced
		}
		return reply, reply.Err
	}

	bits, hashes := c.options.Bloom.size()
	lease := formatMillis(k.options.LeaseTTL)
	reply, err := run(lua.BloomBegin, wire.NewToken(), lease, mode, strconv.FormatUint(bits, 10), strconv.FormatUint(hashes, 10))
	if !isGrant(reply.Text, replyGranted) {
		return err // or another instance is at it
	}
	grant := reply.Text[1:]
	renewal := renewEvery(k.options.LeaseTTL/3, func() {
		if _, err := run(lua.BloomMerge, grant, lease, "0", ""); errors.Is(err, ErrFenced) {
			cancel(err)
		}
	})
	defer func() {
		if renewal.stop(); err != nil {
			_, _ = run(lua.BloomDiscard, grant) // or else it expires
		}
	}()

	// A write that added its key before this filter began may commit after the
	// scan has passed its row. Within a mark lifetime it commits, or adds again.
	// While the primary is young, a write may add its key on the one before.
	link.Sleep(ctx, reply.View.YoungFor(k.link.Now())+k.markLifetime())
	bitmap, err := c.scanOrigin(ctx, bits, hashes)
	for at := 0; at < len(bitmap) && err == nil; at += mergeChunk {
		_, err = run(lua.BloomMerge, grant, lease, strconv.Itoa(at), string(bitmap[at:min(at+mergeChunk, len(bitmap))]))
		err = cmp.Or(err, context.Cause(ctx))
	}
	if err == nil {
		_, err = run(lua.BloomFinish, grant, formatMillis(c.options.Bloom.TTL))
	}
	if err == nil {
		c.counters.bloomBuilds.Add(1)
	}
	return err
}

// scanOrigin sets the bits that position in lib/filter.lua gives.
func (c *Cache[K, V]) scanOrigin(ctx context.Context, bits, hashes uint64) ([]byte, error) {
	if ctx.Err() != nil || !c.space.work.extend() {
		return nil, cmp.Or(context.Cause(ctx), ErrClosed)
	}
	bitmap := make([]byte, bits/8)
	result := make(chan error, 1)
	go guard(func() error {
		for key, err := range c.options.Bloom.Keys(ctx) {
			if err != nil || ctx.Err() != nil {
				return nested.HideVerdicts(err)
			}
			id, err := c.encodeKey(key)
			if err != nil {
				continue // nobody can ask for it either
			}
			h1, h2 := bloomHashes(id)
			for i := range hashes {
				at := (h1 + i*h2 + i*i*i) % bits
				bitmap[at/8] |= 0x80 >> (at % 8)
			}
		}
		return nil
	}, func(err error) {
		c.space.work.leave()
		result <- err
	})
	select {
	case err := <-result:
		// An iterator may just stop when its context ends, with keys missing.
		return bitmap, cmp.Or(context.Cause(ctx), err)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
