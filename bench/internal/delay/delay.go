// Package delay makes a loopback server seem far away.
package delay

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A connection holds at most maxChunks reads of chunkSize in flight.
const chunkSize, maxChunks = 32 << 10, 1024

// Line forwards connections to a server, and holds back each piece of its replies
// for the same time. Pieces overlap, as on a long wire: the delay limits no throughput.
type Line struct {
	listener net.Listener
	delay    atomic.Int64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen starts a line on loopback.
func Listen(server string, delay time.Duration) (*Line, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Line{listener: listener, stop: stop}
	l.Set(delay)
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(ctx, client, server) })
		}
	})
	return l, nil
}

// Addr is what clients dial.
func (l *Line) Addr() string { return l.listener.Addr().String() }

// Set changes the delay.
func (l *Line) Set(delay time.Duration) { l.delay.Store(int64(delay)) }

// Close ends the line and its connections.
func (l *Line) Close() error {
	err := l.listener.Close()
	l.stop()
	l.running.Wait()
	return err
}

type chunk struct {
	data []byte
	due  time.Time
}

func (l *Line) serve(ctx context.Context, client net.Conn, addr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	l.running.Go(func() {
		_, _ = io.Copy(server, client) // however it ends, the connection is over
		hangUp()
	})
	inFlight := make(chan chunk, maxChunks)
	l.running.Go(func() {
		defer close(inFlight)
		buffer := make([]byte, chunkSize)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(l.delay.Load()))}
		}
	})
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		if _, err := client.Write(c.data); err != nil {
			hangUp()
		}
	}
}
