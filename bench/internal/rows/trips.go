package rows

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/resicache/resicache-go/internal/speed"
)

var roundTrips = speed.Metric{Name: "round trips/op", Unit: speed.Mean}

// countRoundTrips counts what the clients that are made from now on send. A batch is one write to its socket.
func (s *site) countRoundTrips() {
	s.dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return countedConn{conn.(*net.TCPConn), &s.sends}, nil
	}
}

// countedConn keeps the methods of a TCP connection, by which go-redis checks its health.
type countedConn struct {
	*net.TCPConn
	sends *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.sends.Add(1)
	return c.TCPConn.Write(data)
}
