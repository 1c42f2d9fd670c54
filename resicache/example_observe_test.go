package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/resicache/resicache-go/resicache"
)

// The loader's message could quote a key or a value, so only its type is logged.
func ExampleLogObserver() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
	ctx, store, stop := exampleStore(resicache.LogObserver(logger)) // in StoreOptions.Observers
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	_, _ = names.Get(ctx, 1, func(context.Context, int) (string, error) { return "", errors.New("user 1 is locked") })
	// Output:
	// level=WARN msg="resicache: call" cache=name op=get keys=1 status=load_failed role=leader miss=empty fenced=false bypassed=false error=*errors.errorString
}

// exampleTracer prints each call as a tree. Its scope token carries the indent.
type (
	exampleTracer struct{ resicache.NopObserver }
	exampleIndent struct{}
)

func (exampleTracer) ChainStart(ctx context.Context, chain resicache.Chain) context.Context {
	fmt.Println(chain.Op, chain.Cache)
	return context.WithValue(ctx, exampleIndent{}, "- ")
}

func (exampleTracer) NodeStart(ctx context.Context, node resicache.Node) context.Context {
	indent, _ := ctx.Value(exampleIndent{}).(string)
	fmt.Println(indent + node.Name)
	return context.WithValue(ctx, exampleIndent{}, indent+"- ")
}

func (exampleTracer) ChainEnd(_ context.Context, _ resicache.Chain, outcomes []resicache.Outcome, _ error) {
	for _, outcome := range outcomes {
		fmt.Println("=", outcome.Status)
	}
}

// A miss goes through the chain, and a fresh hit meets no handler.
func ExampleObserver() {
	ctx, store, stop := exampleStore(exampleTracer{}) // in StoreOptions.Observers
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	for range 2 {
		exampleMust(names.Get(ctx, 1, func(context.Context, int) (string, error) { return "Ada", nil }))
	}
	// Output:
	// get name
	// - single_flight
	// - - load
	// - - ttl
	// - - not_found
	// - - store
	// = loaded
	// get name
	// = hit
}

// Without Redis, reads go to the origin, and a failed invalidation is retried until it lands.
func ExampleStore_Health() {
	ctx := context.Background()
	server, store, stop := exampleServerAndStore(resicache.StoreOptions{})
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	server.SetError("LOADING Redis is loading the dataset in memory")
	exampleAwait(func() bool { return store.Health().OpenBreakers == 1 })
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	fmt.Println("postponed:", errors.Is(names.Invalidate(ctx, 1), resicache.ErrNotInvalidated))
	fmt.Println("backlog:", store.Health().Backlog)

	server.SetError("")
	exampleAwait(func() bool { return store.Health().Redis == nil && store.Health().Backlog == 0 })
	fmt.Println("open breakers:", store.Health().OpenBreakers)
	// Output:
	// loading 1
	// name 1 <nil>
	// postponed: true
	// backlog: 1
	// open breakers: 0
}
