package resicache_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// misses is a set of reads of distinct keys.
type misses struct {
	running sync.WaitGroup
	mu      sync.Mutex
	begun   int
	failed  []error
}

func (m *misses) begin(ctx context.Context, c *instance, n int, load loader) {
	for range n {
		m.begun++
		key := "miss" + strconv.Itoa(m.begun)
		m.running.Go(func() {
			if _, err := c.Get(ctx, key, load); err != nil {
				m.mu.Lock()
				defer m.mu.Unlock()
				m.failed = append(m.failed, err)
			}
		})
	}
}

func (m *misses) allSucceed(t checker) {
	t.Helper()
	m.running.Wait()
	if len(m.failed) > 0 {
		t.Fatalf("%d of %d reads failed: %v", len(m.failed), m.begun, m.failed[0])
	}
}

func TestOneSlowLoadDoesNotGetAFastBurstRefused(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.fetch(w.ctx, "first", taking(time.Second)).gives(w, "first")
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		var burst misses
		burst.begin(ctx, c, 200, taking(5*time.Millisecond))
		burst.allSucceed(w)
	})
}

func TestBurstAfterTheOriginHungIsNotRefused(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.fetch(w.ctx, "first", taking(5*time.Millisecond)).gives(w, "first")
		var hung misses
		hung.begin(w.ctx, c, 64, taking(time.Hour))
		hung.running.Wait()
		time.Sleep(time.Minute)
		var burst misses
		burst.begin(w.ctx, c, 200, taking(5*time.Millisecond))
		burst.allSucceed(w)
	})
}

func TestBurstBesideAnotherCachesIsNotRefused(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{MaxLoads: 16})
		a, b := n.cache(options{Name: "a"}), n.cache(options{Name: "b"})
		load := taking(200 * time.Millisecond)
		a.fetch(w.ctx, "first", load).gives(w, "first")
		b.fetch(w.ctx, "first", load).gives(w, "first")
		var bursts misses // 4 s of work, and 30 s to do it in
		bursts.begin(w.ctx, a, 30, load)
		time.Sleep(10 * time.Millisecond)
		bursts.begin(w.ctx, b, 300, load)
		bursts.allSucceed(w)
	})
}

func TestBurstOfNestedLoadsIsNotRefused(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{MaxLoads: 8})
		outer, inner := n.cache(options{Name: "outer"}), n.cache(options{Name: "inner"})
		load := func(ctx context.Context, key string) (string, error) {
			time.Sleep(50 * time.Millisecond)
			return inner.Get(ctx, key, taking(100*time.Millisecond))
		}
		var burst misses // 11 s of work
		burst.begin(w.ctx, outer, 600, load)
		burst.allSucceed(w)
	})
}

func TestLoadBelowCapacityStarvesNoEarlierBurst(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 2}).cache(options{})
		load := taking(200 * time.Millisecond) // 10 a second
		var reads misses
		reads.begin(w.ctx, c, 30, load)
		for range 350 {
			time.Sleep(105 * time.Millisecond)
			reads.begin(w.ctx, c, 1, load)
		}
		reads.allSucceed(w)
	})
}

func TestFirstInTheQueueIsNotRefusedForThoseBehindIt(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(storeOptions{MaxLoads: 2}).cache(options{})
		load := taking(20 * time.Millisecond)
		c.fetch(w.ctx, "first", load).gives(w, "first")
		var others misses
		others.begin(w.ctx, c, 2, load)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		next := c.begin(ctx, "next", load)
		synctest.Wait()
		others.begin(w.ctx, c, 150, load)
		others.allSucceed(w)
		receive(w, next).gives(w, "next")
	})
}

func TestLoadersThatHangAfterANestedReadLeaveSlotsForOtherCaches(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		hanging, healthy := n.cache(options{Name: "hanging"}), n.cache(options{Name: "healthy"})
		var hung misses
		hung.begin(w.ctx, hanging, 100, func(ctx context.Context, key string) (string, error) {
			if _, err := healthy.Get(ctx, "tenant", taking(10*time.Millisecond)); err != nil {
				return "", err
			}
			return taking(time.Hour)(ctx, key)
		})
		defer hung.running.Wait()
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		healthy.fetch(ctx, "k", taking(time.Millisecond)).gives(w, "k")
	})
}

func TestKeyIsLoadedAgainThoughItsAbandonedLoadersNeverReturn(t *testing.T) {
	inBubble(t, func(w *world) {
		c, g := w.cache(options{}), w.gate()
		w.put("k", "v")
		for range 4 {
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			is(w, c.fetch(ctx, "k", g.load).err, context.DeadlineExceeded)
			cancel()
		}
		is(w, c.fetch(w.ctx, "k", w.load).err, resicache.ErrOverloaded)
		time.Sleep(5 * time.Second)
		c.loads("k", "v")
		g.open()
	})
}
