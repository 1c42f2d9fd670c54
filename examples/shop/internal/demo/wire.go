package demo

import (
	"context"
	"errors"
	"net"
	"sync"
)

var errCut = errors.New("the demo has cut this client off")

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// wire takes Redis away from the clients that dial through it. The server is not touched.
type wire struct {
	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func (w *wire) dialer(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		w.mu.Lock() // held, or a connection made during the cut could survive it
		defer w.mu.Unlock()
		if w.isCut {
			return nil, &net.OpError{Op: "dial", Net: network, Err: errCut}
		}
		conn, err := dial(ctx, network, addr)
		if err == nil {
			w.conns = append(w.conns, conn)
		}
		return conn, err
	}
}

func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		_ = conn.Close() // its client may have closed it
	}
	w.isCut, w.conns = true, nil
}

func (w *wire) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isCut = false
}
