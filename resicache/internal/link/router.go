package link

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// router finds the primary of a key.
type router struct {
	only    *shard // standalone or Sentinel
	cluster *redis.ClusterClient

	// Until go-redis has its slot map, asking it for a route blocks on the
	// network for as long as it likes. Only watch does that.
	mapped   atomic.Bool
	mapTried chan struct{}
	mapErr   atomic.Pointer[error]

	shards  sync.Map // *redis.Client to *shard
	joining sync.Mutex
}

func (l *Link) adopt(rdb redis.UniversalClient) (db int, err error) {
	if v := reflect.ValueOf(rdb); rdb == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return 0, errors.New("the Redis client is nil")
	}
	switch rdb := rdb.(type) {
	case *redis.Client:
		l.only = l.newShard(rdb, l.Home)
		l.shards.Store(rdb, l.only)
		return rdb.Options().DB, nil
	case *redis.ClusterClient:
		if rdb.Options().ReadOnly {
			return 0, errors.New("the client reads from replicas, which may be stale: unset ReadOnly, RouteByLatency and RouteRandomly")
		}
		l.cluster, l.mapTried = rdb, make(chan struct{})
		return 0, nil
	case *redis.Ring, *redis.MultiDBClient:
		return 0, fmt.Errorf("a %T moves keys between servers, which brings back invalidated entries: use a standalone, Sentinel or Cluster client", rdb)
	}
	return 0, fmt.Errorf("a %T hides which primary answers: pass the *redis.Client or *redis.ClusterClient under it", rdb)
}

func (l *Link) route(ctx context.Context, key string) (*shard, error) {
	if l.only != nil {
		return l.only, nil
	}
	if !l.mapped.Load() {
		select {
		case <-l.mapTried:
		case <-time.After(l.Timeout - l.Now()):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if !l.mapped.Load() {
			return nil, l.unmapped()
		}
	}
	node, err := l.primaryOf(key)
	if err != nil {
		return nil, err
	}
	if s, ok := l.shards.Load(node); ok {
		return s.(*shard), nil
	}
	l.joining.Lock()
	defer l.joining.Unlock()
	if l.ctx.Err() != nil {
		return nil, errRetired
	}
	s, _ := l.shards.LoadOrStore(node, l.newShard(node, key))
	return s.(*shard), nil
}

func (l *Link) primaryOf(key string) (*redis.Client, error) {
	node, err := l.cluster.MasterForKey(l.ctx, key)
	if err != nil && l.ctx.Err() == nil { // a map from the middle of a failover would be kept for a minute
		l.cluster.ReloadState(l.ctx)
	}
	return node, unavailable(err)
}

func (l *Link) unmapped() error {
	if err := l.mapErr.Load(); err != nil {
		return *err
	}
	return ErrTimeout
}

// watch probes every primary in use, which also closes its breaker.
func (l *Link) watch() {
	for first := true; l.cluster != nil && !l.mapped.Load(); first = false {
		if !first && !Sleep(l.ctx, Beat) {
			return
		}
		if _, err := l.primaryOf(l.Home); err != nil {
			l.mapErr.Store(&err) // never nil: a caller may be between its looks at the two
		} else {
			l.mapped.Store(true)
		}
		if first {
			close(l.mapTried)
		}
	}
	for Sleep(l.ctx, Beat) {
		for node, value := range l.shards.Range {
			s := value.(*shard)
			if owner, err := l.route(l.ctx, s.sample); err == nil && owner != s {
				l.shards.Delete(node)
				s.retire()
				l.replaced()
				continue
			}
			s.probes.add(Op{}, false)
			if view := s.view.Load(); view != nil && view != s.doubted && l.Now()-view.sent > silence {
				s.doubted = view
				l.Failover(false)
			}
		}
	}
}

// replaced reacts to a primary that is no longer the one it was.
func (l *Link) replaced() {
	l.Failover(true)
	l.Resubscribe()
}

func (l *Link) retireAll() {
	l.joining.Lock()
	defer l.joining.Unlock()
	for _, s := range l.shards.Range {
		s.(*shard).retire()
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
