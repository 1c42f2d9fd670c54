package resicache_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

func TestHandlerDoesNotSeeTheValueOfASetThatHasReturned(t *testing.T) {
	inBubble(t, func(w *world) {
		seen := make(chan int, 1)
		c := newCache(w.store(storeOptions{}), resicache.Options[string, []int]{Handlers: []resicache.Handler[string, []int]{{
			Order: resicache.OrderStore - 1,
			Handle: func(_ context.Context, r *resicache.Request[string, []int]) resicache.Verdict {
				time.Sleep(200 * time.Millisecond)
				value, _ := r.Value()
				seen <- value[0]
				return resicache.Continue
			},
		}}})
		ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
		defer cancel()
		value := []int{1}
		_ = c.Set(ctx, "k", value)
		value[0] = 2
		equal(w, receive(w, seen), 1)
	})
}

func TestLeasesAreRenewedDuringALongFill(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		keys, _ := w.putMany(100)
		large := strings.Repeat("x", 200<<10)
		c.tap.watch(func(cmd redis.Cmder) { // a link of 8 MB a second
			size := 0
			for _, arg := range cmd.Args() {
				text, _ := arg.(string)
				size += len(text)
			}
			if size >= len(large) {
				time.Sleep(time.Duration(size) * time.Second / (8 << 20))
			}
		})
		_, err := c.GetMany(w.ctx, keys, func(_ context.Context, keys []string) (map[string]string, error) {
			time.Sleep(600 * time.Millisecond)
			rows := map[string]string{}
			for _, key := range keys {
				rows[key] = large
			}
			return rows, nil
		})
		ok(w, err)
		stats := c.Stats()
		equal(w, [2]uint64{stats.FencedFills, stats.WriteBackFailed}, [2]uint64{})
	})
}

func TestRefreshKeepsItsLoadersErrorWhenTheReleaseHangs(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "v")
		ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
		defer cancel()
		_, err := c.Refresh(ctx, "k", func(context.Context, string) (string, error) {
			c.wire.set(frozen)
			return "", errOrigin
		})
		is(w, err, errOrigin)
	})
}

// The race detector is its judge.
func TestLeavingAsAnAcquireIsRefusedIsNoRace(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		g, written := c.writing("k", "v")
		var leave atomic.Pointer[context.CancelFunc]
		var spins atomic.Int64
		c.tap.watch(func(redis.Cmder) {
			if cancel := leave.Swap(nil); cancel != nil {
				go func() {
					for range spins.Add(1) % 8 {
						runtime.Gosched()
					}
					(*cancel)()
				}()
			}
		})
		for range 300 {
			ctx, cancel := context.WithCancel(w.ctx)
			leave.Store(&cancel)
			err := c.Set(ctx, "k", "v")
			check(w, errors.Is(err, resicache.ErrFenced) || errors.Is(err, context.Canceled), "got %v", err)
			synctest.Wait()
			cancel()
		}
		g.open()
		ok(w, receive(w, written))
	})
}
