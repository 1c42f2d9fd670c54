package resicache_test

import (
	"bytes"
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
)

// claimingCalls begin with a script that takes a lease or places a mark. The origin has no row for them.
var claimingCalls = map[string]func(ctx context.Context, c *instance, key string) error{
	"Get": func(ctx context.Context, c *instance, key string) error {
		return c.fetch(ctx, key, func(ctx context.Context, key string) (string, error) {
			time.Sleep(10 * time.Millisecond) // or the call would go around Redis in time
			return c.w.load(ctx, key)
		}).err
	},
	"Refresh": func(ctx context.Context, c *instance, key string) error {
		_, err := c.Refresh(ctx, key, c.w.load)
		return err
	},
	"Set": func(ctx context.Context, c *instance, key string) error { return c.Set(ctx, key, "v") },
	"Update": func(ctx context.Context, c *instance, key string) error {
		return c.Update(ctx, key, c.w.write(key, ""))
	},
	"UpdateMany": func(ctx context.Context, c *instance, key string) error {
		return c.UpdateMany(ctx, []string{key, key + "-too"}, c.w.write(key, ""))
	},
	"Clear": func(ctx context.Context, c *instance, _ string) error { return c.Clear(ctx) },
}

// slowScript holds up one script on an entry, as a slow connection does while the others are quick.
type slowScript struct {
	delay   time.Duration
	pending atomic.Bool
}

func (s *slowScript) dialThrough(o *redis.UniversalOptions) {
	dial := o.Dialer
	o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return slowConn{conn, s}, nil
	}
}

type slowConn struct {
	net.Conn
	slow *slowScript
}

func (c slowConn) Write(request []byte) (int, error) {
	// Clear's canary has the name of an entry too.
	isScriptOnEntry := bytes.Contains(request, []byte("eval")) && bytes.Contains(request, []byte(id("")))
	if isScriptOnEntry && c.slow.pending.CompareAndSwap(true, false) {
		time.Sleep(c.slow.delay)
	}
	return c.Conn.Write(request)
}

func (w *world) hasNoEntry(when string) {
	w.Helper()
	keys, err := w.redis.Keys(w.ctx, id("*")).Result()
	ok(w, err)
	if len(keys) > 0 {
		w.Fatalf("%s, %d entries are left; %s holds %q", when, len(keys), keys[0], w.raw(keys[0]))
	}
}

func TestCallThatEndsDuringItsFirstScriptLeavesNothing(t *testing.T) {
	expect.Long(t)
	const deadline, delay = 2 * time.Millisecond, 100 * time.Millisecond
	for name, call := range claimingCalls {
		for _, then := range []string{"goes on", "closes"} {
			t.Run(name+", and the store "+then, func(t *testing.T) {
				inBubble(t, func(w *world) {
					slow := &slowScript{delay: delay}
					c := w.store(storeOptions{}, slow.dialThrough).cache(options{})
					_ = call(w.ctx, c, "k") // so that Redis knows the scripts
					ok(w, c.Invalidate(w.ctx, "k"))
					time.Sleep(delay)

					slow.pending.Store(true)
					ctx, cancel := context.WithTimeout(w.ctx, deadline)
					defer cancel()
					took := expect.Timed(func() { is(w, call(ctx, c, "k"), context.DeadlineExceeded) })
					equal(w, took, deadline)
					check(w, !slow.pending.Load(), "no script was held up")

					time.Sleep(delay / 2) // a release that does not wait has overtaken it by now
					if then == "closes" {
						ok(w, c.Close())
						w.hasNoEntry("right after Close")
					}
					time.Sleep(delay) // far less than a lease or a mark lasts
					w.hasNoEntry("once the script has been answered")
				})
			})
		}
	}
}

func TestCallsWithTinyDeadlinesLeaveNothingAfterClose(t *testing.T) {
	const callers, calls, longestDeadline = 16, 50, 2 * time.Millisecond
	onReal(t, func(w *world) {
		c := w.cache(options{})
		c.reads("k", "")
		var running sync.WaitGroup
		for caller := range callers {
			call := claimingCalls[[]string{"Refresh", "Update"}[caller%2]]
			running.Go(func() {
				for i := range calls {
					ctx, cancel := context.WithTimeout(w.ctx, longestDeadline*time.Duration(i+1)/calls)
					_ = call(ctx, c, strconv.Itoa(caller*calls+i)) // it may or may not be in time
					cancel()
				}
			})
		}
		running.Wait()
		ok(w, c.Close())
		w.hasNoEntry("right after Close")
	})
}
