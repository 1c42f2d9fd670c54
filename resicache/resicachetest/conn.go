package resicachetest

import (
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// pieceBytes is the most that the server is given at once, so that TTLs also run during a long pipeline.
	pieceBytes = 4 << 10
	// maxQueuedWrites is how many writes may wait for the server. One more blocks.
	maxQueuedWrites = 1024
)

// conn is a pipe that takes writes at once, as a socket does. On a bare pipe a long
// pipeline deadlocks: the client is still writing when the server starts to reply.
type conn struct {
	net.Conn
	writes    chan []byte
	closed    chan struct{}
	closeOnce sync.Once
}

// newConn calls beforeSend each time that it is about to give the server more to read.
func newConn(pipe net.Conn, beforeSend func()) *conn {
	c := &conn{Conn: pipe, writes: make(chan []byte, maxQueuedWrites), closed: make(chan struct{})}
	go c.forward(beforeSend)
	return c
}

func (c *conn) forward(beforeSend func()) {
	for {
		select {
		case data := <-c.writes:
			for piece := range slices.Chunk(data, pieceBytes) {
				beforeSend()
				_, _ = c.Conn.Write(piece) // a failure shows on the next read
			}
		case <-c.closed:
			return
		}
	}
}

func (c *conn) Write(data []byte) (int, error) {
	select {
	case c.writes <- slices.Clone(data):
		return len(data), nil
	case <-c.closed:
		return 0, net.ErrClosed
	}
}

// SetWriteDeadline does nothing: a deadline must not cut off a write that was already taken.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }

func (c *conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
