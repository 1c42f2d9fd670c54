package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/resicache/resicache-go/chaos/internal/proc"
	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// prepareOrigin gives a Service's scenario its directory, and its database if the subject makes one for each.
func (t *trial) prepareOrigin() {
	if !t.subject.isService() {
		return
	}
	scratch, err := proc.NewGroup()
	t.must(err)
	t.dir, t.cleanups = scratch.Dir, append(t.cleanups, scratch.Close)
	if t.subject.Prepare == nil {
		return
	}
	cleanup, err := t.subject.Prepare(t.ctx, t.dir)
	t.must(err)
	if cleanup != nil {
		t.cleanups = append(t.cleanups, cleanup)
	}
}

// startService has no deadline but the scenario's: an application may take long to start.
func (in *instance) startService(env Env) (err error) {
	env.Keys, env.Dir = nil, in.t.dir
	if in.t.servers.Topology() == server.Standalone {
		if env.RedisAddr, err = in.proxy.Listen(env.Options.Addrs[0]); err != nil {
			return err
		}
	}
	var service Service
	if err := contain(func() (err error) {
		service, err = in.t.subject.Start(in.ctx, env)
		return err
	}); err != nil {
		return fmt.Errorf("instance %d did not start: %w", in.id, err)
	}
	if service.Close == nil {
		service.Close = func() error { return nil }
	}
	service.Close = sync.OnceValue(service.Close)
	in.service = &service
	return service.validate()
}

// keysNamed returns the Redis keys that the instance names while do runs, each with its server's address.
func (in *instance) keysNamed(do func()) map[string]string {
	var mu sync.Mutex
	named := map[string]string{}
	stopWatching := in.proxy.Watch(func(c *proxy.Command) {
		mu.Lock()
		defer mu.Unlock()
		if !changesData(c) {
			return
		}
		for key := range c.Keys() {
			named[string(key)] = c.Upstream
		}
	})
	do()
	stopWatching()
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(named)
}

// readsRedis is spared for a Service, whose loads cannot be counted: the read used a key that Redis holds.
func (in *instance) readsRedis(key string) bool {
	var ok bool
	named := in.keysNamed(func() { _, ok = in.read(key) })
	if !ok {
		return false
	}
	for name, addr := range named {
		if in.t.holds(in.ctx, addr, name) {
			return true
		}
	}
	return len(named) == 0 && in.t.subject.LocalTier
}

func (t *trial) holds(ctx context.Context, addr, name string) bool {
	return slices.ContainsFunc(t.servers.Nodes(), func(node *server.Node) bool {
		return node.Addr() == addr && node.Admin().Exists(ctx, name).Val() > 0
	})
}
