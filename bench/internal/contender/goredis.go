package contender

import (
	"context"
	"errors"

	"github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/codec"
)

type goCache[V any] struct {
	cache *cache.Cache
	rdb   redis.UniversalClient
	key   func(int) string
	load  func(context.Context, int) (V, error)
}

func openGoCache[V any](name string, c Config[V]) (Cache[V], error) {
	rdb := c.roomyClient()
	options := &cache.Options{Redis: rdb}
	if name == GoCacheTuned {
		pipeliner, err := rdb.AutoPipeline()
		if err != nil {
			return nil, errors.Join(err, rdb.Close())
		}
		options.Redis = pipeliner
	}
	if name != GoCacheShipped {
		cbor := codec.CBOR[V]()
		options.Marshal = func(value any) ([]byte, error) { return cbor.Marshal(value.(V)) }
		options.Unmarshal = func(data []byte, into any) (err error) {
			*into.(*V), err = cbor.Unmarshal(data)
			return err
		}
	}
	if c.Local > 0 {
		options.LocalCache = cache.NewTinyLFU(c.Local, ttl)
	}
	return &goCache[V]{cache: cache.New(options), rdb: rdb, key: c.redisKeys(), load: c.Load}, nil
}

func (g *goCache[V]) Get(ctx context.Context, key int) (value V, err error) {
	err = g.cache.Once(&cache.Item{
		Ctx: ctx, Key: g.key(key), Value: &value, TTL: ttl,
		Do: func(item *cache.Item) (any, error) { return g.load(item.Ctx, key) },
	})
	return value, err
}

func (g *goCache[V]) Invalidate(ctx context.Context, key int) error {
	return g.cache.Delete(ctx, g.key(key))
}

func (g *goCache[V]) Close() error { return g.rdb.Close() }

// bare is GET and decode, with a load and SET on a miss: the least that a cache can do.
type bare[V any] struct {
	rdb   redis.UniversalClient
	codec codec.Codec[V]
	key   func(int) string
	load  func(context.Context, int) (V, error)
}

func openBare[V any](c Config[V]) *bare[V] {
	return &bare[V]{rdb: c.roomyClient(), codec: codec.CBOR[V](), key: c.redisKeys(), load: c.Load}
}

func (b *bare[V]) Get(ctx context.Context, key int) (value V, err error) {
	data, err := b.rdb.Get(ctx, b.key(key)).Bytes()
	if err == nil {
		return b.codec.Unmarshal(data)
	}
	if !errors.Is(err, redis.Nil) {
		return value, err
	}
	if value, err = b.load(ctx, key); err != nil {
		return value, err
	}
	if data, err = b.codec.Marshal(value); err != nil {
		return value, err
	}
	return value, b.rdb.Set(ctx, b.key(key), data, ttl).Err()
}

// GetMany passes over the keys that are missing.
func (b *bare[V]) GetMany(ctx context.Context, keys []int, found func(int, V)) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = b.key(key)
	}
	replies, err := b.rdb.MGet(ctx, names...).Result()
	for i, reply := range replies {
		if text, ok := reply.(string); ok {
			value, err := b.codec.Unmarshal(bytesOf(text))
			if err != nil {
				return err
			}
			found(keys[i], value)
		}
	}
	return err
}

func (b *bare[V]) Invalidate(ctx context.Context, key int) error {
	return b.rdb.Del(ctx, b.key(key)).Err()
}

func (b *bare[V]) Close() error { return b.rdb.Close() }
