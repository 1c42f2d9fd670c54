// Demo plays stories against the shop, with plain cache-aside and with ResiCache,
// and prints what it measured. It uses the Redis at REDIS_URL, or an embedded one.
// With -serve it uses the PostgreSQL at DATABASE_URL and DATABASE_REPLICA_URL, or SQLite.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/demo"
)

var (
	stories  = flag.Bool("stories", true, "play the stories")
	serve    = flag.Bool("serve", false, "then keep two instances serving on 127.0.0.1")
	port     = flag.Int("port", 8080, "with -serve: the first of two ports, or 0 for any")
	strategy = flag.String("strategy", string(shop.Mutex), "with -serve: mutex or logical")
	lag      = flag.Duration("replica-lag", 2*time.Second, "with -serve and DATABASE_REPLICA_URL: the most that the replica is ever behind")
)

func main() {
	flag.Parse()
	logging.Disable() // go-redis would log each failed dial of the outage
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if _, err := shop.Strategy(*strategy).Early(); err != nil {
		return err
	}
	if *port < 0 || *port > 65534 {
		return errors.New("-port must be from 0 to 65534")
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	options := demo.ServeOptions{
		Port: *port, Strategy: shop.Strategy(*strategy),
		DatabaseURL: os.Getenv("DATABASE_URL"), ReplicaURL: os.Getenv("DATABASE_REPLICA_URL"), ReplicaLag: *lag,
	}
	if *serve && options.ReplicaURL != "" && (options.DatabaseURL == "" || *lag <= 0) {
		return errors.New("DATABASE_REPLICA_URL needs DATABASE_URL, and a positive -replica-lag")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	world, err := demo.Open(ctx, os.Getenv("REDIS_URL"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	if *stories {
		if err := world.Play(ctx, os.Stdout); err != nil {
			return err
		}
	}
	if *serve {
		return world.Serve(ctx, os.Stdout, options)
	}
	return nil
}
