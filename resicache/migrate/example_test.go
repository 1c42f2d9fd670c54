package migrate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/migrate"
)

type Shop struct{ Name string }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	server, err := miniredis.Run()
	check(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	store, err := resicache.NewStore(rdb, resicache.StoreOptions{Timeout: time.Minute})
	check(err)
	defer store.Close()
	next, err := resicache.New(store, resicache.Options[int, Shop]{Name: "shop"})
	check(err)

	shops, err := migrate.New(next, migrate.Options[int, Shop]{
		Phase: migrate.ShadowRead,
		Old: migrate.Old[int, Shop]{
			Client: rdb,
			Key:    func(id int) string { return "cache:shop:" + strconv.Itoa(id) },
			Decode: func(text string) (shop Shop, err error) {
				if text == "" {
					return shop, resicache.ErrNotFound
				}
				err = json.Unmarshal([]byte(text), &shop)
				return shop, err
			},
			Encode: func(shop Shop) (string, error) {
				text, err := json.Marshal(shop)
				return string(text), err
			},
			TTL:       30 * time.Minute,
			AbsentTTL: time.Minute, // writes Absent, which is ""
			Timeout:   5 * time.Second,
		},
	})
	check(err)
	defer shops.Close()

	// An old instance has lost a DEL: the origin has moved on.
	check(server.Set("cache:shop:1", `{"Name":"Old name"}`))
	load := func(context.Context, int) (Shop, error) { return Shop{"New name"}, nil }
	fmt.Println(shops.Get(ctx, 1, load))

	// The last old writer has stopped.
	check(next.Clear(ctx))
	check(shops.SetPhase(migrate.DualWrite))
	fmt.Println(shops.Get(ctx, 1, load))
	// Output:
	// {Old name} <nil>
	// {New name} <nil>
}
