package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/internal/resp"
)

// loopback only parses, so none of these addresses is contacted.
func TestOnlyLoopbackUpstreams(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1:1": "127.0.0.1:1", "localhost:1": "127.0.0.1:1", ":1": "127.0.0.1:1", "[::1]:1": "[::1]:1",
		"192.0.2.1:1": "", "0.0.0.0:1": "", "redis.invalid:1": "", "127.0.0.1": "", "127.0.0.1:0": "", "127.0.0.1:redis": "",
	} {
		if got, err := loopback(addr); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", addr, got, err, want)
		}
	}
}

func TestListenersShareTheRules(t *testing.T) {
	r, second := newRig(t, Options{}), miniredis.RunT(t)
	addr := must(r.proxy.Listen(second.Addr()))
	if !strings.HasPrefix(addr, "127.0.0.1:") || must(r.proxy.Listen("localhost:"+second.Port())) != addr {
		t.Errorf("%s is not the one loopback address of its upstream", addr)
	}
	must(r.proxy.Add(Rule{Fault: Loading, Upstream: second.Addr()}))
	other := connect(t, r.proxy, second.Addr())
	r.send("PING")
	other.send("PING")
	r.expect("PONG")
	other.expect("LOADING")

	must(r.proxy.DialRueidis(t.Context(), second.Addr(), nil, nil)).Close()
	if _, err := r.proxy.DialRueidis(t.Context(), second.Addr(), nil, &tls.Config{}); err == nil {
		t.Error("accepted TLS")
	}
	if _, err := r.proxy.Dial(t.Context(), "udp", second.Addr()); err == nil {
		t.Error("accepted UDP")
	}
	r.proxy.Close()
	r.expect("closed")
	if _, err := r.proxy.Listen(second.Addr()); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestUpstreamGoesDownAndComesBack(t *testing.T) {
	r := newRig(t, Options{})
	addr := r.server.Addr()
	r.send("PING")
	r.expect("PONG")
	r.server.Close()
	r.expect("closed")
	if conn, err := r.proxy.Dial(t.Context(), "tcp", addr); err == nil { // the reset may beat the dial
		wire{conn, t, resp.NewReader(conn)}.expect("reset")
		conn.Close()
	}
	if err := r.server.Restart(); err != nil {
		t.Fatal(err)
	}
	again := connect(t, r.proxy, addr)
	again.send("PING")
	again.expect("PONG")
}

func TestMalformedRequestGetsAnErrorInItsTurn(t *testing.T) {
	r := newRig(t, Options{})
	must(r.Write(append(resp.AppendCommand(nil, "ECHO", "a"), "PING\r\n"...)))
	r.expect("a", "ERR proxy: protocol error: a command must be an array", "closed")
}

func TestAClientThatLeavesFreesItsConnection(t *testing.T) {
	for _, fault := range Faults() {
		r := newRig(t, Options{})
		rule := Rule{Fault: fault, Command: "INCR"}
		if fault.needsDelay() {
			rule.Delay = time.Millisecond
		}
		must(r.proxy.Add(rule))
		r.send("PING")
		r.expect("PONG")
		r.send("INCR n")
		r.Close()
		eventually(t, "the end of a connection under "+string(fault), func() bool { return r.proxy.conns.Load() == 0 })
	}
}

func TestHalfClosedClientGetsItsReplies(t *testing.T) {
	r := newRig(t, Options{})
	r.send("ECHO a")
	if err := r.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	r.expect("a", "closed")
}

// relay runs both directions of a connection over buffers, and returns what the server and the client get.
func relay(p *Proxy, fromClient, fromServer []byte) (toServer, toClient []byte) {
	c := &conn{proxy: p, tap: tap{log: p.opts.Log}}
	c.ctx, c.close = context.WithCancel(p.ctx)
	defer c.close()
	run := func(in []byte, start func(*stream) func() bool) []byte {
		var out bytes.Buffer
		s := newStream(c, bytes.NewReader(in), &out)
		for forward := start(s); forward(); {
		}
		s.flush()
		return out.Bytes()
	}
	return run(fromClient, func(s *stream) func() bool { return (&requests{stream: s}).forward }),
		run(fromServer, func(s *stream) func() bool { return newReplies(s).forward })
}

func TestForwardingAllocatesNothingPerCommand(t *testing.T) {
	p := newProxy(t, Options{})
	must(p.Add(Rule{Fault: Reset, Key: "other"}))
	const commands = 10_000
	requests, replies := bytes.Repeat(resp.AppendCommand(nil, "mget", "a", "b"), commands), bytes.Repeat([]byte("*2\r\n_\r\n$1\r\nx\r\n"), commands)
	if n := testing.AllocsPerRun(1, func() { relay(p, requests, replies) }); n > commands/50 {
		t.Errorf("%v allocations for %d commands", n, commands)
	}
}

// Without a fault the proxy changes no byte, whatever the two sides say. Matching and faults must not panic.
func FuzzFrames(f *testing.F) {
	for _, command := range []string{"SUBSCRIBE a", "UNSUBSCRIBE", "RESET", "EVAL --fill 9 k", "EVALSHA 00 -1", "SCRIPT LOAD --x"} {
		for _, reply := range []string{"+OK\r\n", ">0\r\n", "*3\r\n+subscribe\r\n+a\r\n:1\r\n*3\r\n+message\r\n+a\r\n+x\r\n", ">3\r\n+unsubscribe\r\n_\r\n:0\r\n"} {
			f.Add(resp.AppendCommand(nil, strings.Fields(command)...), []byte(reply))
		}
	}
	wellFormed := func(data []byte, read func(*resp.Reader) (resp.Frame, error)) []byte {
		for in, n := resp.NewReader(bytes.NewReader(data)), 0; ; {
			frame, err := read(in)
			if n += len(frame.Raw); err != nil {
				return data[:n]
			}
		}
	}
	f.Fuzz(func(t *testing.T, fromClient, fromServer []byte) {
		p := newProxy(t, Options{Log: NewLog(4 << 10)})
		requests := wellFormed(fromClient, (*resp.Reader).ReadCommand)
		if toServer, toClient := relay(p, requests, fromServer); !bytes.Equal(toServer, requests) || !bytes.Equal(toClient, wellFormed(fromServer, (*resp.Reader).Read)) {
			t.Fatalf("forwarded %q and %q", toServer, toClient)
		}
		for _, rule := range []Rule{{Fault: OOM, ScriptName: "fill"}, {Fault: BlackholePubSub, Key: "a"}, {Fault: CutReply, KeyPrefix: "k"}, {Fault: Duplicate}} {
			must(p.Add(rule))
		}
		relay(p, fromClient, fromServer)
	})
}
