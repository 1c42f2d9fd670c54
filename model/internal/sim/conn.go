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

// conn is the client's end of a connection. It has no goroutine: the network
// collects what was written once the bubble is at rest.
type conn struct {
	net.Conn // the methods that go-redis never calls
	from     *Instance
	readable chan struct{}

	mu             sync.Mutex
	sent, received []byte
	deadline       time.Time
	closed, broken bool // by the client, and by the network

	// The network's own.
	channels []string
	stalled  []byte // messages that have yet to get through
}

func (c *conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	switch {
	case c.broken:
	case bytes.HasPrefix(data, hello):
		// Answered at once: a subscriber holds a mutex during its handshake, and the
		// bubble never comes to rest while another goroutine waits for that.
		c.received = append(c.received, failure("ERR unknown command")...) // go-redis then speaks RESP2
	default:
		c.sent = append(c.sent, data...)
		signal(c.from.network.written)
	}
	return len(data), nil
}

func (c *conn) Read(into []byte) (int, error) {
	for {
		c.mu.Lock()
		n := copy(into, c.received)
		c.received = c.received[n:]
		closed, broken, deadline := c.closed, c.broken, c.deadline
		c.mu.Unlock()
		switch {
		case closed:
			return 0, net.ErrClosed
		case n > 0:
			return n, nil
		case broken:
			return 0, io.EOF
		case deadline.IsZero():
			<-c.readable
			continue
		}
		select {
		case <-c.readable:
		case <-time.After(time.Until(deadline) + time.Microsecond): // or it would race the store's own timeout
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (c *conn) change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	signal(c.readable)
}

func (c *conn) receive(data []byte) {
	c.change(func() {
		if !c.broken {
			c.received = append(c.received, data...)
		}
	})
}

func (c *conn) cut() { c.change(func() { c.broken, c.sent = true, nil }) }

func (c *conn) take() (sent []byte, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sent, c.sent = c.sent, nil
	return sent, !c.closed && !c.broken
}

func (c *conn) open() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed && !c.broken
}

func (c *conn) Close() error {
	c.change(func() { c.closed = true })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = t
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) RemoteAddr() net.Addr             { return &net.UnixAddr{Name: "sim"} }
func (c *conn) LocalAddr() net.Addr              { return c.RemoteAddr() }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
