package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/internal/resp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 30 * time.Second // only a failing test waits this long
	forever  = time.Hour        // a Delay that only Remove ends
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newProxy(t testing.TB, opts Options) *Proxy {
	p := New(opts)
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

// A wire is a client that never resends or reconnects.
type wire struct {
	net.Conn
	t  testing.TB
	in *resp.Reader
}

func connect(t testing.TB, p *Proxy, upstream string) wire {
	conn := must(p.Dial(t.Context(), "tcp", upstream))
	t.Cleanup(func() { conn.Close() })
	return wire{conn, t, resp.NewReader(conn)}
}

// send writes commands, whose arguments are split at spaces, as one pipeline.
func (w wire) send(commands ...string) {
	var raw []byte
	for _, command := range commands {
		raw = resp.AppendCommand(raw, strings.Fields(command)...)
	}
	must(w.Write(raw))
}

// next returns the payloads of the next frame, or how the connection ended.
func (w wire) next() string {
	_ = w.SetReadDeadline(time.Now().Add(patience))
	f, err := w.in.Read()
	switch {
	case errors.Is(err, io.EOF):
		return "closed"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "cut"
	case errors.Is(err, syscall.ECONNRESET):
		return "reset"
	case err != nil:
		return err.Error()
	}
	return string(bytes.Join(f.Elems, []byte(" ")))
}

// expect checks how each of the next frames starts.
func (w wire) expect(frames ...string) {
	w.t.Helper()
	for i, want := range frames {
		if got := w.next(); !strings.HasPrefix(got, want) {
			w.t.Fatalf("frame %d is %q, want %q", i, got, want)
		}
	}
}

// silent can miss a frame on a slow machine, but never fails for slowness.
func (w wire) silent() {
	w.t.Helper()
	_ = w.SetReadDeadline(time.Now().Add(30 * time.Millisecond))
	var timeout net.Error
	if f, err := w.in.Read(); !errors.As(err, &timeout) || !timeout.Timeout() {
		w.t.Fatalf("want silence, got %q, %v", f.Raw, err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

// A rig is a client, a proxy and a server.
type rig struct {
	wire
	proxy  *Proxy
	server *miniredis.Miniredis
}

func newRig(t *testing.T, opts Options) rig {
	server, p := miniredis.RunT(t), newProxy(t, opts)
	return rig{connect(t, p, server.Addr()), p, server}
}

func eachProtocol(t *testing.T, test func(*testing.T, rig)) {
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			r := newRig(t, Options{})
			r.send("HELLO " + protocol)
			r.expect("server")
			test(t, r)
		})
	}
}

func (r rig) value(key string) string {
	value, _ := r.server.Get(key) // a missing key is ""
	return value
}
