package proxy_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
)

// A client resends a command whose reply was lost, so one INCR counts twice.
func Example() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	p := proxy.New(proxy.Options{})
	defer p.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Dialer: p.Dial})
	defer client.Close()

	rule, err := p.Add(proxy.Rule{Fault: proxy.DropReply, Command: "INCR", Times: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Incr(context.Background(), "visits"))
	fmt.Println("fired:", rule.Fired())
	// Output:
	// incr visits: 2
	// fired: 1
}

// Remove delivers a held command at an exact point: here, a copy of a SET lands after the DEL.
func ExampleActive_Remove() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	p := proxy.New(proxy.Options{})
	defer p.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Dialer: p.Dial})
	defer client.Close()

	held, err := p.Add(proxy.Rule{Fault: proxy.Duplicate, Command: "SET", Key: "shop:1", Delay: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	client.Set(ctx, "shop:1", "stale", 0)
	client.Del(ctx, "shop:1")
	held.Remove()
	fmt.Println(client.Get(ctx, "shop:1"))
	// Output: get shop:1: stale
}
