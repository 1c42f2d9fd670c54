package resicache_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/extra/redisotel/v9"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// hook is a client hook that sees each command before it is sent.
type hook func(context.Context, redis.Cmder)

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h(ctx, cmd)
		return next(ctx, cmd)
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			h(ctx, cmd)
		}
		return next(ctx, cmds)
	}
}

// over makes a store on a client of the test's own.
func (w *world) over(rdb redis.UniversalClient, o storeOptions) *node {
	w.Helper()
	o.Timeout, o.LeaseTTL, o.MarkTTL = patience, 3*patience, 3*patience
	store, err := resicache.NewStore(rdb, o)
	ok(w, err)
	n := &node{Store: store, w: w, client: rdb}
	w.Cleanup(func() {
		if err := errors.Join(store.Close(), rdb.Close()); err != nil && !n.unwell {
			w.Errorf("Close: %v", err)
		}
	})
	return n
}

func (w *world) hooked(h hook) *node {
	rdb := w.servers.Client()
	rdb.AddHook(h)
	return w.over(rdb, storeOptions{})
}

// prefixKeys leaves SCAN's pattern alone, as most such hooks do.
func prefixKeys(_ context.Context, cmd redis.Cmder) {
	for i, arg := range cmd.Args() {
		if key, _ := arg.(string); cmd.Name() != "scan" && strings.HasPrefix(key, "rc:") && !strings.HasSuffix(key, ":") {
			cmd.Args()[i] = "tenant:" + key
		}
	}
}

func TestClearFailsIfItsScanCannotSeeTheKeys(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.hooked(prefixKeys).cache(options{})
		c.unwell = true
		c.warm("k", "old")
		c.hits("k", "old")
		w.put("k", "new")
		err := c.Clear(w.ctx)
		is(w, err, resicache.ErrNotInvalidated)
		mentions(w, err.Error(), "SCAN", "Namespace")
		c.reads("k", "new")
	})
}

func TestBackgroundCommandsPassAHookThatRewritesKeys(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.hooked(prefixKeys).cache(tiered), w.hooked(prefixKeys).cache(options{})
		reader.holds("k", "old")
		writer.changes("k", "new")
		reader.reads("k", "new")
		equal(w, w.redis.Keys(w.ctx, "rc:*").Val(), []string{})
	})
}

type callKey struct{}

func TestHooksSeeEachCallsCommandsWithItsContext(t *testing.T) {
	onTopologies(t, func(w *world) {
		var seen sync.Map // the calls in whose context a command on the entry was sent
		c := w.hooked(func(ctx context.Context, cmd redis.Cmder) {
			for _, arg := range cmd.Args() {
				if arg == id("k") {
					seen.Store(ctx.Value(callKey{}), true)
				}
			}
		}).cache(options{})
		w.put("k", "v")
		get := func(ctx context.Context) error { return c.fetch(ctx, "k", w.load).err }
		for _, call := range []struct {
			name string
			run  func(context.Context) error
		}{
			{"miss", get},
			{"hit", get},
			{"Set", func(ctx context.Context) error { return c.Set(ctx, "k", "v") }},
			{"Clear", c.Clear},
			{"Update", func(ctx context.Context) error { return c.Update(ctx, "k", w.write("k", "v")) }},
			{"Invalidate", func(ctx context.Context) error { return c.Invalidate(ctx, "k") }},
		} {
			ok(w, call.run(context.WithValue(w.ctx, callKey{}, call.name)))
			_, found := seen.Load(call.name)
			check(w, found, "the hook saw no command of the %s", call.name)
		}
		_, found := seen.Load(nil)
		check(w, !found, "a command had no caller's context")
	})
}

func TestCommandsStartNoTraces(t *testing.T) {
	onTopologies(t, func(w *world) {
		spans := tracetest.NewSpanRecorder()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		rdb := w.servers.Client()
		ok(w, redisotel.InstrumentTracing(rdb, redisotel.WithTracerProvider(tracers)))
		store := w.over(rdb, storeOptions{})
		c := store.cache(options{})
		c.warm("k", "v")
		store.cache(options{Name: "tiered", LocalEntries: 10}).holds("held", "v")

		spans.Reset()
		ctx, request := tracers.Tracer("test").Start(w.ctx, "request")
		for range 100 {
			c.fetch(ctx, "k", w.load).gives(w, "v")
		}
		time.Sleep(time.Second) // four heartbeats and probes
		inRequest := 0
		for _, span := range spans.Ended() {
			if span.Parent().TraceID() == request.SpanContext().TraceID() {
				inRequest++
			} else {
				check(w, isHandshake(span.Name()), "%q started a trace", span.Name())
			}
		}
		check(w, inRequest >= 100, "only %d spans are in the request's trace", inRequest)
	})
}

// isHandshake is true of what go-redis sends by itself, for a new connection or a Cluster's map.
func isHandshake(span string) bool {
	name := strings.TrimPrefix(span, "redis.pipeline ")
	return name == "redis.dial" || name == "hello" || strings.HasPrefix(name, "client") || strings.HasPrefix(name, "cluster") || name == "command"
}

func TestEachStoreOfAClusterClientPassesTheHooksAddedBeforeIt(t *testing.T) {
	on(t, server.Options{Topology: server.Cluster}, func(w *world) {
		first := w.hooked(func(context.Context, redis.Cmder) {})
		var commands atomic.Int64
		first.client.AddHook(hook(func(context.Context, redis.Cmder) { commands.Add(1) }))
		store, err := resicache.NewStore(first.client, storeOptions{Timeout: patience})
		ok(w, err)
		defer func() { ok(w, store.Close()) }()
		(&node{Store: store, w: w}).cache(options{}).warm("k", "v")
		check(w, commands.Load() > 0, "the hook saw nothing")
	})
}
