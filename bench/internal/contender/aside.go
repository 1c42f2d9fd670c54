package contender

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"time"
	"unsafe"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"

	"github.com/resicache/resicache-go/resicache/codec"
)

// aside uses the untyped client, which allocates less than the typed one.
type aside[V any] struct {
	client rueidisaside.CacheAsideClient
	codec  codec.Codec[V]
	key    func(int) string
	load   func(context.Context, int) (V, error)
}

func openAside[V any](name string, c Config[V]) (Cache[V], error) {
	a := &aside[V]{codec: codec.CBOR[V](), key: c.redisKeys(), load: c.Load}
	options := rueidis.ClientOption{InitAddress: c.Addrs, ForceSingleClient: len(c.Addrs) == 1, DisableCache: c.Local == 0 && !c.Contended}
	if c.Dial != nil {
		options.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return c.Dial(ctx, "tcp", addr)
		}
	}
	switch name {
	case AsideTuned:
		options.PipelineMultiplex, options.MaxFlushDelay = -1, 20*time.Microsecond
	case AsideShipped:
		a.codec = plainJSON[V]{}
	}
	var err error
	a.client, err = rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: options})
	return a, err
}

func (a *aside[V]) Get(ctx context.Context, key int) (value V, err error) {
	text, err := a.client.Get(ctx, ttl, a.key(key), func(ctx context.Context, _ string) (string, error) {
		data, err := loadEncoded(ctx, key, a.load, a.codec)
		return rueidis.BinaryString(data), err
	})
	if err != nil {
		return value, err
	}
	return a.codec.Unmarshal(bytesOf(text))
}

func (a *aside[V]) Invalidate(ctx context.Context, key int) error {
	return a.client.Del(ctx, a.key(key))
}

func (a *aside[V]) Close() error {
	a.client.Close()
	return nil
}

// bytesOf spares the peers a copy. Neither codec changes its input.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func loadEncoded[V any](ctx context.Context, key int, load func(context.Context, int) (V, error), c codec.Codec[V]) ([]byte, error) {
	value, err := load(ctx, key)
	if err != nil {
		return nil, err
	}
	return c.Marshal(value)
}

// plainJSON is encoding/json, without the checks of codec.JSON.
type plainJSON[V any] struct{}

func (plainJSON[V]) Name() string                    { return "json" }
func (plainJSON[V]) Marshal(value V) ([]byte, error) { return json.Marshal(value) }

func (plainJSON[V]) Unmarshal(data []byte) (value V, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}
