package otelcache_test

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/otelcache"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	server, err := miniredis.Run()
	check(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	options := resicache.StoreOptions{Timeout: time.Minute}

	telemetry, err := otelcache.New(otelcache.Options{TracerProvider: tracers}) // unset: the global provider
	check(err)
	options.Observers = append(options.Observers, telemetry)
	store, err := resicache.NewStore(rdb, options)
	check(err)
	defer store.Close()
	watch, err := telemetry.Watch(store) // breakers and backlog
	check(err)
	defer func() { check(watch.Unregister()) }()

	names, err := resicache.New(store, resicache.Options[int, string]{Name: "name"})
	check(err)
	_, err = names.Get(context.Background(), 1, func(context.Context, int) (string, error) { return "Ada", nil })
	check(err)
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// resicache.get
	// resicache.single_flight
	// resicache.load
	// resicache.store
}
