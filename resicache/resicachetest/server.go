package resicachetest

import (
	"cmp"
	"context"
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/resicache/resicache-go/resicache"
)

const (
	defaultTimeout = 30 * time.Second
	// poolSize is more connections than a test needs. A caller that waits for one takes a
	// timer from go-redis's global pool, and a timer from another bubble is a fatal error.
	poolSize = 1024
)

// Server is a fake Redis in the process. Stores that share one behave as instances of one service.
type Server struct {
	mini *miniredis.Miniredis

	mu        sync.Mutex
	closed    bool
	clients   []*redis.Client
	expiredAt time.Time // when TTLs were last counted down
}

// Start starts an empty server for a program, which closes it. A test calls [NewServer].
func Start() *Server {
	return &Server{mini: miniredis.NewMiniRedis(), expiredAt: time.Now()}
}

// Client makes a client of the server, for code that calls [resicache.NewStore]
// itself. It is closed with the server.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{
		Network:      "unix",
		Addr:         "resicachetest",
		Dialer:       s.dial,
		PoolSize:     poolSize,
		ReadTimeout:  defaultTimeout,
		WriteTimeout: defaultTimeout,
		// For these, go-redis would look Addr up as a host name. A lookup in a second bubble is a fatal error.
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, client)
	return client
}

func (s *Server) newStore(options resicache.StoreOptions) (*resicache.Store, error) {
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	return resicache.NewStore(s.Client(), options)
}

func (s *Server) dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed { // Dial would start the server again
		return nil, net.ErrClosed
	}
	pipe, err := s.mini.Dial()
	if err != nil {
		return nil, err
	}
	return newConn(pipe, s.expire), nil
}

// expire counts the TTLs down by the time that has passed. miniredis's own ClockTTL
// sorts every key at every command, which is too slow for a batch of a thousand.
func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	passed := time.Since(s.expiredAt).Truncate(time.Millisecond)
	if passed > 0 {
		s.mini.FastForward(passed)
		s.expiredAt = s.expiredAt.Add(passed)
	}
}

// Close closes the server and its clients. Close their stores first.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	clients := s.clients
	s.mu.Unlock()
	for _, client := range clients {
		_ = client.Close() // its user may have closed it already
	}
	s.mini.Close()
}
