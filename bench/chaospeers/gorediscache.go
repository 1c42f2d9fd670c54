package main

import (
	"context"
	"time"

	"github.com/go-redis/cache/v9"

	"github.com/resicache/resicache-go/chaos"
)

func goRedisCache(local bool) chaos.Subject {
	s := chaos.Subject{
		Name:      "go-redis-cache",
		Claims:    "Once runs one load of a key at a time within a process. It claims nothing across processes, or about staleness below the TTL.",
		LocalTier: local,
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) {
			options := &cache.Options{Redis: env.Redis}
			if local && !env.Plain {
				options.LocalCache = cache.NewTinyLFU(10_000, env.TTL)
			}
			return once{cache.New(options), env.TTL}, nil
		},
	}
	if local {
		s.Name += "-local"
		s.Claims = "The same with its TinyLFU tier, whose copies last for their own TTL. It does not claim to invalidate other processes' copies."
	}
	return s
}

type once struct {
	cache *cache.Cache
	ttl   time.Duration
}

func (o once) Get(ctx context.Context, key string, load chaos.Loader) (value string, err error) {
	err = o.cache.Once(&cache.Item{Ctx: ctx, Key: key, Value: &value, TTL: o.ttl, Do: func(item *cache.Item) (any, error) {
		return load(item.Context(), key)
	}})
	return value, err
}

func (o once) Invalidate(ctx context.Context, key string) error { return o.cache.Delete(ctx, key) }

func (once) Close() error { return nil }
