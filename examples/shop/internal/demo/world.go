// Package demo plays stories against instances of the shop, over HTTP, and measures them.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache/resicachetest"
)

const seededShops = 1000

// World is a Redis and a directory for databases. The Redis may be someone
// else's, so every key starts with a prefix made for this run.
type World struct {
	redis    redis.Options
	embedded *resicachetest.Server // or nil
	prefix   string
	dir      string
	patience time.Duration // ResiCache's timeout and lease, or 0 for its defaults
}

// Open uses the standalone server at redisURL, or an embedded one if that is empty.
func Open(ctx context.Context, redisURL string) (_ *World, err error) {
	w := &World{prefix: "shop-demo-" + rand.Text()[:12]}
	if w.dir, err = os.MkdirTemp("", "shop-demo-"); err != nil {
		return nil, err
	}
	if redisURL == "" {
		w.embedded = resicachetest.Start()
		theirs := w.embedded.Client().Options()
		w.redis = redis.Options{Network: theirs.Network, Addr: theirs.Addr, Dialer: theirs.Dialer}
	} else if err := w.connect(ctx, redisURL); err != nil {
		return nil, errors.Join(fmt.Errorf("REDIS_URL: %w", err), os.RemoveAll(w.dir))
	}
	return w, nil
}

func (w *World) connect(ctx context.Context, redisURL string) error {
	options, err := redis.ParseURL(redisURL)
	if _, ok := errors.AsType[*url.Error](err); ok {
		return errors.New("it is not a URL") // the cause quotes it, password and all
	} else if err != nil {
		return err
	}
	w.redis = *options
	rdb := w.client(nil)
	defer rdb.Close()
	// A replica or a Cluster node would answer a PING, and then fail every story.
	for i := range 16 {
		if err := rdb.Del(ctx, fmt.Sprint(w.prefix, ".", i)).Err(); err != nil {
			return fmt.Errorf("%s must be a standalone server that takes writes: %w", options.Addr, err)
		}
	}
	return nil
}

func (w *World) String() string {
	if w.embedded != nil {
		return "a fake Redis in this process"
	}
	return fmt.Sprintf("Redis at %s, with keys under %s", w.redis.Addr, w.prefix)
}

// client makes a client, whose connections go through a wire if one is given.
func (w *World) client(through *wire) *redis.Client {
	options := w.redis
	if options.Dialer == nil {
		options.Dialer = redis.NewDialer(&options)
	}
	if through != nil {
		options.Dialer = through.dialer(options.Dialer)
	}
	return redis.NewClient(&options)
}

func (w *World) newNamespace() string { return w.prefix + "." + rand.Text()[:8] }

func (w *World) newSQLite(ctx context.Context) (*shop.DB, error) {
	return shop.OpenDB(ctx, filepath.Join(w.dir, rand.Text()+".db"))
}

// Close removes this run's databases and keys, and nothing else.
func (w *World) Close() error {
	if w.embedded != nil {
		w.embedded.Close()
		return os.RemoveAll(w.dir)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	rdb := w.client(nil)
	defer rdb.Close()
	var err error
	for cursor, more := uint64(0), true; more && err == nil; more = cursor != 0 {
		var keys []string
		if keys, cursor, err = rdb.Scan(ctx, cursor, w.prefix+".*", 1000).Result(); len(keys) > 0 {
			err = rdb.Del(ctx, keys...).Err()
		}
	}
	if err != nil {
		err = fmt.Errorf("the keys under %s are left to expire: %w", w.prefix, err)
	}
	return errors.Join(err, os.RemoveAll(w.dir))
}
