package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

var hello = []byte("*2\r\n$5\r\nhello\r\n")

// Socket is the client's end of a connection. It has no goroutine: a network
// takes what was written once the bubble is at rest.
type Socket struct {
	net.Conn // the methods that go-redis never calls
	written  func(data []byte)
	readable chan struct{}

	mu             sync.Mutex
	sent, received []byte
	deadline       time.Time
	closed, broken bool // by the client, and by the network
}

// NewSocket returns a socket that calls written whenever it has something to take.
func NewSocket(written func(data []byte)) *Socket {
	return &Socket{written: written, readable: make(chan struct{}, 1)}
}

// Write implements [net.Conn].
func (s *Socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, net.ErrClosed
	}
	switch {
	case s.broken:
	case bytes.HasPrefix(data, hello):
		// Answered at once: a subscriber holds a mutex during its handshake, and the
		// bubble never comes to rest while another goroutine waits for that.
		s.received = append(s.received, Failure("ERR unknown command")...) // go-redis then speaks RESP2
	default:
		s.sent = append(s.sent, data...)
		s.written(data)
	}
	return len(data), nil
}

// Read implements [net.Conn].
func (s *Socket) Read(into []byte) (int, error) {
	for {
		s.mu.Lock()
		n := copy(into, s.received)
		s.received = s.received[n:]
		closed, broken, deadline := s.closed, s.broken, s.deadline
		s.mu.Unlock()
		switch {
		case closed:
			return 0, net.ErrClosed
		case n > 0:
			return n, nil
		case broken:
			return 0, io.EOF
		case deadline.IsZero():
			<-s.readable
			continue
		}
		select {
		case <-s.readable:
		case <-time.After(time.Until(deadline) + time.Microsecond): // or it would race the store's own timeout
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (s *Socket) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	signal(s.readable)
}

// Receive gives the client something to read.
func (s *Socket) Receive(data []byte) {
	s.change(func() {
		if !s.broken {
			s.received = append(s.received, data...)
		}
	})
}

// Cut breaks the connection.
func (s *Socket) Cut() { s.change(func() { s.broken, s.sent = true, nil }) }

// Take returns what the client has written since the last call.
func (s *Socket) Take() (sent []byte, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent, s.sent = s.sent, nil
	return sent, !s.closed && !s.broken
}

// Open reports whether neither end has closed the connection.
func (s *Socket) Open() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed && !s.broken
}

// Close implements [net.Conn].
func (s *Socket) Close() error {
	s.change(func() { s.closed = true })
	return nil
}

// SetReadDeadline implements [net.Conn].
func (s *Socket) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = t
	return nil
}

// SetDeadline implements [net.Conn].
func (s *Socket) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

// SetWriteDeadline does nothing, since a write never waits.
func (s *Socket) SetWriteDeadline(time.Time) error { return nil }

// RemoteAddr implements [net.Conn].
func (s *Socket) RemoteAddr() net.Addr { return &net.UnixAddr{Name: "sim"} }

// LocalAddr implements [net.Conn].
func (s *Socket) LocalAddr() net.Addr { return s.RemoteAddr() }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
