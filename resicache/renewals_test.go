package resicache_test

import (
	"bytes"
	"context"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
)

// withoutSubscriptions returns a world whose new stores cannot subscribe.
func (w *world) withoutSubscriptions() *world {
	deaf := *w
	deaf.connect = func(n *node, alter func(*redis.UniversalOptions)) {
		w.connect(n, func(o *redis.UniversalOptions) {
			alter(o)
			dial := o.Dialer
			o.DialerRetries = 1 // virtual time stops while a subscription waits to dial again
			o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
				if bytes.Contains(debug.Stack(), []byte("(*PubSub)")) {
					return nil, errSevered
				}
				return dial(ctx, network, address)
			}
		})
	}
	return &deaf
}

func (l *grantLedger) renewalsOf(key string) int {
	return len(slices.DeleteFunc(l.of(key), func(line string) bool { return !strings.Contains(line, "renew") }))
}

func TestBatchRenewsJustTheLeasesThatItHoldsAndJustWhileItLoads(t *testing.T) {
	const (
		loadTime, renewals = grantLease + time.Millisecond, 3
		wait, slowReply    = 40 * time.Millisecond, 3 * time.Millisecond
	)
	keys := []string{"a", "b", "c"}
	scenes := []struct {
		name         string
		options      options
		unsubscribed bool
		replyTime    time.Duration // of a renewal

		taken     []string // by another instance
		elsewhere batchLoader

		renewed []string
		takes   time.Duration // at most
	}{
		{name: "without a subscription", unsubscribed: true, renewed: keys, takes: loadTime},
		{name: "with slow replies", replyTime: slowReply, renewed: keys, takes: loadTime + slowReply},
		{
			name: "after a wait", options: options{LoadTimeout: loadTime + time.Millisecond},
			taken: keys, elsewhere: rowsAfter(wait, errOrigin), renewed: keys, takes: wait + loadTime,
		},
		{name: "before a wait", taken: keys[:1], elsewhere: rowsAfter(2*loadTime, nil), renewed: keys[1:], takes: 2 * loadTime},
		{name: "before and after one", taken: keys[1:2], elsewhere: rowsAfter(2*loadTime, errOrigin), renewed: keys, takes: 3 * loadTime},
		{
			name: "beside another's lease", options: options{ProcessOnly: true},
			taken: keys[:1], elsewhere: rowsAfter(2*loadTime, nil), renewed: keys[1:], takes: loadTime,
		},
	}
	inBubble(t, func(w *world) {
		other := w.store(entriesOnly).cache(options{})
		subscribed, _ := w.steppedStore(leasing(grantLease, len(keys)))
		for _, scene := range scenes {
			w.Log(scene.name)
			w.evictKeys(keys...)
			n := subscribed
			if scene.unsubscribed {
				n, _ = w.withoutSubscriptions().steppedStore(leasing(grantLease, len(keys)))
			}
			if scene.elsewhere != nil {
				other.beginMany(scene.elsewhere, scene.taken...)
			}
			synctest.Wait()
			c, ledger := n.cache(scene.options), n.ledger()
			n.tap.watch(func(cmd redis.Cmder) {
				if commandName(cmd) == "renew" {
					time.Sleep(scene.replyTime)
				}
			})
			read := c.beginMany(rowsAfter(loadTime, nil), keys...)
			between(w, expect.Timed(func() { equal(w, receive(w, read), batchResult{found: keysAsRows(keys)}) }), loadTime, scene.takes)
			time.Sleep(2 * grantLease) // in which nothing more may be sent
			for _, key := range keys {
				want := 0
				if slices.Contains(scene.renewed, key) {
					want = renewals
				}
				check(w, ledger.renewalsOf(key) == want, "sent %q for %s, want %d renewals", ledger.of(key), key, want)
			}
			c.isIdle()
		}
	})
}
