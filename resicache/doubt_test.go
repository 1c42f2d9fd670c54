package resicache_test

import (
	"context"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

const (
	defaultMarkTTL = 5 * time.Second
	// beforeRenewal is when a write's mark is at its oldest.
	beforeRenewal = 1600 * time.Millisecond
)

// readsUntilTheCommit reads a key throughout a time, at whose end a commit in doubt lands.
func (c *instance) readsUntilTheCommit(key string, d time.Duration) {
	c.w.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		c.reads(key, "old")
	}
	c.w.put(key, "new")
	c.reads(key, "new")
	time.Sleep(2 * defaultMarkTTL)
	c.reads(key, "new")
	c.hits(key, "new")
}

func TestCommitInDoubtIsCoveredThoughItsMarkWasDropped(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, meanwhile := range map[string]func(writer *instance){
		"nothing else":             func(*instance) {},
		"its first mark is lost":   func(writer *instance) { writer.w.evict(id("k")) },
		"another write succeeds":   func(writer *instance) { writer.w.evict(id("k")); writer.changes("k", "old") },
		"the cache is cleared too": func(writer *instance) { writer.w.evict(id("k")); ok(writer.w, writer.Clear(writer.w.ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				reader, writer := w.cache(options{}), w.cache(options{})
				reader.warm("k", "old")
				var failed time.Time
				is(w, writer.Update(w.ctx, "k", func(context.Context) error {
					time.Sleep(beforeRenewal)
					writer.wire.set(severed)
					failed = time.Now()
					return errOrigin
				}), resicache.ErrWriteFailed)
				writer.heal()
				meanwhile(writer)
				writer.awaitRecovery()
				reader.readsUntilTheCommit("k", time.Until(failed.Add(defaultMarkTTL))-100*time.Millisecond)
			})
		})
	}
}

func TestCommitInDoubtIsInvalidatedThoughTheBacklogOverflowed(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{}), w.store(storeOptions{MaxBacklog: 1}).cache(options{})
		is(w, writer.UpdateMany(w.ctx, []string{"k", "other"}, func(context.Context) error {
			writer.wire.set(severed)
			return errOrigin
		}), resicache.ErrWriteFailed)
		w.evict(id("k"))
		writer.heal()
		time.Sleep(3 * time.Second)
		reader.warm("k", "old")
		w.put("k", "new")
		writer.awaitRecovery()
		reader.reads("k", "new")
	})
}

func TestCommitInDoubtIsInvalidatedThoughRedisLostItsMark(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		is(w, writer.Update(w.ctx, "k", func(context.Context) error { return errOrigin }), resicache.ErrWriteFailed)
		w.evict(id("k"))
		reader.warm("k", "old")
		time.Sleep(defaultMarkTTL - time.Millisecond)
		w.put("k", "new")
		time.Sleep(2 * time.Millisecond)
		reader.loads("k", "new")
	})
}

func TestCrashedWriterIsCoveredForAWholeMarkTTL(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		writer.writing("k", "old")
		time.Sleep(beforeRenewal)
		writer.wire.set(severed)
		writer.unwell = true
		reader.readsUntilTheCommit("k", defaultMarkTTL)
	})
}

func TestBuildWaitsForTheCommitOfACrashedWriter(t *testing.T) {
	inBubble(t, func(w *world) {
		reader, writer := w.cache(options{Bloom: w.bloom()}), w.cache(options{})
		writer.writing("k", "")
		built := async(func() error { return reader.RebuildBloom(w.ctx) })
		time.Sleep(beforeRenewal)
		writer.wire.set(severed)
		writer.unwell = true
		time.Sleep(defaultMarkTTL)
		w.put("k", "created")
		ok(w, receive(w, built))
		time.Sleep(defaultMarkTTL)
		reader.loads("k", "created")
		reader.rejects("never")
	})
}
