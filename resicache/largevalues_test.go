package resicache_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
)

// gigabit is a client's hook that has all its lookups share 1 Gbit, in virtual time.
type gigabit struct {
	mu        sync.Mutex
	busyUntil time.Time
}

func (*gigabit) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*gigabit) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (g *gigabit) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		switch lookup := cmds[0].(type) {
		case *redis.StringSliceCmd:
			g.carry(ctx, lookup.Val()...)
		case *redis.Cmd:
			if lookup.Name() == "get" {
				value, _ := lookup.Text()
				g.carry(ctx, value)
			}
		}
		return err
	}
}

func (g *gigabit) carry(ctx context.Context, values ...string) {
	const perByte = 8 * time.Nanosecond
	for _, value := range values {
		if ctx.Err() != nil {
			return
		}
		g.mu.Lock()
		wait := max(time.Until(g.busyUntil), 0) + time.Duration(len(value))*perByte
		g.busyUntil = time.Now().Add(wait)
		g.mu.Unlock()
		time.Sleep(wait)
	}
}

// cacheOverGigabit returns a new instance. Those that are made later have such a network too.
func (w *world) cacheOverGigabit() *instance {
	connect := w.connect
	w.connect = func(n *node, alter func(*redis.UniversalOptions)) {
		connect(n, alter)
		n.client.AddHook(&gigabit{})
	}
	return w.cache(options{})
}

// cacheValues has another instance cache n values of one size, and returns their keys.
func (w *world) cacheValues(prefix string, n, size int) []string {
	value := strings.Repeat("v", size)
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, i)
		w.put(keys[i], value)
	}
	w.cache(options{}).many(keys...)
	return keys
}

// manyHit reads keys in one call, and fails the test if any had to be loaded.
func (c *instance) manyHit(keys []string) {
	c.w.Helper()
	before := c.w.loads()
	equal(c.w, len(c.many(keys...)), len(keys))
	equal(c.w, c.w.loads(), before)
}

// The large values of each test below take 640 ms to arrive, which is more than the timeout.
const largeValues, largeSize = 400, 200_000

func TestNewInstanceHitsManyLargeValues(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		keys := w.cacheValues("large", largeValues, largeSize)
		c := w.cacheOverGigabit()
		between(w, expect.Timed(func() { c.manyHit(keys) }), 640*time.Millisecond, 700*time.Millisecond)
	})
}

func TestLargeValuesHitWhereSmallOnesWereExpected(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		small := w.cacheValues("small", 128, 10)
		large := w.cacheValues("large", largeValues, largeSize)
		c := w.cacheOverGigabit()
		c.manyHit(small)
		between(w, expect.Timed(func() { c.manyHit(large) }), 640*time.Millisecond, 700*time.Millisecond)

		c.manyHit(small)
		c.manyHit(append(small, large...)) // its first replies mislead too
		ok(w, c.Health().Redis)
	})
}
