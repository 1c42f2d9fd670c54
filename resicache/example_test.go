package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// Read with Get, and write to the origin inside Update.
func Example() {
	ctx := context.Background()
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		panic(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	store, err := resicache.NewStore(rdb, resicache.StoreOptions{Timeout: 10 * time.Second})
	if err != nil {
		panic(err)
	}
	defer store.Close()

	type Shop struct{ Name string }
	shops, err := resicache.New(store, resicache.Options[int64, Shop]{Name: "shop", TTL: 30 * time.Minute})
	if err != nil {
		panic(err)
	}

	table := map[int64]Shop{1: {"Corner Cafe"}} // stands in for your database
	load := func(_ context.Context, id int64) (Shop, error) {
		fmt.Println("loading", id)
		return table[id], nil
	}
	fmt.Println(shops.Get(ctx, 1, load))
	fmt.Println(shops.Get(ctx, 1, load))

	err = shops.Update(ctx, 1, func(context.Context) error {
		table[1] = Shop{"Corner Bakery"}
		return nil
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(shops.Get(ctx, 1, load))
	// Output:
	// loading 1
	// {Corner Cafe} <nil>
	// {Corner Cafe} <nil>
	// loading 1
	// {Corner Bakery} <nil>
}

func ExampleCache_Get() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	// A failure is returned as it is, and is not cached.
	fmt.Println(names.Get(ctx, 1, func(context.Context, int) (string, error) { return "", errors.New("the database is down") }))
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	// Output:
	//  the database is down
	// loading 1
	// name 1 <nil>
	// name 1 <nil>
}

// With NotFoundTTL, an absence is cached too.
func ExampleCache_Get_notFound() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name", NotFoundTTL: time.Minute}))

	for range 2 {
		_, err := names.Get(ctx, 404, func(_ context.Context, id int) (string, error) {
			fmt.Println("loading", id)
			return "", resicache.ErrNotFound // for sql.ErrNoRows, say
		})
		fmt.Println("absent:", errors.Is(err, resicache.ErrNotFound))
	}
	// Output:
	// loading 404
	// absent: true
	// absent: true
}

func ExampleCache_Fetch() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	for range 2 {
		name, outcome, err := names.Fetch(ctx, 1, exampleLoad)
		fmt.Printf("%q %v: %v, role %v, stored %v\n", name, err, outcome.Status, outcome.Role, outcome.Stored)
	}
	// Output:
	// loading 1
	// "name 1" <nil>: loaded, role leader, stored true
	// "name 1" <nil>: hit, role none, stored false
}

func ExampleCache_GetMany() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	table := map[int]string{1: "Ada", 2: "Grace"}
	loadAll := func(_ context.Context, ids []int) (map[int]string, error) {
		fmt.Println("loading", ids)
		found := map[int]string{}
		for _, id := range ids {
			if name, exists := table[id]; exists {
				found[id] = name
			}
		}
		return found, nil
	}
	fmt.Println(names.GetMany(ctx, []int{1}, loadAll))
	fmt.Println(names.GetMany(ctx, []int{1, 2, 2, 3}, loadAll))
	// Output:
	// loading [1]
	// map[1:Ada] <nil>
	// loading [2 3]
	// map[1:Ada 2:Grace] <nil>
}

// A token is cached no longer than it is valid.
func ExampleSetTTL() {
	ctx, store, stop := exampleStore()
	defer stop()
	tokens := exampleMust(resicache.New(store, resicache.Options[string, string]{Name: "token", TTL: time.Hour}))

	validFor := map[string]time.Duration{"new": 5 * time.Minute, "spent": 0}
	for _, user := range []string{"new", "spent"} {
		_, outcome, err := tokens.Fetch(ctx, user, func(ctx context.Context, user string) (string, error) {
			resicache.SetTTL(ctx, validFor[user])
			return "token", nil
		})
		fmt.Println(user, "stored:", outcome.Stored, err)
	}
	// Output:
	// new stored: true <nil>
	// spent stored: false <nil>
}

// exampleStore starts a store on a miniredis. It is patient, so that on a busy
// machine no example takes a slow reply for an outage.
func exampleStore(observers ...resicache.Observer) (ctx context.Context, store *resicache.Store, stop func()) {
	_, store, stop = exampleServerAndStore(resicache.StoreOptions{Observers: observers})
	return context.Background(), store, stop
}

func exampleServerAndStore(options resicache.StoreOptions) (server *miniredis.Miniredis, store *resicache.Store, stop func()) {
	server = exampleMust(miniredis.Run())
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: -1})
	options.Timeout = time.Minute
	store = exampleMust(resicache.NewStore(rdb, options))
	return server, store, func() {
		exampleCheck(errors.Join(store.Close(), rdb.Close()))
		server.Close()
	}
}

func exampleLoad(_ context.Context, id int) (string, error) {
	fmt.Println("loading", id)
	return fmt.Sprint("name ", id), nil
}

func exampleMust[T any](value T, err error) T {
	exampleCheck(err)
	return value
}

func exampleCheck(err error) {
	if err != nil {
		panic(err)
	}
}

func exampleAwait(reached func() bool) {
	for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("the example waited for a minute")
		}
	}
}
