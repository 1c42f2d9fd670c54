package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// An instance is one copy of the application: a Cache or a Service, with a client and a proxy of its own.
type instance struct {
	t       *trial
	id      int
	plain   bool
	proxy   *proxy.Proxy
	cache   Cache // nil for a Service
	service *Service
	client  redis.UniversalClient // nil for a child
	child   *child                // nil in our own process
	label   string                // marks every goroutine that its calls start
	ctx     context.Context       // carries the label
	closed  bool
	// resolved, if set, is where the address in its options leads, as if that were a DNS name.
	resolved atomic.Pointer[string]
	loading  gauge
}

var labels atomic.Int64

func (t *trial) newInstance(plain bool) (*instance, Env) {
	in := &instance{t: t, id: len(t.instances), plain: plain, label: strconv.FormatInt(labels.Add(1), 10)}
	in.ctx = pprof.WithLabels(t.ctx, pprof.Labels(labelKey, in.label))
	in.proxy = proxy.New(proxy.Options{Seed: t.random().Uint64(), TLS: t.servers.TLSConfig(), Resolve: in.resolve, OnFault: func(e proxy.Event) {
		t.fault(fmt.Sprintf("%s of %s at instance %d", e.Fault, cmp.Or(e.Script, e.Command), in.id))()
	}, Log: t.commands, Client: in.id})
	t.instances = append(t.instances, in)
	return in, Env{
		Options: in.clientOptions(), TTL: cmp.Or(t.scenario.ttl, 10*time.Minute), Keys: t.origin.keys,
		Plain: plain, TwoPrimaries: t.scenario.twoPrimaries,
		ReplicaLag: t.replicaLag(), NextRelease: t.subject.TwoReleases && in.id%2 == 1,
	}
}

func (in *instance) clientOptions() *redis.UniversalOptions {
	options := in.t.servers.ClientOptions()
	options.Dialer = in.proxy.Dial
	if sentinels := in.t.servers.Sentinels(); len(sentinels) > 0 {
		options.Addrs = []string{sentinels[in.id%len(sentinels)].Addr()} // so that instances listen to different ones
	}
	if in.t.router != nil {
		options.Addrs = []string{in.t.router.Addr()}
	}
	return options
}

func (in *instance) resolve(addr string) string {
	if resolved := in.resolved.Load(); resolved != nil {
		return *resolved
	}
	return addr
}

// resolveTo sends the instance's new connections to node. Those that are open stay where they are.
func (in *instance) resolveTo(node *server.Node) { in.resolved.Store(new(node.Addr())) }

// open opens an instance in this process.
func (t *trial) open() *instance { return t.openAs(false) }

// openAs opens an instance that is plain or not; see Env.Plain.
func (t *trial) openAs(plain bool) *instance {
	in, env := t.newInstance(plain)
	in.client = redis.NewUniversalClient(env.Options)
	env.Redis = in.client
	if t.subject.isService() {
		t.must(in.startService(env))
		return in
	}
	t.must(in.call(in.ctx, func(context.Context) error {
		cache, err := t.subject.Open(in.ctx, env)
		if err != nil {
			return fmt.Errorf("open the subject: %w", err)
		}
		in.cache = cache
		return nil
	}))
	_, updates := in.cache.(Updater)
	t.update(func(*Result) { t.hasUpdater = updates })
	return in
}

// openPair opens two instances, and waits until they show the features that the subject says it has.
func (t *trial) openPair() (a, b *instance) {
	a, b = t.open(), t.open()
	t.ready(a, b)
	return a, b
}

var (
	errPanicked = errors.New("the call panicked")
	errHung     = errors.New("a call hung")
)

// call runs one call of the subject, with a deadline and under the instance's label.
func (in *instance) call(ctx context.Context, f func(context.Context) error) error {
	pprof.SetGoroutineLabels(in.ctx)
	defer pprof.SetGoroutineLabels(in.t.ctx)
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	defer time.AfterFunc(hangTime, func() {
		in.t.advise(Available, adviceReadTime)
		in.t.violate(Available, "a call ignored its deadline of %v, and still hung after %v", deadline, hangTime)
		in.t.breakOff(errHung)
	}).Stop()
	return contain(func() error { return f(ctx) })
}

// contain turns a panic into errPanicked.
func contain(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %.200v", errPanicked, r)
		}
	}()
	return f()
}

func (in *instance) loadMany(ctx context.Context, keys []string) (map[string]string, error) {
	defer in.loading.enter()()
	return in.t.origin.load(ctx, keys...)
}

func (in *instance) load(ctx context.Context, key string) (string, error) {
	found, err := in.loadMany(ctx, []string{key})
	if err != nil {
		return "", err
	}
	if found[key] == absent {
		return "", ErrNotFound
	}
	return found[key], nil
}

// takePeak returns the greatest number of concurrent loads since it was last called.
func (in *instance) takePeak() int { return in.loading.takePeak() }

func (in *instance) inject(rule proxy.Rule) *proxy.Active {
	active, err := in.proxy.Add(rule)
	in.t.must(err)
	return active
}

// discard frees what the instance holds, and checks nothing.
func (in *instance) discard() {
	_ = in.proxy.Close() // first, so that nothing below waits for Redis
	if in.child != nil {
		in.child.discard()
		return
	}
	if in.cache != nil && !in.closed {
		_ = contain(in.cache.Close)
	}
	if in.service != nil { // even one that was killed, which may have left files
		_ = contain(in.service.Close)
	}
	if in.client != nil {
		_ = in.client.Close()
	}
}
