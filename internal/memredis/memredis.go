// Package memredis is miniredis for tests in a synctest bubble, with every command in the test's hands.
// It imports nothing of the cache, so the tests of its internal packages can use it.
package memredis

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A Server is on the bubble's clock. It answers at once, unless its fault says otherwise.
type Server struct {
	*miniredis.Miniredis
	// Direct is a client past the fault and the log.
	Direct *redis.Client

	mu      sync.Mutex
	fault   Fault
	replies map[string]func() string
	log     [][]redis.Cmder
}

// A Fault sees each command of a pipeline first, and may wait. If it returns an error, the command fails with that.
type Fault func(context.Context, redis.Cmder) error

// Refusal is an error that a server replies.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// RedisError makes it a [redis.Error].
func (Refusal) RedisError() {}

// New returns a server that ends with the test.
func New(tb testing.TB) *Server {
	s := &Server{Miniredis: miniredis.NewMiniRedis(), replies: map[string]func() string{}}
	s.ClockTTL(true)
	s.Direct = redis.NewClient(s.options(&redis.Options{Addr: "127.0.0.1:0"}))
	tb.Cleanup(s.Close)
	tb.Cleanup(func() { _ = s.Direct.Close() })
	if err := s.Direct.Ping(tb.Context()).Err(); err != nil {
		tb.Fatal(err)
	}
	s.Server().SetPreHook(s.answer)
	return s
}

func (s *Server) options(o *redis.Options) *redis.Options {
	o.Dialer = func(context.Context, string, string) (net.Conn, error) { return s.Dial() }
	o.PoolSize = 64
	o.MaxRetries = -1
	// go-redis holds a mutex while it asks for these, and virtual time stops for one who waits on that.
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return o
}

// NewClient returns a client that reaches this server, whatever its address. The caller closes it.
func (s *Server) NewClient(o *redis.Options) *redis.Client {
	client := redis.NewClient(s.options(o))
	client.AddHook(hook{s})
	return client
}

// SetFault replaces the fault. With nil there is none.
func (s *Server) SetFault(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// SetReply has a command, named in upper case, reply a text whatever its arguments, to scripts too.
func (s *Server) SetReply(command string, reply func() string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies[command] = reply
}

// SetInfo is SetReply for INFO. With "" the server is plain miniredis, which has no replication section.
func (s *Server) SetInfo(text string) { s.SetReply("INFO", func() string { return text }) }

func (s *Server) answer(client *server.Peer, command string, _ ...string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := ""
	if reply := s.replies[command]; reply != nil {
		text = reply()
	}
	if text != "" {
		client.WriteBulk(text)
	}
	return text != ""
}

// TakeLog returns the pipelines that were sent since its last call.
func (s *Server) TakeLog() [][]redis.Cmder {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.log
	s.log = nil
	return log
}

// run sends commands one by one: on a pipe, a long pipeline deadlocks.
func (s *Server) run(ctx context.Context, cmds []redis.Cmder) error {
	s.mu.Lock()
	s.log = append(s.log, slices.Clone(cmds))
	fault := s.fault
	s.mu.Unlock()
	for _, cmd := range cmds {
		if fault != nil {
			cmd.SetErr(fault(ctx, cmd))
		}
		if cmd.Err() == nil {
			_ = s.Direct.Process(context.Background(), cmd) // each command keeps its own error
		}
	}
	return nil
}

type hook struct{ server *Server }

func (hook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h hook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return h.server.run
}
