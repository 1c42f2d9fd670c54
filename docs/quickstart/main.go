// Quickstart is the README's example. It needs a Redis at REDIS_ADDR, or on localhost.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// Shop is what the example caches.
type Shop struct{ Name string }

func main() {
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer rdb.Close()
	db := map[int64]Shop{1: {"Tea house"}} // stands for your database

	store, err := resicache.NewStore(rdb, resicache.StoreOptions{})
	check(err)
	defer store.Close()
	shops, err := resicache.New(store, resicache.Options[int64, Shop]{Name: "shop", TTL: 30 * time.Minute})
	check(err)

	load := func(ctx context.Context, id int64) (Shop, error) { return db[id], nil }
	shop, err := shops.Get(ctx, 1, load) // one load, however many instances miss at once
	check(err)
	fmt.Println(shop.Name)

	check(shops.Update(ctx, 1, func(ctx context.Context) error {
		db[1] = Shop{"Noodle bar"} // commit here
		return nil
	}))
	shop, err = shops.Get(ctx, 1, load) // from now on, no instance returns the old name
	check(err)
	fmt.Println(shop.Name)

	check(shops.Invalidate(ctx, 1)) // the map ends with this run, so its entry should too
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
