package otelcache_test

import (
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/otelcache"
)

// BenchmarkHit times what the observer adds to a hit, with metrics on and tracing off.
func BenchmarkHit(b *testing.B) {
	o, err := otelcache.New(otelcache.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))})
	if err != nil {
		b.Fatal(err)
	}
	chain, hit := resicache.Chain{Cache: "c", Op: resicache.OpGet, Keys: 1}, []resicache.Outcome{{Status: resicache.Hit}}
	b.ReportAllocs()
	for b.Loop() {
		o.ChainEnd(o.ChainStart(b.Context(), chain), chain, hit, nil)
	}
}
