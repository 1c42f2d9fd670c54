package chaos_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos"
)

// This file is the example in docs/chaos.md.

type myCache struct {
	rdb redis.UniversalClient
	ttl time.Duration
}

func (c myCache) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	if value, err := c.rdb.Get(ctx, key).Result(); err == nil {
		return value, nil
	}
	value, err := load(ctx, key)
	if err == nil {
		c.rdb.Set(ctx, key, value, c.ttl)
	}
	return value, err
}

func (c myCache) Invalidate(ctx context.Context, key string) error { return c.rdb.Del(ctx, key).Err() }

func (c myCache) Close() error { return nil }

func TestChaos(t *testing.T) {
	chaos.Test(t, chaos.Subject{
		Name: "my-cache",
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) {
			return myCache{env.Redis, env.TTL}, nil
		},
		// What plain cache-aside cannot keep. Remove one to see it fail.
		Waives: []chaos.Promise{chaos.Fresh, chaos.OneLoad, chaos.HarmlessTasks},
	}, chaos.Options{
		Scenarios: []string{"overtaken-load", "stampede", "killed-loader"}, // omit to run them all
	})
}
