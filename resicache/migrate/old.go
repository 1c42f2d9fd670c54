package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

const (
	maxCalls    = 4096 // on the old format at once, abandoned ones included
	deleteChunk = 500
)

var errTimeout = fmt.Errorf("%w: no reply in time", resicache.ErrUnavailable)

// Old describes the hand-written cache, which keeps one Redis string for each key.
type Old[K comparable, V any] struct {
	// Client reaches its Redis, which need not be the new cache's. Required.
	Client redis.UniversalClient
	// Key names a key's entry. It must not begin with the store's namespace and a colon. Required.
	Key func(K) string
	// Decode reads an entry, and returns [resicache.ErrNotFound] for one that
	// means "absent". Any other error makes the entry a miss. Required.
	Decode func(text string) (V, error)
	// Encode writes an entry that old instances can read. Required.
	Encode func(V) (string, error)
	// TTL is how long a value lives. Required.
	TTL time.Duration
	// Absent is written for an absence, if AbsentTTL is set, and lives that long.
	Absent    string
	AbsentTTL time.Duration
	// Timeout bounds each call to Client, whatever its options. Default 500 ms.
	Timeout time.Duration
}

func (o *Old[K, V]) validate() error {
	switch {
	case o.Client == nil || o.Key == nil || o.Decode == nil || o.Encode == nil:
		return invalid("Options.Old: Client, Key, Decode and Encode are required")
	case o.TTL < time.Millisecond:
		return invalid("Options.Old.TTL: it must be at least 1 ms, or a stale entry would stay for ever")
	case o.Timeout < 0:
		return invalid("Options.Old.Timeout: it is negative")
	case o.AbsentTTL != 0 && o.AbsentTTL < time.Millisecond:
		return invalid("Options.Old.AbsentTTL: it must be 0 or at least 1 ms")
	case o.AbsentTTL != 0:
		if _, err := o.Decode(o.Absent); !errors.Is(err, resicache.ErrNotFound) {
			return invalid("Options.Old.Absent: Decode must return ErrNotFound for it")
		}
	}
	o.Timeout = cmp.Or(o.Timeout, 500*time.Millisecond)
	return nil
}

// call gives up after the timeout, which go-redis by default would not. The
// command may then still land. A caller that leaves is no failure of Redis.
func (c *Cache[K, V]) call(ctx context.Context, kind Failure, command func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, c.options.Old.Timeout)
	defer cancel()
	err, result := errTimeout, make(chan error, 1)
	select {
	case c.calls <- struct{}{}:
		go func() {
			defer func() { <-c.calls }()
			result <- command(limited)
		}()
		select {
		case cause := <-result:
			err = unavailable(cause)
		case <-limited.Done():
		}
	case <-limited.Done():
	}
	if err != nil && ctx.Err() == nil {
		c.counters.fail(kind)
	}
	return err
}

func unavailable(cause error) error {
	switch _, fromServer := errors.AsType[redis.Error](cause); {
	case cause == nil:
		return nil
	case errors.Is(cause, context.DeadlineExceeded):
		return errTimeout // our deadline, which a caller must not take for its own
	case fromServer:
		code, _, _ := strings.Cut(cause.Error(), " ") // the rest may quote the key
		return fmt.Errorf("%w: %s", resicache.ErrUnavailable, code)
	}
	return fmt.Errorf("%w: %w", resicache.ErrUnavailable, cause)
}

func (c *Cache[K, V]) readOld(ctx context.Context, key K) (text string, found bool, err error) {
	id := c.options.Old.Key(key)
	var reply *redis.StringCmd
	err = c.call(ctx, OldRead, func(ctx context.Context) error {
		if reply = c.options.Old.Client.Get(ctx, id); errors.Is(reply.Err(), redis.Nil) {
			return nil
		}
		return reply.Err()
	})
	if err != nil {
		return "", false, err
	}
	return reply.Val(), reply.Err() == nil, nil
}

// writeOld reports whether it sent an entry, which may have landed even if it failed.
func (c *Cache[K, V]) writeOld(ctx context.Context, key K, loaded answer[V]) (sent bool) {
	old := &c.options.Old
	id, text, ttl := old.Key(key), old.Absent, old.AbsentTTL
	if loaded.err == nil {
		var err error
		if text, err = old.Encode(loaded.value); err != nil || old.AbsentTTL != 0 && text == old.Absent {
			c.counters.fail(OldEncode)
			return false
		}
		ttl = old.TTL
	}
	if ttl == 0 {
		return false
	}
	_ = c.call(ctx, OldWrite, func(ctx context.Context) error { return old.Client.Set(ctx, id, text, ttl).Err() })
	return true
}

// deleteOld follows a commit, so it outlives ctx. Each DEL has one key, for Cluster.
func (c *Cache[K, V]) deleteOld(ctx context.Context, keys []K) error {
	ctx = context.WithoutCancel(ctx)
	for chunk := range slices.Chunk(keys, deleteChunk) {
		pipe := c.options.Old.Client.Pipeline()
		for _, key := range chunk {
			pipe.Del(ctx, c.options.Old.Key(key))
		}
		err := c.call(ctx, OldDelete, func(ctx context.Context) error {
			_, err := pipe.Exec(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("%w: %w", ErrOldNotDeleted, err)
		}
	}
	return nil
}
