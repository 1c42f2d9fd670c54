package resicache_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func TestNamespacesShareNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		o := withTags(options{LocalEntries: 10, Bloom: w.bloom()}, "t")
		open := func(namespace string) *instance {
			return w.store(storeOptions{Namespace: namespace, ReplicaLag: time.Millisecond, MarkTTL: 30 * time.Millisecond}).cache(o)
		}
		writer, bystander := open("one"), open("two")
		writer.holds("k", "v")
		bystander.holds("k", "v")
		for _, invalidate := range invalidations {
			invalidate(writer, "k", "v")
		}
		writer.changesTag("k", "v")
		check(w, bystander.hits("k", "v").Local, "the copy is gone")
		open("two").hits("k", "v")
		for _, key := range w.redis.Keys(w.ctx, "*").Val() {
			check(w, strings.HasPrefix(key, "one:") || strings.HasPrefix(key, "two:"), "%q is in no namespace", key)
		}
	})
}

// owingAClear returns a cache whose Clear has failed, and whose retry must wait out a lag.
func (w *world) owingAClear(lag time.Duration) *instance {
	c := w.store(storeOptions{ReplicaLag: lag}).cache(options{})
	c.warm("k", "old")
	is(w, c.Clear(cancelled(w.ctx)), resicache.ErrNotInvalidated)
	equal(w, c.Health().BypassedCaches, 1)
	return c
}

func TestSlowRetryOfAClearHoldsUpNeitherKeysNorClose(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.owingAClear(time.Minute)
		c.unwell = true
		time.Sleep(time.Second)
		neighbour := c.cache(options{Name: "neighbour"})
		is(w, neighbour.Store.Invalidate(cancelled(w.ctx), keyChanges(neighbour, "k", "other")), resicache.ErrNotInvalidated)
		time.Sleep(time.Second)
		equal(w, c.Health().Backlog, 0)

		equal(w, timed(func() { is(w, c.Close(), resicache.ErrNotInvalidated) }), 3*time.Second) // two timeouts and two leases
		mentions(w, c.Close().Error(), "0 keys and 1 whole caches")
	})
}

func TestCloseGivesAFailedClearItsLastTry(t *testing.T) {
	inBubble(t, func(w *world) {
		ok(w, w.owingAClear(time.Second).Close())
		equal(w, w.entry("k"), "")
	})
}

func TestCloseCountsAllThatItAbandons(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.owingAClear(0)
		c.unwell = true
		c.wire.set(severed)
		is(w, c.cache(options{Name: "neighbour"}).Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		err := c.Close()
		is(w, err, resicache.ErrNotInvalidated)
		mentions(w, err.Error(), "1 keys and 1 whole caches")
	})
}

func TestCloseWaitsALeaseAndThenOneMoreRoundOfAWrite(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.unwell = true
		c.writing("k", "v")
		equal(w, timed(func() { mentions(w, c.Close().Error(), "1 loaders or writes") }), 3500*time.Millisecond)
	})
}

func TestHealthIsEmptyWhileAllIsWell(t *testing.T) {
	inBubble(t, func(w *world) {
		fenced, unfenced := w.cache(tiered), w.store(storeOptions{NoFailoverFence: true})
		fenced.holds("k", "v")
		equal(w, fenced.Health(), resicache.Health{})
		mentions(w, unfenced.Health().FailoverFence.Error(), "NoFailoverFence")
	})
}
