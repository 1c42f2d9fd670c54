package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func ExampleBloom() {
	ctx := context.Background()
	_, store, stop := exampleServerAndStore(resicache.StoreOptions{MarkTTL: 100 * time.Millisecond}) // a build waits this long
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{
		Name: "name",
		Bloom: &resicache.Bloom[int]{
			ExpectedKeys: 100_000,
			Keys: func(context.Context) iter.Seq2[int, error] { // SELECT id FROM users
				return func(yield func(int, error) bool) { _ = yield(1, nil) && yield(2, nil) }
			},
		},
	}))
	exampleCheck(names.RebuildBloom(ctx)) // or leave it to the first miss

	_, outcome, err := names.Fetch(ctx, 3, exampleLoad)
	fmt.Println(outcome.Status, err)

	// Update adds its key to the filter, so create rows inside it.
	exampleCheck(names.Update(ctx, 3, func(context.Context) error { return nil }))
	fmt.Println(names.Get(ctx, 3, exampleLoad))
	// Output:
	// rejected resicache: not found
	// loading 3
	// name 3 <nil>
}

// One caller reloads a value that is due. Any other would keep the current one meanwhile.
func ExampleEarly_sync() {
	ctx, store, stop := exampleStore()
	defer stop()
	prices := exampleMust(resicache.New(store, resicache.Options[string, int]{
		Name:  "price",
		TTL:   30 * time.Second,
		Early: resicache.Early{Mode: resicache.EarlySync, Threshold: 0.99}, // due after 300 ms
	}))

	fmt.Println(prices.Get(ctx, "tea", func(context.Context, string) (int, error) { return 3, nil }))
	time.Sleep(350 * time.Millisecond)
	fmt.Println(prices.Get(ctx, "tea", func(context.Context, string) (int, error) { return 4, nil }))
	fmt.Println("reloads:", prices.Stats().Reloads)
	// Output:
	// 3 <nil>
	// 4 <nil>
	// reloads: 1
}

// A hit on a value that is due cuts its TTL to the grace period, and loads nothing.
func ExampleEarly_async() {
	ctx := context.Background()
	server, store, stop := exampleServerAndStore(resicache.StoreOptions{})
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{
		Name:  "name",
		TTL:   30 * time.Second,
		Early: resicache.Early{Mode: resicache.EarlyAsync, Threshold: 0.99, Grace: time.Second}, // due after 300 ms
	}))

	fmt.Println(names.Get(ctx, 1, exampleLoad))
	time.Sleep(350 * time.Millisecond)
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	exampleAwait(func() bool { return names.Stats().Shortened == 1 })
	fmt.Println("TTL:", server.TTL("rc:name:1"))
	// Output:
	// loading 1
	// name 1 <nil>
	// name 1 <nil>
	// TTL: 1s
}

// An expired value is served at once while it is reloaded. An invalidated one never is.
func ExampleEarly_logical() {
	ctx, store, stop := exampleStore()
	defer stop()
	prices := exampleMust(resicache.New(store, resicache.Options[string, int]{
		Name:  "price",
		TTL:   10 * time.Millisecond,
		Early: resicache.Early{Mode: resicache.EarlyLogical, StaleFor: time.Hour},
	}))
	read := func(atOrigin int) {
		price, outcome, err := prices.Fetch(ctx, "tea", func(context.Context, string) (int, error) { return atOrigin, nil })
		fmt.Println(price, err, "stale:", outcome.Stale)
	}

	read(3)
	time.Sleep(20 * time.Millisecond)
	read(4)
	exampleAwait(func() bool { return prices.Stats().Reloads == 1 })
	price, _, err := prices.Peek(ctx, "tea")
	fmt.Println("reloaded:", price, err)

	exampleCheck(prices.Invalidate(ctx, "tea"))
	read(5)
	// Output:
	// 3 <nil> stale: false
	// 3 <nil> stale: true
	// reloaded: 4 <nil>
	// 5 <nil> stale: false
}

// One handler refuses bad keys before they cost a lease. Another keeps drafts out of the cache.
func ExampleHandler() {
	ctx, store, stop := exampleStore()
	defer stop()
	type request = resicache.Request[int, string]
	posts := exampleMust(resicache.New(store, resicache.Options[int, string]{
		Name: "post",
		Handlers: []resicache.Handler[int, string]{
			{Name: "valid_id", Order: resicache.OrderBloom - 1, Handle: func(_ context.Context, r *request) resicache.Verdict {
				if r.Key() <= 0 {
					return r.Refuse(errors.New("ids are positive"))
				}
				return resicache.Continue
			}},
			{Name: "no_drafts", Order: resicache.OrderStore - 1, Handle: func(_ context.Context, r *request) resicache.Verdict {
				if post, loaded := r.Value(); loaded && post == "draft" {
					return resicache.Skip
				}
				return resicache.Continue
			}},
		},
	}))

	table := map[int]string{1: "published", 2: "draft"}
	for id := range 3 {
		post, outcome, err := posts.Fetch(ctx, id, func(_ context.Context, id int) (string, error) { return table[id], nil })
		fmt.Printf("%q %v: %v, stored %v\n", post, err, outcome.Status, outcome.Stored)
	}
	// Output:
	// "" ids are positive: refused, stored false
	// "published" <nil>: loaded, stored true
	// "draft" <nil>: loaded, stored false
}

// LocalEntries keeps copies in the process, and a write on any instance removes them before it returns.
func ExampleOptions_localTier() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name", LocalEntries: 10_000}))

	// A new tier keeps nothing for about a second. After that, a hit in Redis leaves a copy.
	exampleAwait(func() bool {
		_, outcome, _ := names.Fetch(ctx, 1, exampleLoad)
		return outcome.Local
	})
	fmt.Println("local hits:", names.Stats().LocalHits)

	exampleCheck(names.Invalidate(ctx, 1))
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	// Output:
	// loading 1
	// local hits: 1
	// loading 1
	// name 1 <nil>
}
