package otelcache_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/resicache/resicache-go/resicache"
)

func TestEachKeyIsCountedOnceByOutcome(t *testing.T) {
	r := newRig(t)
	c, _ := r.start(options{})
	r.get(c, "b", echo)
	_, err := c.GetMany(t.Context(), []string{"a", "b", "c", "d"}, func(context.Context, []string) (map[string]string, error) { return nil, nil })
	r.must(err)
	_, _, _ = c.Peek(t.Context(), "z")
	_, _ = c.Refresh(t.Context(), "absent", echo)
	want(t, "loaded", r.count("reads", "resicache.cache", "c", "resicache.status", "loaded", "resicache.role", "leader", "resicache.miss", "empty"), 4)
	want(t, "hits", r.count("reads", "resicache.status", "hit", "resicache.local", "false"), 1)
	want(t, "keys", r.count("reads"), 6)
	want(t, "calls without an error", r.count("call.duration", "error.type", ""), 4)
	want(t, "loads", r.count("load.duration"), int64(c.Stats().Loads))
	want(t, "waits", r.count("wait.duration"), 0)
}

func TestSpansNestFromTheCallerToTheLoader(t *testing.T) {
	r := newRig(t)
	c, _ := r.start(options{})
	ctx, request := r.tracers.Tracer("test").Start(t.Context(), "request")
	var inLoader trace.SpanContext
	_, err := c.Get(ctx, "k", func(ctx context.Context, key string) (string, error) {
		inLoader = trace.SpanContextFromContext(ctx)
		return key, nil
	})
	r.must(err)
	want(t, "spans ended", len(r.spans.Ended()), 4)
	want(t, "spans started", len(r.spans.Started()), 5)
	get, flight, load, store := r.ended("get")[0], r.ended("single_flight")[0], r.ended("load")[0], r.ended("store")[0]
	want(t, "parents", []trace.SpanContext{get.Parent(), flight.Parent(), load.Parent(), store.Parent(), inLoader},
		[]trace.SpanContext{request.SpanContext(), get.SpanContext(), flight.SpanContext(), flight.SpanContext(), load.SpanContext()})
}

// caller tells when it has joined a flight: after its miss, it next asks for Done to wait for one.
type caller struct {
	context.Context
	missed *atomic.Bool
	joined func()
}

func (c caller) Done() <-chan struct{} {
	if c.missed.Load() {
		c.joined()
	}
	return c.Context.Done()
}

// A follower in the leader's process links to its flight. One elsewhere cannot, but its wait counts.
func TestFollowersLinkToTheFlightAndTimeTheirWait(t *testing.T) {
	const held = 20 * time.Millisecond
	r := newRig(t)
	// It holds each caller until all have missed, so the one flight begins after they did.
	var missed, joined, callers sync.WaitGroup
	var allMissed atomic.Bool
	missed.Add(3)
	joined.Add(3)
	c, _ := r.start(options{Handlers: []resicache.Handler[string, string]{{Name: "gather", Order: 1,
		Handle: func(context.Context, *resicache.Request[string, string]) resicache.Verdict {
			missed.Done()
			missed.Wait()
			allMissed.Store(true)
			return resicache.Continue
		}}}})
	elsewhere, _ := r.start(options{})
	load := func(_ context.Context, key string) (string, error) {
		joined.Wait()
		callers.Go(func() { r.get(elsewhere, key, echo) })
		for len(r.spans.Started()) < 3*3+1+2 { // until the fourth caller is in single_flight too
			time.Sleep(time.Millisecond)
		}
		time.Sleep(held)
		return key, nil
	}
	for range 3 {
		callers.Go(func() {
			_, err := c.Get(caller{t.Context(), &allMissed, sync.OnceFunc(joined.Done)}, "k", load)
			want(t, "error", err, nil)
		})
	}
	callers.Wait()

	want(t, "loads", len(r.ended("load")), 1)
	links := 0
	for _, span := range r.ended("single_flight") {
		for _, link := range span.Links() {
			links++
			want(t, "link", link.SpanContext, r.ended("load")[0].Parent())
		}
	}
	want(t, "links", links, 2)
	want(t, "followers", r.count("reads", "resicache.role", "follower"), 3)
	waits, waited := r.measure("wait.duration")
	_, loading := r.measure("load.duration")
	want(t, "waits", waits, 3)
	want(t, "times cover the load", waited >= 3*held.Seconds() && loading >= held.Seconds(), true)
}

func TestFencedFillsCountInTheBackgroundToo(t *testing.T) {
	r := newRig(t)
	c, _ := r.start(options{TTL: time.Millisecond, Early: resicache.Early{Mode: resicache.EarlyLogical, StaleFor: time.Hour}})
	overtaken := func(ctx context.Context, key string) (string, error) { return key, c.Invalidate(ctx, key) }
	r.get(c, "k", overtaken)
	want(t, "fenced in a read", r.count("fills.fenced", "resicache.op", "get"), 1)
	r.get(c, "k", echo)
	r.await("the value to expire", func() bool { _, outcome, _ := c.Peek(t.Context(), "k"); return outcome.Stale })
	stale := r.count("reads", "resicache.stale", "true")
	r.get(c, "k", overtaken)
	r.await("the reload", func() bool { return r.count("call.duration", "resicache.op", "reload") == 1 })
	want(t, "stale hits", r.count("reads", "resicache.stale", "true"), stale+1)
	want(t, "fenced in a reload", r.count("fills.fenced", "resicache.op", "reload"), 1)
}

func TestHealthFollowsAnOutage(t *testing.T) {
	r := newRig(t)
	c, store := r.start(options{})
	_, idle := r.start(options{})
	for _, s := range []*resicache.Store{store, idle} {
		watch, err := r.observer.Watch(s)
		r.must(err)
		t.Cleanup(func() { r.must(watch.Unregister()) })
	}
	levels := func() []int64 {
		return []int64{r.count("breakers.open"), r.count("backlog"), r.count("degraded", "resicache.part", "redis")}
	}
	r.get(c, "k", echo)
	want(t, "at first", levels(), []int64{0, 0, 0})

	r.redis.SetError("LOADING Redis is loading the dataset in memory")
	want(t, "Invalidate fails", errors.Is(c.Invalidate(t.Context(), "a", "b", "c"), resicache.ErrNotInvalidated), true)
	r.get(c, "k", echo)
	r.await("both breakers to open", func() bool { return slices.Equal(levels(), []int64{2, 3, 2}) })
	want(t, "bypassed reads", r.count("reads", "resicache.bypassed", "true"), 1)
	want(t, "failed calls", r.count("call.duration", "error.type", "not_invalidated"), 1)

	r.redis.SetError("")
	r.await("recovery", func() bool {
		return slices.Equal(levels(), []int64{0, 0, 0}) && r.count("notices", "resicache.notice", "breaker_closed") == 2
	})
	_, err := r.observer.Watch(nil)
	want(t, "a nil store is refused", err != nil, true)
}

func TestNoKeyValueOrMessageIsRecorded(t *testing.T) {
	const secret = "s3cret"
	r := newRig(t)
	c, _ := r.start(options{})
	ctx := t.Context()
	r.get(c, secret, echo)
	for i := range 20 {
		key := fmt.Sprint(secret, i)
		_, _ = c.Get(ctx, key, func(context.Context, string) (string, error) { return "", errors.New(key) })
		_, _ = c.Get(ctx, key, func(context.Context, string) (string, error) { panic(key) })
		_, _ = c.Get(ctx, strings.Repeat(key, resicache.MaxKeyBytes/len(key)+1), echo)
		_ = c.Update(ctx, key, func(context.Context) error { return fmt.Errorf("%s: %w", key, resicache.ErrNotFound) })
	}
	for _, kind := range []string{"_OTHER", "panic", "too_large", "write_failed"} {
		want(t, kind, r.count("call.duration", "error.type", kind), 20)
	}
	want(t, "failed loads", r.count("load.duration", "error.type", "failed"), 40)
	want(t, "status", r.ended("update")[0].Status().Code, codes.Error)
	want(t, "spans left open", len(r.spans.Started())-len(r.spans.Ended()), 0)

	recorded := fmt.Sprintf("%+v %+v", r.metrics(), tracetest.SpanStubsFromReadOnlySpans(r.spans.Ended()))
	want(t, "the dump shows labels", strings.Contains(recorded, "load_failed"), true)
	want(t, "a secret was recorded", strings.Contains(recorded, secret), false)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	r := newRig(t)
	_, store := r.start(options{})
	_, err := r.observer.Watch(store)
	r.must(err)
	o, chain := r.observer, resicache.Chain{Op: resicache.OpGet}
	scope := o.ChainStart(t.Context(), chain)
	for _, node := range []resicache.Node{{Order: resicache.OrderLoad}, {Order: resicache.OrderStore}} {
		o.NodeEnd(o.NodeStart(scope, node), node, resicache.NodeResult{Fenced: 1})
	}
	o.ChainEnd(scope, chain, []resicache.Outcome{{Role: resicache.Follower}}, nil)
	o.Notice(resicache.Notice{Kind: resicache.PrimaryChanged})

	var emitted, listed []string
	for _, m := range r.metrics() {
		emitted = append(emitted, m.Name)
	}
	manual, err := os.ReadFile("../../docs/telemetry.md")
	r.must(err)
	for _, row := range regexp.MustCompile("(?m)^\\| `(resicache\\.[a-z.]+)` \\| (counter|histogram|level)").FindAllSubmatch(manual, -1) {
		listed = append(listed, string(row[1]))
	}
	want(t, "metrics", slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(emitted)))
}
