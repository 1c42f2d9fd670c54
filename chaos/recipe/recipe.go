// Package recipe holds three textbook ways of caching in Redis, as subjects for the chaos suite.
//
// They show that the suite's checks can fail. Each is written with care within its own idea: it falls
// back on the origin when Redis fails, and frees only its own lock. Do not use them in production.
package recipe

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos"
)

// Subjects returns the recipes. They waive every promise, so the suite reports what they break without failing.
func Subjects() []chaos.Subject {
	return []chaos.Subject{CacheAside(), Mutex(), LogicalExpiry()}
}

const (
	lockTTL = 2 * time.Second
	poll    = 20 * time.Millisecond
)

func subject(name, claims string, open func(base) chaos.Cache) chaos.Subject {
	return chaos.Subject{
		Name: name, Claims: claims, Waives: chaos.Promises(), Limits: chaos.Limits{Lease: lockTTL},
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) {
			return open(base{env.Redis, env.TTL}), nil
		},
	}
}

// base is what the recipes share: a key for each row, deleted after a write.
type base struct {
	rdb redis.UniversalClient
	ttl time.Duration
}

func (b base) Invalidate(ctx context.Context, key string) error { return b.rdb.Del(ctx, key).Err() }

func (base) Close() error { return nil }

func (b base) loadAndSet(ctx context.Context, key string, load chaos.Loader) (string, error) {
	value, err := load(ctx, key)
	if err == nil {
		b.rdb.Set(ctx, key, value, b.ttl) // a failure only costs a miss
	}
	return value, err
}

var unlockScript = redis.NewScript(`if redis.call("GET", KEYS[1]) == ARGV[1] then redis.call("DEL", KEYS[1]) end return 0`)

// lock returns a nil unlock if someone else has the lock, or Redis failed.
func (b base) lock(ctx context.Context, key string) (unlock func(), err error) {
	name, token := "lock:"+key, rand.Text()
	if won, err := b.rdb.SetNX(ctx, name, token, lockTTL).Result(); !won {
		return nil, err
	}
	return func() { unlockScript.Run(context.WithoutCancel(ctx), b.rdb, []string{name}, token) }, nil
}

// CacheAside is GET, then load and SET on a miss, and DEL after a write.
func CacheAside() chaos.Subject {
	return subject("cache-aside", "Staleness is bounded by the TTL. It claims nothing about stampedes.",
		func(b base) chaos.Cache { return cacheAside{b} })
}

type cacheAside struct{ base }

func (c cacheAside) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	if value, err := c.rdb.Get(ctx, key).Result(); err == nil {
		return value, nil
	}
	return c.loadAndSet(ctx, key, load)
}

// Mutex is cache-aside in which a miss takes a SETNX lock, and those who lose it poll.
func Mutex() chaos.Subject {
	return subject("setnx-mutex", "One caller at a time rebuilds a missing key. Staleness is bounded by the TTL.",
		func(b base) chaos.Cache { return mutex{b} })
}

type mutex struct{ base }

func (m mutex) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	for {
		value, err := m.rdb.Get(ctx, key).Result()
		if err == nil {
			return value, nil
		}
		var unlock func()
		if errors.Is(err, redis.Nil) {
			unlock, err = m.lock(ctx, key)
		}
		if err != nil {
			return load(ctx, key)
		}
		if unlock != nil {
			defer unlock()
			return cacheAside(m).Get(ctx, key, load) // the last holder may have filled it
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(poll):
		}
	}
}
