package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

// plain is cache-aside as it is usually written: GET, load, SET; and commit, DEL.
// It carries on without Redis.
type plain[K comparable, V any] struct {
	rdb    *redis.Client
	prefix string
	ttl    time.Duration
	jitter float64
}

func (p plain[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (value V, err error) {
	id := p.prefix + fmt.Sprint(key)
	if cached, err := p.rdb.Get(ctx, id).Bytes(); err == nil && json.Unmarshal(cached, &value) == nil {
		return value, nil
	}
	if value, err = load(ctx, key); err != nil {
		return value, err
	}
	encoded, err := json.Marshal(value)
	if err == nil {
		p.rdb.Set(ctx, id, encoded, p.ttl-time.Duration(rand.Float64()*p.jitter*float64(p.ttl)))
	}
	return value, err
}

func (p plain[K, V]) Update(ctx context.Context, key K, write func(context.Context) error) error {
	if err := write(ctx); err != nil {
		return err
	}
	p.rdb.Del(ctx, p.prefix+fmt.Sprint(key))
	return nil
}
