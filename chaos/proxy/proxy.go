// Package proxy is a fault-injecting proxy for Redis and Valkey. It speaks RESP2 and RESP3, so a
// fault can be aimed at one command, key or script.
//
// One [Proxy] holds one set of rules, and a listener for each server behind it. Give [Proxy.Dial]
// to a client as its dialer, and every server that the client discovers through Cluster or Sentinel
// is reached through the same rules. Then [Proxy.Add] a [Rule], check that it [Active.Fired], and
// [Proxy.Heal].
//
// A reply never reaches the wrong command: as with TCP, a connection that lost a request or a reply
// delivers no later reply.
//
// The proxy listens on loopback and connects only to loopback. It does not carry inline commands,
// replication, MONITOR or CLIENT REPLY. A frame may be 64 MiB long and 32 levels deep.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxUpstreams = 256
	maxConns     = 4096            // more are reset
	ioTimeout    = 5 * time.Second // for a dial, a late command, or the replies to a client that has left
)

// ErrClosed is returned by a Proxy that was closed.
var ErrClosed = errors.New("proxy: closed")

// Options configures a Proxy. The zero value is valid.
type Options struct {
	// Seed fixes which of its matches each rule with a Probability fires on.
	Seed uint64
	// OnFault is called as each fault fires, from many goroutines. It holds up the command, and
	// must not call Heal, Remove or Close.
	OnFault func(Event)
	// Log, if set, keeps the commands and their replies, marked with Client.
	Log    *Log
	Client int
	// TLS, if set, encrypts both sides: the proxy presents its certificate to clients, and dials servers with it.
	// Dial then does the client's handshake with it too.
	TLS *tls.Config
	// Resolve, if set, names the server that a new connection for upstream goes to, as a DNS name would.
	// That one must be on loopback too, and is the one that rules see.
	Resolve func(upstream string) string
}

// An Event is one firing of a fault.
type Event struct {
	Fault    Fault
	Upstream string
	Command  string // in upper case
	Script   string // the script's name, if known
}

// A Proxy forwards connections to servers and applies its rules to them. It is safe for concurrent use.
type Proxy struct {
	opts    Options
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	conns   atomic.Int64
	late    chan struct{} // one token for each command held for late delivery
	scripts scriptNames
	rules   atomic.Pointer[[]*Active] // copied on write, so that commands take no lock

	watchers atomic.Pointer[[]*watcher] // likewise

	mu        sync.Mutex
	listeners map[string]net.Listener // by upstream
	added     uint64
	fired     map[Fault]int
}

// New returns a Proxy with no listeners and no rules.
func New(opts Options) *Proxy {
	p := &Proxy{
		opts:      opts,
		late:      make(chan struct{}, maxLate),
		listeners: map[string]net.Listener{},
		fired:     map[Fault]int{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.rules.Store(new([]*Active))
	p.watchers.Store(new([]*watcher))
	return p
}

// Listen returns the address that leads to upstream, a loopback "host:port", and opens it on first
// use. While upstream is down, connections to that address are accepted and then reset.
func (p *Proxy) Listen(upstream string) (string, error) { return p.open(upstream, p.listenAnywhere) }

// ListenOn is Listen on a loopback address of your choice. If upstream has an address already, it returns that one.
func (p *Proxy) ListenOn(addr, upstream string) (string, error) {
	addr, err := loopback(addr)
	if err != nil {
		return "", fmt.Errorf("proxy: listen: %w", err)
	}
	return p.open(upstream, func(upstream string) (net.Listener, error) {
		if addr == upstream {
			return nil, fmt.Errorf("%s would lead to itself", addr)
		}
		return net.Listen("tcp", addr)
	})
}

func (p *Proxy) open(upstream string, listen func(upstream string) (net.Listener, error)) (string, error) {
	upstream, err := loopback(upstream)
	if err != nil {
		return "", fmt.Errorf("proxy: upstream: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return "", ErrClosed
	}
	if l, ok := p.listeners[upstream]; ok {
		return l.Addr().String(), nil
	}
	if len(p.listeners) == maxUpstreams {
		return "", fmt.Errorf("proxy: more than %d upstreams", maxUpstreams)
	}
	l, err := listen(upstream)
	if err != nil {
		return "", fmt.Errorf("proxy: %w", err)
	}
	p.listeners[upstream] = l
	p.running.Go(func() { p.accept(l, upstream) })
	return l.Addr().String(), nil
}

// listenAnywhere avoids the ports of upstreams: one that is down has freed its port, and the proxy would dial itself.
func (p *Proxy) listenAnywhere(upstream string) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if addr := l.Addr().String(); addr == upstream || p.listeners[addr] != nil {
		defer l.Close()
		return p.listenAnywhere(upstream)
	}
	return l, nil
}

// Dial connects to upstream through the proxy. It fits the Dialer option of every go-redis client.
func (p *Proxy) Dial(ctx context.Context, network, upstream string) (net.Conn, error) {
	if !strings.HasPrefix(network, "tcp") {
		return nil, fmt.Errorf("proxy: network %q is not TCP", network)
	}
	addr, err := p.Listen(upstream)
	if err != nil {
		return nil, err
	}
	return p.dial(ctx, addr)
}

// DialRueidis is Dial in the shape of rueidis's DialCtxFn option.
func (p *Proxy) DialRueidis(ctx context.Context, upstream string, _ *net.Dialer, config *tls.Config) (net.Conn, error) {
	if config != nil && p.opts.TLS == nil {
		return nil, errors.New("proxy: TLS is not supported without Options.TLS")
	}
	return p.Dial(ctx, "tcp", upstream)
}

// Close closes every listener and connection, discards held commands, and waits for the proxy's goroutines.
func (p *Proxy) Close() error {
	var err error
	p.mu.Lock()
	p.cancel()
	for _, l := range p.listeners {
		err = errors.Join(err, l.Close())
	}
	clear(p.listeners)
	p.mu.Unlock()
	p.running.Wait()
	return err
}

func (p *Proxy) accept(l net.Listener, upstream string) {
	for p.ctx.Err() == nil {
		client, err := l.Accept()
		if err != nil { // closed, or out of descriptors for now
			sleep(p.ctx, 10*time.Millisecond)
			continue
		}
		p.running.Go(func() {
			defer p.conns.Add(-1)
			if p.conns.Add(1) > maxConns {
				reset(client)
				return
			}
			resolved, err := p.resolve(upstream)
			if err != nil {
				reset(client)
				return
			}
			p.serve(client, resolved)
		})
	}
}

func (p *Proxy) resolve(upstream string) (string, error) {
	if p.opts.Resolve == nil {
		return upstream, nil
	}
	return loopback(p.opts.Resolve(upstream))
}

func (p *Proxy) dial(ctx context.Context, addr string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: ioTimeout}
	if p.opts.TLS != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: p.opts.TLS}).DialContext(ctx, "tcp", addr)
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

// loopback returns the one spelling of a loopback address. It resolves no names, so none can lead elsewhere.
func loopback(addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", err
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	parsed, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || !parsed.Addr().IsLoopback() || parsed.Port() == 0 {
		return "", fmt.Errorf("%q is not a loopback address with a port", addr)
	}
	return parsed.String(), nil
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
