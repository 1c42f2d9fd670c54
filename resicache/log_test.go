package resicache_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func logged(w *world, level slog.Level) (*instance, func() string) {
	var out strings.Builder
	logger := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level}))
	c := w.store(storeOptions{Observers: []resicache.Observer{resicache.LogObserver(logger)}}).cache(options{MaxValueBytes: 100})
	return c, func() string {
		synctest.Wait()
		defer out.Reset()
		return out.String()
	}
}

func mentions(t checker, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		check(t, strings.Contains(text, part), "no %q in: %s", part, text)
	}
}

func TestLogObserverIsQuietWhileAllIsWell(t *testing.T) {
	inBubble(t, func(w *world) {
		c, output := logged(w, slog.LevelInfo)
		c.warm("k", "v")
		c.hits("k", "v")
		c.loads("absent", "")
		c.peek("cold")
		c.fetch(cancelled(w.ctx), "k", w.load)
		c.changes("k", "new")
		equal(w, output(), "")
	})
}

func TestLogObserverLogsFailuresWithoutKeysOrValues(t *testing.T) {
	inBubble(t, func(w *world) {
		c, output := logged(w, slog.LevelDebug)
		logs := func(parts ...string) {
			w.Helper()
			text := output()
			mentions(w, text, parts...)
			keepsSecret(w, text)
		}
		c.warm("s3cret", "s3cret")
		logs("level=DEBUG", "cache=c", "op=get", "status=loaded", "role=leader", "miss=empty")

		quoting := errors.New("no row s3cret")
		c.fetch(w.ctx, "s3cret1", func(context.Context, string) (string, error) { return "", quoting })
		logs("level=WARN", "status=load_failed", "errorString")
		c.fetch(w.ctx, "s3cret1", func(context.Context, string) (string, error) { panic("s3cret") })
		logs("level=WARN", "PanicError")
		c.fetch(w.ctx, "s3cret1", giving[string](strings.Repeat("s3cret", 100)))
		logs("level=WARN", "status=write_back_failed", "too large")
		is(w, c.Update(w.ctx, "s3cret", func(context.Context) error { return quoting }), quoting)
		logs("level=WARN", "op=update", "the write failed")

		c.wire.set(severed)
		err := c.Invalidate(w.ctx, "s3cret")
		keepsSecret(w, err.Error())
		time.Sleep(3 * time.Second)
		logs("invalidation_postponed", "breaker_opened")
		c.heal()
		c.awaitRecovery()
		logs("level=INFO", "breaker_closed")
	})
}
