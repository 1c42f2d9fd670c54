package resicache_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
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

func TestLogObserverWritesEachLineWhole(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	o := resicache.LogObserver(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: withoutTime})))
	call := func(err error, outcomes ...outcome) func() {
		return func() {
			o.ChainEnd(t.Context(), resicache.Chain{Cache: "c", Op: resicache.OpGet, Keys: 2}, outcomes, err)
		}
	}
	notice := func(n resicache.Notice) func() { return func() { o.Notice(n) } }
	const get = `msg="resicache: call" cache=c op=get keys=2`
	quoted := func(err error) string { return " error=" + strconv.Quote(err.Error()) }
	hit := outcome{Status: resicache.Hit}
	unstored := outcome{Status: resicache.WriteBackFailed, Err: resicache.ErrTooLarge}
	fenced := outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty, Fenced: true}
	for _, c := range []struct {
		event func()
		want  string
	}{
		{call(nil, hit, hit), "DEBUG " + get},
		{call(nil, fenced), "DEBUG " + get + " status=loaded role=leader miss=empty fenced=true bypassed=false"},
		{call(resicache.ErrMiss), "DEBUG " + get + quoted(resicache.ErrMiss)},
		{call(resicache.ErrNotFound), "DEBUG " + get + quoted(resicache.ErrNotFound)},
		{call(context.Canceled), "DEBUG " + get + quoted(context.Canceled)},
		{call(context.DeadlineExceeded), "WARN " + get + quoted(context.DeadlineExceeded)},
		{call(nil, hit, unstored, hit), "WARN " + get + quoted(resicache.ErrTooLarge)},
		{call(resicache.ErrClosed, hit, unstored), "WARN " + get + quoted(resicache.ErrClosed)},
		{notice(resicache.Notice{Kind: resicache.CachingResumed}), `INFO msg="resicache: caching_resumed"`},
		{notice(resicache.Notice{Kind: resicache.BreakerClosed}), `INFO msg="resicache: breaker_closed"`},
		{notice(resicache.Notice{Kind: resicache.CacheBypassed, Cache: "c", Err: errOrigin}), `WARN msg="resicache: cache_bypassed" cache=c` + quoted(errOrigin)},
	} {
		out.Reset()
		c.event()
		equal(t, out.String(), "level="+c.want+"\n")
	}
}

func TestPanicErrorTellsAPanicFromGoexit(t *testing.T) {
	t.Parallel()
	equal(t, (&resicache.PanicError{Value: "boom", Stack: []byte("stack")}).Error(), "resicache: panic: boom\nstack")
	equal(t, (&resicache.PanicError{Stack: []byte("stack")}).Error(), "resicache: runtime.Goexit was called\nstack")
}
