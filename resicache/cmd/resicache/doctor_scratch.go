package main

// The checks that make real calls of the library.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// scratchMarkTTL is short because a Bloom build waits for it.
const scratchMarkTTL = 500 * time.Millisecond

// scratch is a cache name that nobody else uses.
type scratch struct {
	*session
	name string
	keys []string // one on each primary
}

func newScratch(s *session) *scratch {
	c := &scratch{session: s, name: "doctor." + rand.Text()}
	for _, p := range s.primaries {
		c.keys = append(c.keys, fmt.Sprintf("{%d}", p.hashTag))
	}
	return c
}

func (c *scratch) newCache(options resicache.Options[string, string]) (*resicache.Cache[string, string], error) {
	options.Name = c.name
	options.TTL = scratchTTL
	return resicache.New(c.store, options)
}

func loadKey(_ context.Context, key string) (string, error) { return key, nil }

// readsAs reads every key once for each status that it wants.
func (c *scratch) readsAs(ctx context.Context, cache *resicache.Cache[string, string], statuses ...resicache.Status) error {
	for _, key := range c.keys {
		for _, want := range statuses {
			_, outcome, err := cache.Fetch(ctx, key, loadKey)
			if err := cmp.Or(err, outcome.Err); err != nil {
				return err
			}
			if outcome.Status != want {
				return fmt.Errorf("a read's status was %v, and should have been %v", outcome.Status, want)
			}
		}
	}
	return nil
}

func (c *scratch) checkCaching(ctx context.Context) finding {
	if err := c.loadAndHit(ctx); err != nil {
		return fail(c.diagnose(ctx, err))
	}
	return ok("scripts run, and a loaded value is a hit")
}

func (c *scratch) loadAndHit(ctx context.Context) error {
	cache, err := c.newCache(resicache.Options[string, string]{})
	if err != nil {
		return err
	}
	if err := c.readsAs(ctx, cache, resicache.Loaded, resicache.Hit); err != nil {
		return err
	}
	// A batch is read with another command.
	batch := []string{c.keys[0], c.keys[0] + "batched"}
	_, err = cache.GetMany(ctx, batch, func(context.Context, []string) (map[string]string, error) { return nil, nil })
	return cmp.Or(err, c.store.Health().Permissions)
}

func (c *scratch) checkWrites(ctx context.Context) finding {
	if err := c.write(ctx); err != nil {
		return fail(c.diagnose(ctx, err))
	}
	return ok("Update and Invalidate remove the value")
}

func (c *scratch) write(ctx context.Context) error {
	cache, err := c.newCache(resicache.Options[string, string]{})
	if err != nil {
		return err
	}
	for _, write := range []func() error{
		func() error { return cache.UpdateMany(ctx, c.keys, func(context.Context) error { return nil }) },
		func() error { return cache.Invalidate(ctx, c.keys...) },
	} {
		if err := write(); err != nil {
			return err
		}
		if err := c.readsAs(ctx, cache, resicache.Loaded); err != nil {
			return err
		}
	}
	return nil
}

func (c *scratch) checkTags(ctx context.Context) finding {
	if err := c.useTag(ctx); err != nil {
		cause, advice := c.diagnose(ctx, err)
		return warn("tags do not work: "+cause, advice)
	}
	return ok("invalidating a tag outdates its values")
}

func (c *scratch) useTag(ctx context.Context) error {
	cache, err := c.newCache(resicache.Options[string, string]{Tags: func(string) []string { return []string{c.name} }})
	if err != nil {
		return err
	}
	// A tag would outlive the entries by far.
	defer c.client.Del(context.WithoutCancel(ctx), wire.TagSpace(c.namespace()).Key(c.name).ID)
	if err := c.readsAs(ctx, cache, resicache.Loaded, resicache.Hit); err != nil {
		return err
	}
	if err := c.store.InvalidateTags(ctx, c.name); err != nil {
		return err
	}
	return c.readsAs(ctx, cache, resicache.Loaded)
}

func (c *scratch) checkChannels(ctx context.Context) finding {
	if err := c.useLocalTier(ctx); err != nil {
		return warn("local tiers do not work, and waiters may poll: "+explain(err),
			fmt.Sprintf("Allow &%s:* +subscribe +publish +ping, and connect without a proxy that lacks pub/sub.", c.namespace()))
	}
	return ok("pub/sub works, and so does a local tier")
}

func (c *scratch) useLocalTier(ctx context.Context) error {
	cache, err := c.newCache(resicache.Options[string, string]{LocalEntries: len(c.keys)})
	if err != nil {
		return err
	}
	// The scripts pass over a PUBLISH that is denied, so Health would not tell.
	if err := c.client.Publish(ctx, c.namespace()+":"+c.name, "").Err(); err != nil {
		return err
	}
	// A new member keeps nothing for its first lease.
	deadline := time.Now().Add(2*tier.Lease + c.settings.store.Timeout)
	for c.store.Health().LocalTier != nil && time.Now().Before(deadline) && ctx.Err() == nil {
		link.Sleep(ctx, link.Beat/5)
	}
	health := c.store.Health()
	if err := cmp.Or(health.Subscription, health.LocalTier); err != nil {
		return err
	}
	return cache.Invalidate(ctx, c.keys...) // which is announced, now that there is a member
}

func (c *scratch) checkBloom(ctx context.Context) finding {
	if err := c.useBloomGuard(ctx); err != nil {
		cause, advice := c.diagnose(ctx, err)
		return warn("a Bloom guard does not work: "+cause, advice)
	}
	return ok("a Bloom guard rejects an absent key")
}

func (c *scratch) useBloomGuard(ctx context.Context) error {
	noKeys := func(context.Context) iter.Seq2[string, error] { return func(func(string, error) bool) {} }
	cache, err := c.newCache(resicache.Options[string, string]{
		Bloom: &resicache.Bloom[string]{Keys: noKeys, ExpectedKeys: 100, TTL: scratchTTL},
	})
	if err != nil {
		return err
	}
	if err := cache.RebuildBloom(ctx); err != nil {
		return err
	}
	_, outcome, _ := cache.Fetch(ctx, "absent", loadKey)
	if outcome.Status != resicache.Rejected {
		return cmp.Or(outcome.Err, errors.New("an absent key passed"))
	}
	return cache.Invalidate(ctx, "absent") // which adds it
}
