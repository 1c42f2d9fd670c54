package server

import (
	"context"
	"syscall"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/chaos/internal/ports"
)

// Miniredis is the Launcher that needs nothing installed: one in-process server whose keys expire by the
// clock. It can be killed, restarted and flushed; other faults and topologies give ErrUnsupported.
type Miniredis struct{}

func (Miniredis) String() string { return "in process" }

// Launch implements Launcher.
func (Miniredis) Launch(_ context.Context, ports []int) (Host, error) {
	if len(ports) != 1 {
		return nil, ErrUnsupported
	}
	return &miniHost{}, nil
}

type miniHost struct{ server *miniredis.Miniredis }

func (h *miniHost) Start(ctx context.Context, port int, _ string, _ ...string) error {
	h.server = miniredis.NewMiniRedis()
	h.server.ClockTTL(true)
	// A child that another goroutine has just forked holds the last server's socket until it execs.
	return await(ctx, "the port", func() error { return h.server.StartAddr(ports.Addr(port)) })
}

func (h *miniHost) Signal(_ context.Context, _ int, sig syscall.Signal) error {
	if sig != syscall.SIGKILL {
		return ErrUnsupported
	}
	return h.Close()
}

func (h *miniHost) Log(context.Context, int) string { return "" }

func (h *miniHost) Close() error {
	if h.server != nil {
		h.server.Close()
	}
	return nil
}
