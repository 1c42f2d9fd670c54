package resicache_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

func namesField(t checker, err error, field string) {
	t.Helper()
	is(t, err, resicache.ErrInvalid)
	check(t, strings.Contains(err.Error(), field), "%q does not name %s", err, field)
}

func TestBadStoreOptionsAreNamed(t *testing.T) {
	inBubble(t, func(w *world) {
		for field, o := range map[string]storeOptions{
			"Namespace": {Namespace: "a:b"}, "Timeout": {Timeout: 500}, "LeaseTTL": {LeaseTTL: -1}, "MarkTTL": {MarkTTL: time.Hour},
			"MaxLoads": {MaxLoads: -1}, "MaxQueuedLoads": {MaxQueuedLoads: -1}, "Workers": {Workers: -1},
			"MaxQueuedTasks": {MaxQueuedTasks: -1}, "MaxBacklog": {MaxBacklog: -1}, "Observers": {Observers: []resicache.Observer{nil}},
		} {
			_, err := resicache.NewStore(w.redis, o)
			namesField(w, err, "StoreOptions."+field)
		}
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	inBubble(t, func(w *world) {
		type bloom = resicache.Bloom[string]
		type early = resicache.Early
		store := w.store(storeOptions{}).Store
		for _, name := range []string{"", "a:b", "a*", "{a}", "a\n", "é", strings.Repeat("a", 65)} {
			_, err := resicache.New(store, options{Name: name})
			namesField(w, err, "Options.Name")
		}
		for field, bad := range map[string][]options{
			"TTL":                     {{TTL: -1}, {TTL: 600}, {TTL: resicache.MaxTTL + 1}},
			"Jitter":                  {{Jitter: -0.1}, {Jitter: 1}, {Jitter: math.NaN()}},
			"NotFoundTTL":             {{NotFoundTTL: -1}},
			"LoadTimeout":             {{LoadTimeout: -1}},
			"MaxWait":                 {{MaxWait: -1}},
			"MaxValueBytes":           {{MaxValueBytes: -1}, {MaxValueBytes: 1 << 30}},
			"LocalEntries":            {{LocalEntries: -1}},
			"LocalBytes":              {{LocalBytes: 1000}, {LocalEntries: 1, LocalBytes: -1}},
			"Disable":                 {{Disable: 0x80}},
			"Early.Mode":              {{Early: early{Mode: 9}}},
			"Early.Threshold":         {{Early: early{Threshold: 1}}},
			"Early.Grace":             {{Early: early{Grace: -1}}},
			"Early.StaleFor":          {{Early: early{StaleFor: -1}}},
			"Early.Backoff":           {{Early: early{Backoff: -1}}},
			"Bloom":                   {{Bloom: &bloom{ExpectedKeys: 1}}, {Bloom: &bloom{Keys: w.keys}}},
			"Bloom.ExpectedKeys":      {{Bloom: &bloom{Keys: w.keys, ExpectedKeys: math.MaxInt}}},
			"Bloom.FalsePositiveRate": {{Bloom: &bloom{Keys: w.keys, ExpectedKeys: 1, FalsePositiveRate: 1}}},
			"Bloom.TTL":               {{Bloom: &bloom{Keys: w.keys, ExpectedKeys: 1, TTL: -1}}},
			"Handlers[0]": {
				handlers(handler(1, nil)), handlers(answering(0, 0)), handlers(answering(275, 0)),
				handlers(answering(resicache.OrderBloom, 0)), handlers(answering(resicache.OrderStore+1, 0)),
			},
			"Handlers[1]": {handlers(answering(7, 0), answering(7, 0))},
		} {
			for _, o := range bad {
				o.Name = "c"
				_, err := resicache.New(store, o)
				namesField(w, err, "Options."+field)
			}
		}

		_, err := resicache.New(nil, options{Name: "c"})
		namesField(w, err, "store")
		_, err = resicache.New(store, resicache.Options[string, *struct{ hidden int }]{Name: "c"})
		namesField(w, err, "hidden")
		_, err = resicache.New(store, resicache.Options[any, string]{Name: "c"})
		namesField(w, err, "Options.Key")
	})
}

func TestNewLeavesTheCallersOptionsAlone(t *testing.T) {
	inBubble(t, func(w *world) {
		bloom := &resicache.Bloom[string]{Keys: w.keys, ExpectedKeys: 10}
		w.cache(options{Bloom: bloom})
		equal(w, bloom.TTL, 0)
	})
}

func TestUnusableClientsAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, server.Options{Launcher: server.Miniredis{}})
	addrs := []string{w.servers.Addr()}
	for reason, clients := range map[string][]redis.UniversalClient{
		"moves keys": {redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addrs[0]}})},
		"replicas": {
			redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ReadOnly: true}),
			redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, RouteRandomly: true}),
			redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, RouteByLatency: true}),
		},
		"hides": {struct{ redis.UniversalClient }{w.servers.Client()}},
	} {
		for _, client := range clients {
			_, err := resicache.NewStore(client, storeOptions{})
			ok(t, client.Close())
			namesField(t, err, reason)
		}
	}
	for _, client := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		_, err := resicache.NewStore(client, storeOptions{})
		namesField(t, err, "nil")
	}
}
