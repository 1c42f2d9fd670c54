package sim

import (
	"context"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/resicache"
)

func init() { logging.Disable() } // go-redis reports every connection that a test breaks

// Instance is one process of an application: a client and a store.
type Instance struct {
	Name  string
	Store *resicache.Store

	network       *Network
	client        redis.UniversalClient
	deaf, crashed bool
}

// ClientOptions suit a client whose connections are [Socket]s.
func ClientOptions(dial func(ctx context.Context, network, addr string) (net.Conn, error)) *redis.Options {
	return &redis.Options{
		Dialer: dial, Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MinRetryBackoff:          -1, MaxRetryBackoff: -1, // it is random
		ReadBufferSize: 512, WriteBufferSize: 512,
		PipelinePoolSize: -1,  // no second pool, whose large buffers would cost more than the run
		PoolSize:         256, // never full: the timers of a full pool are shared between bubbles
	}
}

// Start adds an instance.
func (n *Network) Start(name string, store resicache.StoreOptions) *Instance {
	in := &Instance{Name: name, network: n}
	in.client = redis.NewClient(ClientOptions(in.dial))
	in.Store = must(resicache.NewStore(in.client, store))
	n.instances = append(n.instances, in)
	return in
}

// NewCache makes a cache with no jitter, which would make runs differ.
func (in *Instance) NewCache[V any](name string, options resicache.Options[string, V]) *resicache.Cache[string, V] {
	options.Name = name
	options.Disable |= resicache.Jitter
	return must(resicache.New(in.Store, options))
}

func (in *Instance) dial(context.Context, string, string) (net.Conn, error) {
	n := in.network
	c := &conn{Socket: NewSocket(func([]byte) { n.Wake() }), from: in}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, c)
	return c, nil
}

// Deafen stalls the instance's subscription, pongs included, or lets all that
// was stalled through.
func (in *Instance) Deafen(deaf bool) {
	in.deaf = deaf
	for _, c := range in.network.connsOf(in) {
		if !deaf && c.stalled != nil {
			c.Receive(c.stalled)
			c.stalled = nil
		}
	}
}

// Hear delivers a message that OnMessage kept back.
func (in *Instance) Hear(channel, message string) {
	for _, c := range in.network.connsOf(in) {
		if slices.Contains(c.channels, channel) {
			c.push(resp.AppendCommand(nil, "message", channel, message))
		}
	}
}

// Disconnect breaks the instance's connections. It may make new ones.
func (in *Instance) Disconnect() {
	for _, c := range in.network.connsOf(in) {
		c.Cut()
	}
}

// Crash is the end of the process, as far as Redis can tell: nothing more is sent.
func (in *Instance) Crash() {
	if in.crashed {
		return
	}
	in.crashed = true
	_ = in.client.Close()
	in.Disconnect()
	in.network.closing.Go(func() { _ = in.Store.Close() }) // it reports what the crash abandoned
}

// Crashed reports whether Crash was called.
func (in *Instance) Crashed() bool { return in.crashed }
