package resicache_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// promoted makes the server one that was just promoted, while the old primary still takes writes.
func (w *world) promoted() (lateWriter *instance) {
	old := server.ForTest(w.T, server.Options{})
	lateWriter = w.over(old.Client(), storeOptions{}).cache(options{})
	w.replicate(w.servers.Nodes()[0], old.Nodes()[0])
	lateWriter.warm("replicated", "v")
	eventually(w, "the replica has caught up", func() bool { return w.entry("replicated") != "" })
	w.replicate(w.servers.Nodes()[0], nil)
	return lateWriter
}

func TestWriteOnTheOldPrimaryIsStaleOnTheNewOneForASecondAtMost(t *testing.T) {
	asEachUser(t, server.Options{}, func(w *world, login func(*redis.UniversalOptions)) {
		writer := w.promoted()
		reader := w.store(storeOptions{SwitchTime: 10 * time.Minute}, login).cache(options{LocalEntries: 10, Early: resicache.Early{Mode: resicache.EarlyLogical}})
		reader.holds("k", "old")
		ok(w, writer.Update(w.ctx, "k", w.write("k", "new")))
		time.Sleep(time.Second)
		eventually(w, "a reload that had begun has ended", func() bool { return w.entry("k") == "" })
		reader.reads("k", "new")
	})
}

func TestSlowLoadOnAYoungPrimaryIsNotCached(t *testing.T) {
	onReal(t, func(w *world) {
		writer := w.promoted()
		reader := w.store(storeOptions{SwitchTime: 10 * time.Minute, LeaseTTL: 300 * time.Millisecond}).cache(options{})
		w.put("k", "old")
		g, slow := reader.lead("k")
		writer.changes("k", "new")
		eventually(w, "the lease ends, though it is renewed", func() bool { return w.entry("k") == "" })
		g.open()
		check(w, receive(w, slow).Fenced, "the fill landed")
	})
}

// awaitWholeTTL caches a value once the primary is no longer young.
func (c *instance) awaitWholeTTL(key, value string) {
	eventually(c.w, "a value gets its whole TTL", func() bool {
		c.changes(key, value)
		c.loads(key, value)
		return c.w.ttl(key) > time.Minute
	})
}

func TestPrimaryIsYoungOnlyForSwitchTime(t *testing.T) {
	onReal(t, func(w *world) {
		w.promoted()
		c := w.store(storeOptions{SwitchTime: 200 * time.Millisecond}).cache(options{})
		c.awaitWholeTTL("k", "v")
		newcomer := w.cache(options{})
		newcomer.warm("other", "v")
		check(w, w.ttl("other") > time.Minute, "a new store takes the primary for young again")
	})
}

func TestNoFilterIsBuiltWhileThePrimaryIsYoung(t *testing.T) {
	onReal(t, func(w *world) {
		w.promoted()
		c := w.store(storeOptions{SwitchTime: 10 * time.Minute, MarkTTL: 30 * time.Millisecond}).cache(options{Bloom: w.bloom()})
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		is(w, c.RebuildBloom(ctx), context.DeadlineExceeded)
	})
}
