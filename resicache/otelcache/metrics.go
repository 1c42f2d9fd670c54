package otelcache

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/resicache/resicache-go/resicache"
)

// From a local hit to the default load timeout.
var buckets = []float64{.00001, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

type instruments struct {
	keysRead, fenced, notices             metric.Int64Counter
	callTime, loadTime, waitTime          metric.Float64Histogram
	breakers, backlog, bypassed, degraded metric.Int64ObservableUpDownCounter

	calls labelSets[callLabels]
	reads labelSets[readLabels]
}

func (in *instruments) register(meter metric.Meter) (failure error) {
	counter := func(name, unit, about string) metric.Int64Counter {
		made, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
		failure = errors.Join(failure, err)
		return made
	}
	timer := func(name, about string) metric.Float64Histogram {
		made, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about), metric.WithExplicitBucketBoundaries(buckets...))
		failure = errors.Join(failure, err)
		return made
	}
	level := func(name, unit, about string) metric.Int64ObservableUpDownCounter {
		made, err := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about))
		failure = errors.Join(failure, err)
		return made
	}
	in.keysRead = counter("resicache.reads", "{key}", "Keys read, by outcome.")
	in.fenced = counter("resicache.fills.fenced", "{fill}", "Fills that Redis refused because their grant was gone.")
	in.notices = counter("resicache.notices", "{notice}", "Changes in a store's state.")
	in.callTime = timer("resicache.call.duration", "Time of a call, or of a background reload or Bloom build.")
	in.loadTime = timer("resicache.load.duration", "Time of a load, its wait for a slot included.")
	in.waitTime = timer("resicache.wait.duration", "Time that a call waited for another's load, on any instance.")
	in.breakers = level("resicache.breakers.open", "{primary}", "Primaries that reads are skipping.")
	in.backlog = level("resicache.backlog", "{key}", "Keys whose invalidation failed and is being retried.")
	in.bypassed = level("resicache.caches.bypassed", "{cache}", "Caches that are bypassed whole until a Clear lands.")
	in.degraded = level("resicache.degraded", "{store}", "Stores in which a part is not working.")
	return failure
}

// countReads adds each run of like outcomes at once: a batch may have a million.
func (in *instruments) countReads(ctx context.Context, cache string, outcomes []resicache.Outcome) {
	for len(outcomes) > 0 {
		labels, n := labelsOf(cache, outcomes[0]), 1
		for n < len(outcomes) && labelsOf(cache, outcomes[n]) == labels {
			n++
		}
		in.keysRead.Add(ctx, int64(n), in.reads.of(labels))
		outcomes = outcomes[n:]
	}
}

// Watch reports a store's [resicache.Health] at each collection, with no call to
// Redis. Unregister it when the store is closed.
func (o *Observer) Watch(store *resicache.Store) (metric.Registration, error) {
	if store == nil {
		return nil, errors.New("otelcache: the store is nil")
	}
	return o.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		h := store.Health()
		to.ObserveInt64(o.breakers, int64(h.OpenBreakers))
		to.ObserveInt64(o.backlog, int64(h.Backlog))
		to.ObserveInt64(o.bypassed, int64(h.BypassedCaches))
		for part, err := range map[string]error{
			"redis": h.Redis, "subscription": h.Subscription, "local_tier": h.LocalTier,
			"permissions": h.Permissions, "routing": h.Routing, "failover_fence": h.FailoverFence,
		} {
			var down int64
			if err != nil {
				down = 1
			}
			to.ObserveInt64(o.degraded, down, metric.WithAttributes(partKey.String(part)))
		}
		return nil
	}, o.breakers, o.backlog, o.bypassed, o.degraded)
}
