// Shop serves one instance of the shop on 127.0.0.1:$PORT, with the PostgreSQL at $DATABASE_URL
// and the Redis at $REDIS_URL. Any number can run at once.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/postgres"
)

// drainTime is how long requests may take to finish after a signal.
const drainTime = 3 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Getenv("PORT"), os.Getenv("DATABASE_URL"), os.Getenv("REDIS_URL")); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, port, databaseURL, redisURL string) (err error) {
	if port == "" || databaseURL == "" || redisURL == "" {
		return errors.New("PORT, DATABASE_URL and REDIS_URL must be set")
	}
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return errors.New("REDIS_URL is not a URL of Redis") // the cause may quote a password
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()
	db, err := postgres.Open(ctx, databaseURL, "")
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	defer db.Close()
	instance, err := shop.NewInstance(rdb, db, shop.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, instance.Close()) }()
	stopFollowing := db.Follow(ctx, instance)
	defer stopFollowing()
	return serve(ctx, shop.NewServer(instance), port)
}

func serve(ctx context.Context, server *http.Server, port string) error {
	server.Addr = net.JoinHostPort("127.0.0.1", port)
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	return server.Shutdown(ctx)
}
