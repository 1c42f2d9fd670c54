package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/otelcache"
)

// Strategy is what readers of a hot shop do when it expires.
type Strategy string

const (
	// Mutex has them wait while one of them, across all instances, reloads it.
	Mutex Strategy = "mutex"
	// Logical serves them the expired shop while one instance reloads it. An updated shop is never served.
	Logical Strategy = "logical"
)

// Early returns the strategy as cache options.
func (s Strategy) Early() (resicache.Early, error) {
	switch s {
	case Mutex, "":
		return resicache.Early{}, nil // single-flight is on by default
	case Logical:
		return resicache.Early{Mode: resicache.EarlyLogical, StaleFor: 10 * time.Minute}, nil
	}
	return resicache.Early{}, fmt.Errorf("the strategy must be %q or %q, not %q", Mutex, Logical, s)
}

// Config configures an Instance. The zero value works.
type Config struct {
	Strategy      Strategy      // default Mutex
	TTL           time.Duration // default 30 minutes
	ExpectedShops int           // sizes the Bloom filter; default 100,000

	// As in [resicache.Options], for the caches of shops, slugs and pages.
	Jitter       float64
	LocalEntries int
	Disable      resicache.Protection

	Store resicache.StoreOptions
}

// Instance is one copy of the service, with /metrics and /healthz. Any number
// can share a Redis and an origin.
type Instance struct {
	http.Handler
	Store *resicache.Store
	Shops *resicache.Cache[int64, Shop]
	Slugs *resicache.Cache[string, Shop]
	Pages *resicache.Cache[PageKey, Page]
	Types *resicache.Cache[string, []Type]

	origin Origin
	meters *metric.MeterProvider
}

// NewInstance makes an instance. Redis may be down.
func NewInstance(rdb redis.UniversalClient, origin Origin, config Config) (_ *Instance, err error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	in := &Instance{origin: origin, meters: metric.NewMeterProvider(metric.WithReader(exporter))}
	telemetry, err := otelcache.New(otelcache.Options{MeterProvider: in.meters})
	if err != nil {
		return nil, err
	}
	config.Store.Observers = append(slices.Clip(config.Store.Observers), telemetry)
	if in.Store, err = resicache.NewStore(rdb, config.Store); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, in.Close())
		}
	}()
	if _, err := telemetry.Watch(in.Store); err != nil { // ends with the provider
		return nil, err
	}
	if err := in.newCaches(config); err != nil {
		return nil, err
	}
	mux := in.routes()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", in.health)
	in.Handler = mux
	return in, nil
}

func (in *Instance) newCaches(config Config) error {
	early, err := config.Strategy.Early()
	if err != nil {
		return err
	}
	ttl := cmp.Or(config.TTL, 30*time.Minute)
	in.Shops, err = resicache.New(in.Store, resicache.Options[int64, Shop]{
		Name:         "shop",
		TTL:          ttl,
		Jitter:       config.Jitter,
		NotFoundTTL:  time.Minute, // for the few absent ids that pass the filter
		Bloom:        &resicache.Bloom[int64]{Keys: in.origin.ShopIDs, ExpectedKeys: cmp.Or(config.ExpectedShops, 100_000)},
		Early:        early,
		LocalEntries: config.LocalEntries,
		Disable:      config.Disable,
	})
	if err != nil {
		return err
	}
	in.Slugs, err = resicache.New(in.Store, resicache.Options[string, Shop]{
		Name:         "slug",
		TTL:          ttl,
		Jitter:       config.Jitter,
		NotFoundTTL:  time.Minute,
		Early:        early,
		LocalEntries: config.LocalEntries,
		Disable:      config.Disable,
	})
	if err != nil {
		return err
	}
	in.Pages, err = resicache.New(in.Store, resicache.Options[PageKey, Page]{
		Name:         "page",
		TTL:          ttl,
		Jitter:       config.Jitter,
		Tags:         func(key PageKey) []string { return []string{typeTag(key.TypeID)} },
		Early:        early,
		LocalEntries: config.LocalEntries,
		Disable:      config.Disable,
	})
	if err != nil {
		return err
	}
	in.Types, err = resicache.New(in.Store, resicache.Options[string, []Type]{Name: "types", TTL: ttl, Early: early})
	return err
}

// Close ends the instance's background work. It closes neither Redis nor the origin.
func (in *Instance) Close() error {
	return errors.Join(in.Store.Close(), in.meters.Shutdown(context.Background()))
}

// health stays 200 without Redis: reads go on, and a probe that failed would
// take every instance out of service at once.
func (in *Instance) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	h := in.Store.Health()
	report := struct {
		Status        string `json:"status"`
		Database      bool   `json:"database"`
		Redis         bool   `json:"redis"`
		FailoverFence bool   `json:"failover_fence"`
		Backlog       int    `json:"backlog"`
	}{"ok", in.origin.Ping(ctx) == nil, h.Redis == nil && h.OpenBreakers == 0, h.FailoverFence == nil, h.Backlog}
	status := http.StatusOK
	switch {
	case h.Closed || !report.Database:
		report.Status, status = "down", http.StatusServiceUnavailable
	case !report.Redis || h.Backlog+h.BypassedCaches > 0:
		report.Status = "degraded"
	}
	respond(w, status, report)
}
