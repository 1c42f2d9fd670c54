package resicache_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache"
)

func TestKeysMayHoldAnyBytes(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		keys := []string{"", " ", "a:b", "*", "[a-z]", "{tag}", "\r\n", "\x00\xff", "ключ", "'", strings.Repeat("x", 1024)}
		for _, key := range keys {
			c.warm(key, key+"!")
			check(w, w.entry(key) != "", "no entry under %q", key)
		}
		for _, key := range keys {
			c.hits(key, key+"!")
		}
		ok(w, c.Clear(w.ctx))
		equal(w, len(w.redis.Keys(w.ctx, id("*")).Val()), 0)
	})
}

func TestLongKeysAreCachedUnderADigest(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		query := strings.Repeat("x", 1208)
		stored := query[:960] + "#7a93eb0e798963f01aaab5be3e4af8c2bd28343a934099ef8d98373ee402b75d"
		// These differ from the query only at its end, or are as much of its stored name as a literal key can be.
		keys := []string{query, query[:1207] + "y", query[:1025], stored, stored[:1024], strings.Repeat("x", resicache.MaxKeyBytes)}
		for i, key := range keys {
			c.warm(key, strconv.Itoa(i))
		}
		for i, key := range keys {
			c.hits(key, strconv.Itoa(i))
		}

		check(w, w.entry(stored) != "", "the entry is not under the pinned name")
		ok(w, c.Update(w.ctx, query, w.write(query, "new")))
		equal(w, w.entry(stored), "")
		c.loads(query, "new")
		ok(w, c.Clear(w.ctx))
		equal(w, len(w.redis.Keys(w.ctx, id("*")).Val()), 0)
	})
}

func TestKeyFunctionNamesTheEntry(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{Key: func(key string) string { return "tenant/" + key }})
		c.warm("k", "v")
		check(w, w.entry("tenant/k") != "", "the entry is elsewhere")
		c.changes("k", "new")
		c.loads("k", "new")
	})
}

func TestBadKeysAreErrorsThatDoNotQuoteThem(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		long := strings.Repeat("s3cret", resicache.MaxKeyBytes/6+1)
		_, refreshErr := c.Refresh(w.ctx, long, w.load)
		for _, err := range []error{c.fetch(w.ctx, long, w.load).err, c.peek(long).err, c.Set(w.ctx, long, "v"), refreshErr, c.Invalidate(w.ctx, long)} {
			is(w, err, resicache.ErrTooLarge)
			keepsSecret(w, err.Error())
		}
		equal(w, w.loads(), 0)
	})
}

func TestOneBadKeyDoesNotSpoilABatch(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		long := strings.Repeat("x", resicache.MaxKeyBytes+1)
		w.put("k", "v")
		found, err := c.GetMany(w.ctx, []string{long, "k"}, w.loadAll)
		is(w, err, resicache.ErrTooLarge)
		equal(w, found, map[string]string{"k": "v"})
		is(w, c.Invalidate(w.ctx, long, "k"), resicache.ErrTooLarge)
		equal(w, w.entry("k"), "")
	})
}

func TestBatchLimitsAndNilLoaders(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		tooMany := make([]string, resicache.MaxBatchKeys+1)
		_, err := c.GetMany(w.ctx, tooMany, w.loadAll)
		is(w, err, resicache.ErrTooLarge)
		is(w, c.Invalidate(w.ctx, tooMany...), resicache.ErrTooLarge)

		_, err = c.Get(w.ctx, "k", nil)
		is(w, err, resicache.ErrInvalid)
		_, err = c.GetMany(w.ctx, []string{"k"}, nil)
		is(w, err, resicache.ErrInvalid)
		_, err = c.Refresh(w.ctx, "k", nil)
		is(w, err, resicache.ErrInvalid)

		ok(w, c.Close()) // so that a batch at the limit is taken, and costs nothing more
		is(w, c.Invalidate(w.ctx, tooMany[1:]...), resicache.ErrClosed)
		check(w, !errors.Is(c.Invalidate(w.ctx, tooMany...), resicache.ErrClosed), "a batch over the limit was taken")
	})
}

func keepsSecret(t checker, text string) {
	t.Helper()
	check(t, !strings.Contains(text, "s3cret"), "a key or value is quoted in: %s", text)
}
