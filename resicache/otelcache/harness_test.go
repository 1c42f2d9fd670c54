package otelcache_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/otelcache"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	cache   = resicache.Cache[string, string]
	options = resicache.Options[string, string]
)

type rig struct {
	testing.TB
	redis    *miniredis.Miniredis
	reader   *sdkmetric.ManualReader
	spans    *tracetest.SpanRecorder
	tracers  *sdktrace.TracerProvider
	observer *otelcache.Observer
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, redis: miniredis.RunT(t), reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	var err error
	r.observer, err = otelcache.New(otelcache.Options{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)), TracerProvider: r.tracers,
	})
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

// start makes an instance with a cache named "c".
func (r *rig) start(o options) (*cache, *resicache.Store) {
	rdb := redis.NewClient(&redis.Options{Addr: r.redis.Addr(), MaxRetries: -1})
	r.Cleanup(func() { r.must(rdb.Close()) })
	store, err := resicache.NewStore(rdb, resicache.StoreOptions{Timeout: time.Minute, Observers: []resicache.Observer{r.observer}})
	r.must(err)
	r.Cleanup(func() { r.must(store.Close()) })
	o.Name = "c"
	c, err := resicache.New(store, o)
	r.must(err)
	return c, store
}

func (r *rig) metrics() (all []metricdata.Metrics) {
	var collected metricdata.ResourceMetrics
	r.must(r.reader.Collect(r.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// measure adds up a metric's values, or its counts and seconds, where the labels (key, value...) match.
func (r *rig) measure(name string, labels ...string) (n int64, seconds float64) {
	matches := func(set attribute.Set) bool {
		for i := 0; i < len(labels); i += 2 {
			if value, _ := set.Value(attribute.Key(labels[i])); value.String() != labels[i+1] {
				return false
			}
		}
		return true
	}
	for _, m := range r.metrics() {
		if m.Name != "resicache."+name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				if matches(point.Attributes) {
					n += point.Value
				}
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				if matches(point.Attributes) {
					n, seconds = n+int64(point.Count), seconds+point.Sum
				}
			}
		}
	}
	return n, seconds
}

func (r *rig) count(name string, labels ...string) int64 {
	n, _ := r.measure(name, labels...)
	return n
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("timed out waiting for " + what)
		}
	}
}

func (r *rig) ended(name string) (spans []sdktrace.ReadOnlySpan) {
	for _, span := range r.spans.Ended() {
		if span.Name() == "resicache."+name {
			spans = append(spans, span)
		}
	}
	return spans
}

func want[T any](t testing.TB, what string, got, want T) {
	if t.Helper(); !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func echo(_ context.Context, key string) (string, error) {
	if key == "absent" {
		return "", resicache.ErrNotFound
	}
	return key, nil
}

func (r *rig) get(c *cache, key string, load func(context.Context, string) (string, error)) {
	if _, err := c.Get(r.Context(), key, load); err != nil {
		r.Error(err)
	}
}
