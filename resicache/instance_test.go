package resicache_test

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache"
)

// instance is a cache of strings over the world's origin.
type instance struct {
	*resicache.Cache[string, string]
	*node
}

func (w *world) cache(o options) *instance { return w.store(storeOptions{}).cache(o) }
func (n *node) cache(o options) *instance  { return &instance{newCache(n, o), n} }

type result struct {
	outcome
	value string
	err   error
}

func (c *instance) fetch(ctx context.Context, key string, load loader) (r result) {
	r.value, r.outcome, r.err = c.Fetch(ctx, key, load)
	return r
}

func (c *instance) peek(key string) (r result) {
	r.value, r.outcome, r.err = c.Peek(c.w.ctx, key)
	return r
}

// gives checks a read's answer, where no value stands for ErrNotFound.
func (r result) gives(t checker, want string) outcome {
	t.Helper()
	if want == "" {
		is(t, r.err, resicache.ErrNotFound)
	} else {
		ok(t, r.err)
	}
	equal(t, r.value, want)
	return r.outcome
}

func (c *instance) reads(key, want string) outcome {
	c.w.Helper()
	return c.fetch(c.w.ctx, key, c.w.load).gives(c.w, want)
}

func (c *instance) readsAs(status resicache.Status, key, want string) outcome {
	c.w.Helper()
	got := c.reads(key, want)
	check(c.w, got.Status == status, "got %+v, want the status %v", got, status)
	return got
}

func (c *instance) hits(key, want string) outcome {
	c.w.Helper()
	return c.readsAs(resicache.Hit, key, want)
}

func (c *instance) loads(key, want string) outcome {
	c.w.Helper()
	return c.readsAs(resicache.Loaded, key, want)
}

// warm commits a row and caches it.
func (c *instance) warm(key, value string) {
	c.w.Helper()
	c.w.put(key, value)
	check(c.w, c.loads(key, value).Stored, "the value was not stored")
}

// changes commits a row and invalidates it.
func (c *instance) changes(key, value string) {
	c.w.Helper()
	c.w.put(key, value)
	ok(c.w, c.Invalidate(c.w.ctx, key))
}

func (c *instance) begin(ctx context.Context, key string, load loader) <-chan result {
	return async(func() result { return c.fetch(ctx, key, load) })
}

// lead begins a read, and returns once its loader has read the origin and is held.
func (c *instance) lead(key string) (*gate, <-chan result) {
	c.w.Helper()
	g := c.w.gate()
	done := c.begin(c.w.ctx, key, g.load)
	receive(c.w, g.entered)
	return g, done
}

// writing begins an Update, and returns once it has committed and is held.
func (c *instance) writing(key, value string) (*gate, <-chan error) {
	c.w.Helper()
	g := c.w.gate()
	done := async(func() error {
		return c.Update(c.w.ctx, key, func(ctx context.Context) error {
			c.w.put(key, value)
			g.pass(ctx)
			return nil
		})
	})
	receive(c.w, g.entered)
	return g, done
}

// joinable lets a cache's tests use join.
func joinable(o options) options {
	o.Handlers = append(o.Handlers, handler(resicache.OrderSingleFlight-1, func(ctx context.Context, _ *request) resicache.Verdict {
		if j, found := ctx.Value(joiningKey{}).(*joining); found {
			j.armed.Store(true)
		}
		return resicache.Continue
	}))
	return o
}

// join begins a read, and returns once it waits for a flight, its own or not.
func (c *instance) join(ctx context.Context, key string, load loader) <-chan result {
	c.w.Helper()
	j := newJoining(ctx)
	done := c.begin(j, key, load)
	receive(c.w, j.joined)
	return done
}

// joining is a context that tells when its call has joined: past the last
// handler before single-flight, a call first asks for Done when it starts to wait.
type joining struct {
	context.Context
	armed  atomic.Bool
	once   sync.Once
	joined chan struct{}
}

type joiningKey struct{}

func newJoining(ctx context.Context) *joining {
	j := &joining{joined: make(chan struct{})}
	j.Context = context.WithValue(ctx, joiningKey{}, j)
	return j
}

func (j *joining) Done() <-chan struct{} {
	if j.armed.Load() {
		j.once.Do(func() { close(j.joined) })
	}
	return j.Context.Done()
}

type request = resicache.Request[string, string]

func handler(order int, handle func(context.Context, *request) resicache.Verdict) resicache.Handler[string, string] {
	return resicache.Handler[string, string]{Order: order, Handle: handle}
}

func handlers(all ...resicache.Handler[string, string]) options { return options{Handlers: all} }
