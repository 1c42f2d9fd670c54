package resicache_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// inBubble runs a test on miniredis in virtual time, which passes only while
// everything waits. Durations are exact there, and a minute costs little.
// In the end, no store may hold anything for a call.
func inBubble(t *testing.T, test func(*world)) {
	t.Parallel()
	bubble(t, func(w *world, _ *miniredis.Miniredis) { test(w) })
}

// bubbles limits how many run at once. They never wait, and would starve the tests on the real clock.
var bubbles = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))

func bubble(t *testing.T, test func(*world, *miniredis.Miniredis)) {
	bubbles <- struct{}{}
	defer func() { <-bubbles }()
	synctest.Test(t, func(t *testing.T) {
		mini := miniredis.NewMiniRedis()
		mini.ClockTTL(true)
		var nodes sync.Map
		t.Cleanup(func() {
			mini.Close()
			time.Sleep(2 * time.Second) // for go-redis's dialer to notice
			synctest.Wait()
			for n := range nodes.Range {
				if store := n.(*node).Store; store != nil {
					holdsNothing(t, store, heldByStore)
				}
			}
		})
		w := &world{T: t, origin: newOrigin(t.Context()), ctx: t.Context()}
		w.connect = func(n *node, alter func(*redis.UniversalOptions)) {
			nodes.Store(n, nil)
			n.wire = &wire{mini: mini, changed: make(chan struct{})}
			// A pool that runs short shares timers with other bubbles.
			o := &redis.UniversalOptions{Addrs: []string{"127.0.0.1:0"}, Dialer: n.wire.dial, PoolSize: 256}
			alter(o)
			n.client = redis.NewUniversalClient(o)
			t.Cleanup(func() { _ = n.client.Close() })
		}
		admin := &node{}
		w.connect(admin, func(*redis.UniversalOptions) {})
		w.redis = admin.client
		test(w, mini)
	})
}

type wireState int

const (
	flowing wireState = iota
	frozen            // requests wait, as for a stopped server
	severed           // connections fail
)

var errSevered = errors.New("connection refused")

// wire is an instance's network in a bubble.
type wire struct {
	mini *miniredis.Miniredis

	mu      sync.Mutex
	state   wireState
	changed chan struct{}
	conns   []net.Conn

	held atomic.Pointer[hold]
}

// hold keeps the next reply to a request with this text from the client, once it has been read.
type hold struct {
	text string
	gate *gate
}

func (w *wire) holdReply(text string, g *gate) { w.held.Store(&hold{text, g}) }

func (w *wire) set(state wireState) {
	if state == frozen {
		synctest.Wait() // for the subscription to connect: see dial
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.state, w.changed = state, make(chan struct{})
	if state == severed {
		for _, conn := range w.conns {
			_ = conn.Close()
		}
		w.conns = nil
	}
}

func (w *wire) get() (wireState, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state, w.changed
}

func (w *wire) dial(context.Context, string, string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// go-redis holds a mutex while a subscription connects, and virtual time stops for one who waits on that.
	if w.state == severed || w.state == frozen && bytes.Contains(debug.Stack(), []byte("(*PubSub)")) {
		return nil, errSevered
	}
	pipe, err := w.mini.Dial()
	if err != nil {
		return nil, err
	}
	c := &bufferedConn{Conn: pipe, wire: w, requests: make(chan []byte, 1024), closed: make(chan struct{})}
	w.conns = append(w.conns, c)
	go c.pump(w)
	return c, nil
}

// bufferedConn takes writes at once, as a socket does. On a bare pipe, a long pipeline deadlocks.
type bufferedConn struct {
	net.Conn
	wire     *wire
	holding  atomic.Pointer[gate]
	requests chan []byte
	closed   chan struct{}
	once     sync.Once
}

func (c *bufferedConn) SetWriteDeadline(time.Time) error { return nil }
func (c *bufferedConn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }

// SyscallConn lets go-redis's pool discard a severed connection before it is used, as it does a socket.
func (c *bufferedConn) SyscallConn() (syscall.RawConn, error) {
	select {
	case <-c.closed:
		return nil, net.ErrClosed
	default:
		return idleSocket{}, nil
	}
}

// idleSocket has nothing to peek at.
type idleSocket struct{ syscall.RawConn }

func (idleSocket) Read(func(uintptr) bool) error { return nil }

func (c *bufferedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if g := c.holding.Swap(nil); g != nil {
		g.pass(context.Background())
	}
	return n, err
}

func (c *bufferedConn) Write(data []byte) (int, error) {
	if h := c.wire.held.Load(); h != nil && bytes.Contains(data, []byte(h.text)) && c.wire.held.CompareAndSwap(h, nil) {
		c.holding.Store(h.gate)
	}
	select {
	case c.requests <- bytes.Clone(data):
		return len(data), nil
	case <-c.closed:
		return 0, net.ErrClosed
	}
}

func (c *bufferedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func (c *bufferedConn) pump(w *wire) {
	for {
		state, changed := w.get()
		requests := c.requests
		if state == frozen {
			requests = nil
		}
		select {
		case request := <-requests:
			_, _ = c.Conn.Write(request) // a failure shows on the read
		case <-changed:
		case <-c.closed:
			return
		}
	}
}
