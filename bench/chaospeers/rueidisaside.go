package main

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"

	"github.com/resicache/resicache-go/chaos"
)

func rueidisAside() chaos.Subject {
	return chaos.Subject{
		Name: "rueidisaside",
		Claims: "Only the first caller to miss loads, and a stale load cannot overwrite a fresh entry. Redis invalidates its client-side copies; " +
			"it does not claim that this has happened when Del returns, nor that reads survive a Redis failure.",
		LocalTier: true,
		// It needs RESP3, scripts, and under Sentinel the ROLE command.
		Unsupported: []string{"routing-proxy", "routing-proxy-with-info", "no-scripting", "sentinel-restricted-lost-invalidation"},
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) {
			client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientTTL: lease, ClientOption: rueidis.ClientOption{
				InitAddress: env.Options.Addrs,
				Username:    env.Options.Username,
				Password:    env.Options.Password,
				Sentinel:    rueidis.SentinelOption{MasterSet: env.Options.MasterName},
				DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
					return env.Options.Dialer(ctx, "tcp", addr)
				},
			}})
			return aside{client, env.TTL}, err
		},
	}
}

// aside ignores Env.Plain: the client-side cache is how this library's waiters are woken.
type aside struct {
	client rueidisaside.CacheAsideClient
	ttl    time.Duration
}

func (a aside) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	return a.client.Get(ctx, a.ttl, key, load)
}

func (a aside) Invalidate(ctx context.Context, key string) error { return a.client.Del(ctx, key) }

func (a aside) Close() error {
	a.client.Close()
	return nil
}
