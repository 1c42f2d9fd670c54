package compat

import (
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

// version starts an instance, which ends with the test.
type version func(*testing.T) *rpc.Client

// today runs in the test's process, so that the race detector and go test's cache of results see its code.
func today(t *testing.T) *rpc.Client {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- instance.Serve(far) }()
	t.Cleanup(func() {
		ok(t, near.Close())
		ok(t, <-served)
	})
	return rpc.NewClient(near)
}

// released runs in a child, which ends with its input even if the test is killed.
func released(program string) version {
	return func(t *testing.T) *rpc.Client {
		cmd := exec.Command(program)
		cmd.Stderr = os.Stderr
		calls, err := cmd.StdinPipe()
		ok(t, err)
		replies, err := cmd.StdoutPipe()
		ok(t, err)
		ok(t, cmd.Start())
		t.Cleanup(func() {
			ok(t, calls.Close())
			ok(t, cmd.Wait())
		})
		return rpc.NewClient(instance.Pipes{ReadCloser: replies, Writer: calls})
	}
}

// app is the test's handle on a running instance.
type app struct {
	client *rpc.Client
	close  func() error
}

func start(t *testing.T, v version, addr string, config instance.Config) *app {
	t.Helper()
	a := &app{client: v(t)}
	a.close = sync.OnceValue(func() error { return a.signal("Close") })
	t.Cleanup(func() { ok(t, a.close()) })
	config.Addr = addr
	ok(t, a.client.Call("Instance.Open", config, nil))
	return a
}

func (a *app) signal(method string) error {
	return a.client.Call("Instance."+method, struct{}{}, nil)
}

// begin sends a call, and returns the function that waits for its reply.
func (a *app) begin(t *testing.T, call instance.Call) (finish func() instance.Reply) {
	var reply instance.Reply
	pending := a.client.Go("Instance.Do", call, &reply, nil)
	return func() instance.Reply {
		t.Helper()
		<-pending.Done
		if pending.Error != nil {
			t.Fatalf("%s in the cache %s: %v", call.Op, call.Cache, pending.Error)
		}
		return reply
	}
}

func (a *app) do(t *testing.T, call instance.Call) instance.Reply {
	t.Helper()
	return a.begin(t, call)()
}

// hold returns once a call is inside its loader or write, where it stays until finish.
func (a *app) hold(t *testing.T, call instance.Call) (finish func() instance.Reply) {
	t.Helper()
	call.Hold = true
	await := a.begin(t, call)
	ok(t, a.signal("AwaitHold"))
	return func() instance.Reply {
		t.Helper()
		ok(t, a.signal("Resume"))
		return await()
	}
}

// plain is a call of the cache of strings.
func plain(op resicache.Op, key, row string) instance.Call {
	return instance.Call{Op: op, Cache: instance.Plain, Key: key, Row: row}
}

// plainEntry is the Redis key of an entry of that cache.
func plainEntry(key string) string { return "rc:" + instance.Plain + ":" + key }

func (a *app) peek(t *testing.T, key string) instance.Reply {
	t.Helper()
	return a.do(t, plain(resicache.OpPeek, key, ""))
}

func (a *app) get(t *testing.T, key, row string) instance.Reply {
	t.Helper()
	return a.do(t, plain(resicache.OpGet, key, row))
}

// fill is a get that must load and store.
func (a *app) fill(t *testing.T, key, row string) instance.Reply {
	t.Helper()
	reply := a.get(t, key, row)
	expect(t, "a load that is stored", reply, reply.Stored)
	return reply
}
