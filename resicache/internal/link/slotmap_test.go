package link

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// hangMaps has each load of the map hang once the flag that it returns is set.
func (c *cluster) hangMaps() *atomic.Bool {
	var hangs atomic.Bool
	c.link.cluster.Options().ClusterSlots = func(ctx context.Context) ([]redis.ClusterSlot, error) {
		if !hangs.Load() {
			return c.slots(ctx)
		}
		select {
		case <-ctx.Done():
		case <-c.Context().Done():
		}
		return nil, errReset
	}
	return &hangs
}

func TestNobodyWaitsForAFirstMapThatHangsAfterItFailed(t *testing.T) {
	onCluster(t, func(c *cluster) {
		hangs := c.hangMaps()
		c.slotsOfA.Store(noMap)
		c.link.running.Go(c.link.watch)
		synctest.Wait()
		hangs.Store(true)
		for range 3 {
			expect.Same(c, "the wait", expect.Timed(func() { expect.Is(c, "a lookup", c.lookUp("k").Err, errReset) }), 0)
			time.Sleep(Beat)
			synctest.Wait()
		}
		expect.Same(c, "the wait for Close", expect.Timed(func() { expect.Is(c, "Close", c.link.Close(), nil) }), 0)
	})
}

func TestAKeyWithoutAPrimaryFailsAtOnceThoughTheNextMapHangs(t *testing.T) {
	onCluster(t, func(c *cluster) {
		hangs := c.hangMaps()
		c.link.tryMap()
		c.slotsOfA.Store(emptyMap)
		c.link.Remap(c.Context())
		hangs.Store(true)
		for range 2 {
			expect.Same(c, "the wait", expect.Timed(func() { expect.Is(c, "a lookup", c.lookUp("k").Err, ErrUnavailable) }), 0)
		}
	})
}

func TestALaterMapThatHangsHoldsOnlyThoseWhoNeedItAndOnlyForATimeout(t *testing.T) {
	onCluster(t, func(c *cluster) {
		hangs := c.hangMaps()
		c.shard(addrB)
		hangs.Store(true)
		c.a.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if keys := keysOf(cmd); keys != nil && keys[0] != keyOfA {
				return memredis.Refusal("ASK 1 " + keys[0][len("{b}"):])
			}
			return nil
		})
		for name, wait := range map[string]func(context.Context){
			"Remap": c.link.Remap,
			"a redirect to an unknown primary": func(ctx context.Context) {
				expect.Same(c, "the lookup fails", c.link.Do(ctx, wire.Lookup("{b}unlisted:3", 0)).Err != nil, true)
			},
			"a sweep that is sent to one": func(ctx context.Context) {
				w := c.sweepOf(0)
				w.restAt[0] = target{id: "c", addr: address{byIP: "unlisted:3"}}
				expect.Same(c, "the sweep fails", w.Run(ctx, func([]string) error { return nil }) != nil, true)
			},
		} {
			for _, patience := range []time.Duration{ms, time.Hour} {
				ctx, cancel := context.WithTimeout(c.Context(), patience)
				expect.Same(c, name, expect.Timed(func() { wait(ctx) }), min(patience, testTimeout))
				cancel()
				time.Sleep(testTimeout)
				synctest.Wait()
			}
		}
		for _, key := range []string{keyOfA, "{b}" + addrB} {
			expect.Same(c, "the wait for "+key, expect.Timed(func() { expect.Is(c, key, c.lookUp(key).Err, nil) }), 0)
		}
	})
}
