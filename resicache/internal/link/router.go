package link

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// router finds the primary of a key.
type router struct {
	only    *shard // standalone or Sentinel
	cluster *redis.ClusterClient
	toShard *shardKey

	// Until go-redis has its slot map, asking it for a route blocks on the
	// network for as long as it likes. Only watch does that.
	mapped   atomic.Bool
	mapTried chan struct{}
	mapErr   atomic.Pointer[error] // the last failure to find a key's primary
	mapErrAt atomic.Int64

	shards sync.Map // *redis.Client to *shard
}

func (l *Link) adopt(rdb redis.UniversalClient) error {
	v := reflect.ValueOf(rdb)
	if rdb == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return errors.New("the Redis client is nil")
	}
	switch rdb := rdb.(type) {
	case *redis.Client:
		l.only = l.newShard(rdb)
		l.shards.Store(rdb, l.only)
		return nil
	case *redis.ClusterClient:
		if rdb.Options().ReadOnly {
			return errors.New("the client reads from replicas, which may be stale: unset ReadOnly, RouteByLatency and RouteRandomly")
		}
		l.cluster = rdb
		l.toShard = &shardKey{}
		l.mapTried = make(chan struct{})
		rdb.AddHook(pipelineHook{l.toShard.lastHook})
		return nil
	case *redis.Ring, *redis.MultiDBClient:
		return fmt.Errorf("a %T moves keys between servers, which brings back invalidated entries: use a standalone, Sentinel or Cluster client", rdb)
	}
	return fmt.Errorf("a %T hides which primary answers: pass the *redis.Client or *redis.ClusterClient under it", rdb)
}

func (l *Link) route(ctx context.Context, key string) (*shard, error) {
	if l.only != nil {
		return l.only, nil
	}
	if !l.mapped.Load() {
		err := l.await(ctx, instant{}, l.mapTried)
		if err != nil && !errors.Is(err, ErrTimeout) {
			return nil, err
		}
		if !l.mapped.Load() {
			return nil, l.unmapped()
		}
	}
	node, err := l.primaryOf(key)
	if err != nil {
		return nil, err
	}
	return l.shardOf(node)
}

// IsCluster reports whether keys may be on several primaries.
func (l *Link) IsCluster() bool { return l.cluster != nil }

// SamePrimary reports whether two keys are known to be on one primary.
func (l *Link) SamePrimary(ctx context.Context, a, b string) bool {
	first, err1 := l.route(ctx, a)
	second, err2 := l.route(ctx, b)
	return err1 == nil && err2 == nil && first == second
}

func (l *Link) shardOf(node *redis.Client) (*shard, error) {
	if s, ok := l.shards.Load(node); ok {
		return s.(*shard), nil
	}
	l.closing.Lock()
	defer l.closing.Unlock()
	if l.ctx.Err() != nil {
		return nil, errRetired
	}
	s, _ := l.shards.LoadOrStore(node, l.newShard(node))
	return s.(*shard), nil
}

func (l *Link) primaryOf(key string) (*redis.Client, error) {
	node, err := l.cluster.MasterForKey(l.ctx, key)
	if err != nil && l.ctx.Err() == nil {
		l.mapErr.Store(new(unavailable(err)))
		l.mapErrAt.Store(int64(l.Now()))
		l.cluster.ReloadState(l.ctx) // a map from the middle of a failover would be kept for a minute
	}
	return node, unavailable(err)
}

func (l *Link) unmapped() error {
	if err := l.mapErr.Load(); err != nil {
		return *err
	}
	return ErrTimeout
}

func (l *Link) retireAll() {
	l.closing.Lock()
	defer l.closing.Unlock()
	for _, s := range l.shards.Range {
		s.(*shard).retire()
	}
}
