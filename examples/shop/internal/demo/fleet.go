package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache"
)

const (
	instances = 4
	// A Bloom build waits out one mark lifetime, which is over 8 s by default.
	markTTL = time.Second
)

// contender is a cache that a story is played against.
type contender struct {
	name     string
	strategy shop.Strategy // or "" for plain cache-aside
	jitter   float64       // or 0 for none
	sweeps   bool          // see plainShop
}

func (c contender) isPlain() bool { return c.strategy == "" }

// fleet is instances that share a database and a namespace. Each has a client and a port of its own.
type fleet struct {
	contender
	world     *World
	origin    *origin
	namespace string
	wire      wire
	members   []member
	closers
}

type member struct {
	url      string
	rdb      *redis.Client
	instance *shop.Instance // or nil for plain cache-aside
}

// closers are run last first.
type closers []func() error

func (c *closers) onClose(closer func() error) { *c = append(*c, closer) }

func (c *closers) close() (err error) {
	for _, closer := range slices.Backward(*c) {
		err = errors.Join(err, closer())
	}
	return err
}

// start starts an instance that caches for ttl, by default longer than any story.
func (f *fleet) start(ttl time.Duration) (m member, err error) {
	ttl = cmp.Or(ttl, 10*time.Minute)
	m.rdb = f.world.client(&f.wire)
	f.onClose(m.rdb.Close)
	handler := plainShop{
		origin: f.origin,
		shops:  plain[int64, shop.Shop]{m.rdb, f.namespace + ":shop:", ttl, f.jitter},
		slugs:  plain[string, shop.Shop]{m.rdb, f.namespace + ":slug:", ttl, f.jitter},
		pages:  plain[shop.PageKey, shop.Page]{m.rdb, f.namespace + ":page:", ttl, f.jitter},
		types:  plain[string, []shop.Type]{m.rdb, f.namespace + ":types:", ttl, f.jitter},
		sweeps: f.sweeps,
	}.routes()
	if !f.isPlain() {
		config := shop.Config{
			Strategy: f.strategy, TTL: ttl, Jitter: f.jitter, ExpectedShops: seededShops,
			Store: resicache.StoreOptions{Namespace: f.namespace, MarkTTL: markTTL, Timeout: f.world.patience, LeaseTTL: f.world.patience},
		}
		if f.jitter == 0 {
			config.Disable = resicache.Jitter
		}
		if m.instance, err = shop.NewInstance(m.rdb, f.origin, config); err != nil {
			return m, err
		}
		f.onClose(m.instance.Close)
		handler = m.instance
	}
	m.url, err = f.listen(0, handler)
	return m, err
}

// listen serves on loopback only. Port 0 is any free one.
func (c *closers) listen(port int, handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return "", err
	}
	server := shop.NewServer(handler)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	c.onClose(func() error {
		closeErr := server.Close()
		if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return closeErr
	})
	return "http://" + listener.Addr().String(), nil
}

// awaitRedis returns once every instance is using Redis.
func (f *fleet) awaitRedis(ctx context.Context) error {
	return await(ctx, "every instance to reach Redis", func() bool {
		return !slices.ContainsFunc(f.members, func(m member) bool {
			var h resicache.Health
			if m.instance != nil {
				h = m.instance.Store.Health()
			}
			return m.rdb.Ping(ctx).Err() != nil || h.Redis != nil || h.OpenBreakers > 0
		})
	})
}

func await(ctx context.Context, what string, done func() bool) error {
	for !done() {
		if sleep(ctx, 10*time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}
