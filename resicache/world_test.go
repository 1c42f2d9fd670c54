package resicache_test

import (
	"cmp"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

type (
	options      = resicache.Options[string, string]
	storeOptions = resicache.StoreOptions
	outcome      = resicache.Outcome
)

// The Redis keys of the cache "c", which a test gets unless it names another.
const filterKey, rosterKey = "rc:{c}:bloom", "rc:{#}:roster"

func id(key string) string { return "rc:c:" + key }

// world is one test's Redis and origin.
type world struct {
	*testing.T
	*origin
	ctx     context.Context
	redis   redis.UniversalClient // direct, past every fault
	servers *server.Deployment    // nil in a bubble
	connect func(*node, func(*redis.UniversalOptions))
}

// onEach runs a test on miniredis and on a real server.
func onEach(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) { on(t, server.Options{Launcher: server.Miniredis{}}, test) })
	t.Run("redis", func(t *testing.T) { on(t, server.Options{}, test) })
}

// onTopologies adds Sentinel and Cluster.
func onTopologies(t *testing.T, test func(*world)) {
	onEach(t, test)
	for _, topology := range []server.Topology{server.Sentinel, server.Cluster} {
		t.Run(string(topology), func(t *testing.T) { on(t, server.Options{Topology: topology}, test) })
	}
}

func onReal(t *testing.T, test func(*world)) { on(t, server.Options{}, test) }

func on(t *testing.T, deployment server.Options, test func(*world)) {
	t.Parallel()
	test(newWorld(t, deployment))
}

func newWorld(t *testing.T, deployment server.Options) *world {
	d := server.ForTest(t, deployment)
	w := &world{T: t, origin: newOrigin(t.Context()), ctx: t.Context(), servers: d}
	w.redis = d.TestClient(t, func(o *redis.UniversalOptions) { o.ReadTimeout = patience })
	w.connect = func(n *node, alter func(*redis.UniversalOptions)) {
		n.proxy = proxy.New(proxy.Options{})
		t.Cleanup(func() { ok(t, n.proxy.Close()) })
		n.client = d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer = n.proxy.Dial }, alter)
	}
	return w
}

// part is the world of a subtest that shares its parent's servers.
func (w *world) part(name string, test func(*world)) {
	w.Run(name, func(t *testing.T) {
		part := *w
		part.T, part.ctx, part.origin = t, t.Context(), newOrigin(t.Context())
		test(&part)
	})
}

// entry returns the bytes in Redis, or "" for none.
func (w *world) entry(key string) string { return w.raw(id(key)) }

func (w *world) raw(redisKey string) string {
	w.Helper()
	text, err := w.redis.Get(w.ctx, redisKey).Result()
	if err != nil {
		is(w, err, redis.Nil)
	}
	return text
}

func (w *world) plant(key, text string) { ok(w, w.redis.Set(w.ctx, id(key), text, time.Hour).Err()) }
func (w *world) evict(redisKey string)  { ok(w, w.redis.Del(w.ctx, redisKey).Err()) }

func (w *world) ttl(key string) time.Duration {
	ttl, err := w.redis.PTTL(w.ctx, id(key)).Result()
	ok(w, err)
	return ttl
}

// awaitWaiter returns once another flight has flagged the key's lease.
func (w *world) awaitWaiter(key string) {
	w.Helper()
	eventually(w, "someone waits for the lease", func() bool {
		entry := w.entry(key)
		return strings.HasPrefix(entry, "1L") && strings.HasSuffix(entry, "W")
	})
}

// node is one application instance: a store, with a client and a network of its own.
type node struct {
	*resicache.Store
	w      *world
	client redis.UniversalClient
	proxy  *proxy.Proxy // nil in a bubble
	wire   *wire        // only in a bubble
	tap    tap
	unwell bool // Close may report what it abandoned
}

// store leaves the defaults alone in a bubble, where no machine is ever slow.
func (w *world) store(o storeOptions, alter ...func(*redis.UniversalOptions)) *node {
	w.Helper()
	if w.servers != nil {
		o.Timeout, o.LeaseTTL, o.MarkTTL = cmp.Or(o.Timeout, patience), cmp.Or(o.LeaseTTL, 3*patience), cmp.Or(o.MarkTTL, 3*patience)
	}
	n := &node{w: w}
	w.connect(n, func(o *redis.UniversalOptions) {
		for _, alter := range alter {
			alter(o)
		}
	})
	n.client.AddHook(&n.tap)
	var err error
	n.Store, err = resicache.NewStore(n.client, o)
	ok(w, err)
	w.Cleanup(func() {
		n.heal()
		if err := n.Close(); err != nil && !n.unwell {
			w.Errorf("Close: %v", err)
		}
	})
	return n
}

func (n *node) heal() {
	if n.proxy != nil {
		n.proxy.Heal()
	} else {
		n.wire.set(flowing)
	}
}

func (n *node) fault(rule proxy.Rule) *proxy.Active {
	n.w.Helper()
	active, err := n.proxy.Add(rule)
	ok(n.w, err)
	return active
}

// onScript aims a fault at a script's next run. A fault that has a delay lasts until it is removed.
func (n *node) onScript(script *lua.Script, fault proxy.Fault) *proxy.Active {
	n.w.Helper()
	ok(n.w, n.w.redis.ScriptLoad(n.w.ctx, script.Source).Err()) // or the fault would hit a NOSCRIPT
	return n.fault(proxy.Rule{Fault: fault, Delay: time.Hour, ScriptSHA: script.SHA, Times: 1})
}

// refuse fails every run of a script, and nothing else.
func (n *node) refuse(script *lua.Script) *proxy.Active {
	return n.fault(proxy.Rule{Fault: proxy.OOM, ScriptSHA: script.SHA})
}

func newCache[K comparable, V any](n *node, o resicache.Options[K, V]) *resicache.Cache[K, V] {
	n.w.Helper()
	o.Name = cmp.Or(o.Name, "c")
	if n.proxy != nil {
		o.MaxWait, o.LoadTimeout = cmp.Or(o.MaxWait, 3*patience), cmp.Or(o.LoadTimeout, 3*patience)
	}
	c, err := resicache.New(n.Store, o)
	ok(n.w, err)
	return c
}
