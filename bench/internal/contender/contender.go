// Package contender puts each library behind one interface, with its best fair settings.
package contender

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/speed"
)

// The contenders. Those "as shipped" have their own codec, and all others have codec.CBOR.
const (
	Ours           = speed.Ours
	Aside          = speed.Aside
	AsideTuned     = Aside + speed.Tuned
	AsideShipped   = Aside + ", as shipped"
	GoCache        = speed.GoCache
	GoCacheTuned   = GoCache + speed.Tuned
	GoCacheShipped = GoCache + ", as shipped"
	Bare           = "bare go-redis"
)

const ttl = 10 * time.Minute

// Cache is one instance of a service, with a Redis client of its own. Keys are numbered.
type Cache[V any] interface {
	Get(ctx context.Context, key int) (V, error)
	Invalidate(ctx context.Context, key int) error
	Close() error
}

// Batcher is a Cache that can read many keys at once. Only Ours and Bare are.
type Batcher[V any] interface {
	// GetMany calls found with each key and its value.
	GetMany(ctx context.Context, keys []int, found func(int, V)) error
}

// Config is what a row asks of every contender.
type Config[V any] struct {
	// Addrs has one server, or the primaries of a Cluster.
	Addrs []string
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Name sets this cache's keys apart. Instances that share it share their entries.
	Name string
	// Keys is how many keys have their text made beforehand, which spares the peers that work.
	Keys int
	// TextKey, if set, gives the text of a key, and ours is then keyed by string too.
	TextKey func(int) string
	// Load reads the origin.
	Load func(context.Context, int) (V, error)
	// Callers sizes the peers' connection pools.
	Callers int
	// Local is the size of the local tier, or 0 for none.
	Local int
	// Contended says that callers will wait for each other's loads, for which
	// rueidisaside needs its client-side cache.
	Contended bool
}

// Open makes an instance of the named contender.
func Open[V any](name string, c Config[V]) (Cache[V], error) {
	switch name {
	case Aside, AsideTuned, AsideShipped:
		return openAside(name, c)
	case GoCache, GoCacheTuned, GoCacheShipped:
		return openGoCache(name, c)
	case Bare:
		return openBare(c), nil
	}
	if c.TextKey != nil {
		return openOurs(c, Options[string, V]{}, c.texts(""))
	}
	return OpenOurs(c, Options[int, V]{})
}

// texts returns the function from a key to its text.
func (c Config[V]) texts(prefix string) func(int) string {
	text := c.TextKey
	if text == nil {
		text = strconv.Itoa
	}
	made := make([]string, c.Keys)
	for key := range made {
		made[key] = prefix + text(key)
	}
	return func(key int) string {
		if key < len(made) {
			return made[key]
		}
		return prefix + text(key)
	}
}

// redisKeys are as long as ours.
func (c Config[V]) redisKeys() func(int) string { return c.texts("xx:" + c.Name + ":") }

// client has go-redis's default pool if poolSize is 0.
func (c Config[V]) client(poolSize int) redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{Addrs: c.Addrs, Dialer: c.Dial, PoolSize: poolSize})
}

// roomyClient has a connection for each caller, up to 256.
func (c Config[V]) roomyClient() redis.UniversalClient { return c.client(min(max(c.Callers, 16), 256)) }
