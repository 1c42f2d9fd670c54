// Package otelcache reports what a [resicache.Store] does as OpenTelemetry metrics and spans.
//
// Every label is a cache's name or comes from a fixed list. No key, value or
// error message is ever recorded. docs/telemetry.md lists the metrics and spans.
package otelcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/resicache/resicache-go/resicache"
)

const scopeName = "github.com/resicache/resicache-go/resicache/otelcache"

// Options configures an Observer. A provider that is not set is the global one.
type Options struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Observer is a [resicache.Observer]: list it in StoreOptions.Observers, then
// call [Observer.Watch]. Several stores can share one, and their figures add up.
type Observer struct {
	tracer trace.Tracer
	meter  metric.Meter
	instruments
}

// New makes an Observer and its instruments.
func New(options Options) (*Observer, error) {
	o := &Observer{
		tracer: cmp.Or(options.TracerProvider, otel.GetTracerProvider()).Tracer(scopeName),
		meter:  cmp.Or(options.MeterProvider, otel.GetMeterProvider()).Meter(scopeName),
	}
	if err := o.register(o.meter); err != nil {
		return nil, fmt.Errorf("otelcache: %w", err)
	}
	return o, nil
}

// step is what a start leaves in its scope for the matching end.
type step struct {
	began  time.Time
	span   trace.Span
	parent *step
	waited time.Duration // in single_flight, which runs on its chain's goroutine
}

type stepKey struct{ *Observer }

func (o *Observer) start(ctx context.Context, name, cache string, keys int) context.Context {
	s := &step{began: time.Now(), parent: o.stepOf(ctx)}
	ctx, s.span = o.tracer.Start(ctx, "resicache."+name)
	if s.span.IsRecording() {
		s.span.SetAttributes(cacheKey.String(cache), keysKey.Int(keys))
	}
	return context.WithValue(ctx, stepKey{o}, s)
}

func (o *Observer) stepOf(scope context.Context) *step {
	s, _ := scope.Value(stepKey{o}).(*step)
	return s
}

// ChainStart implements [resicache.Observer].
func (o *Observer) ChainStart(ctx context.Context, chain resicache.Chain) context.Context {
	return o.start(ctx, string(chain.Op), chain.Cache, chain.Keys)
}

// ChainEnd implements [resicache.Observer].
func (o *Observer) ChainEnd(scope context.Context, chain resicache.Chain, outcomes []resicache.Outcome, err error) {
	s, call := o.stepOf(scope), callLabels{chain.Cache, chain.Op, errorType(err)}
	defer s.span.End()
	o.callTime.Record(scope, time.Since(s.began).Seconds(), o.calls.of(call))
	o.countReads(scope, chain.Cache, outcomes)
	if slices.ContainsFunc(outcomes, func(out resicache.Outcome) bool { return out.Role == resicache.Follower }) {
		o.waitTime.Record(scope, s.waited.Seconds(), o.calls.of(call))
	}
	if !s.span.IsRecording() {
		return
	}
	if len(outcomes) == 1 {
		s.span.SetAttributes(labelsOf(chain.Cache, outcomes[0]).attributes()...)
		s.span.SetAttributes(fencedKey.Bool(outcomes[0].Fenced))
	}
	if call.errorType != "" {
		s.span.SetAttributes(errorKey.String(call.errorType))
		s.span.SetStatus(codes.Error, call.errorType)
	}
}

// instant tells the handlers that only compute, and so get no span.
func instant(node resicache.Node) bool {
	return node.Order == resicache.OrderTTL || node.Order == resicache.OrderNotFound
}

// NodeStart implements [resicache.Observer].
func (o *Observer) NodeStart(ctx context.Context, node resicache.Node) context.Context {
	if instant(node) {
		return ctx
	}
	return o.start(ctx, node.Name, node.Cache, node.Keys)
}

// NodeEnd implements [resicache.Observer].
func (o *Observer) NodeEnd(scope context.Context, node resicache.Node, result resicache.NodeResult) {
	if instant(node) {
		return
	}
	s, call := o.stepOf(scope), callLabels{cache: node.Cache, op: node.Op}
	defer s.span.End()
	if result.Failed > 0 {
		call.errorType = "failed"
		s.span.SetStatus(codes.Error, call.errorType)
	}
	if result.Followed != nil {
		s.span.AddLink(trace.LinkFromContext(result.Followed))
	}
	switch {
	case node.Order == resicache.OrderSingleFlight:
		s.parent.waited = time.Since(s.began)
	case node.Order == resicache.OrderStore && result.Fenced > 0:
		o.fenced.Add(scope, int64(result.Fenced), o.calls.of(callLabels{cache: node.Cache, op: node.Op}))
	case node.Order == resicache.OrderLoad:
		o.loadTime.Record(scope, time.Since(s.began).Seconds(), o.calls.of(call))
	}
}

// Notice implements [resicache.Observer].
func (o *Observer) Notice(notice resicache.Notice) {
	o.notices.Add(context.Background(), 1, metric.WithAttributes(kindKey.String(string(notice.Kind)), cacheKey.String(notice.Cache)))
}
