package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Launcher provides the place where a deployment's servers run.
type Launcher interface {
	// Launch returns a Host on which a server listening on one of ports is reachable at 127.0.0.1
	// under the same number, both by the caller and by the host's other servers.
	Launch(ctx context.Context, ports []int) (Host, error)
}

// Host runs the servers of one deployment. A server is named by its port.
type Host interface {
	// Start runs a server in the port's own directory, which lasts across restarts. config is the whole
	// configuration file, less the address to bind; args follow the file's name on the command line.
	Start(ctx context.Context, port int, config string, args ...string) error
	// Signal sends SIGKILL, SIGSTOP or SIGCONT. After SIGKILL it returns once the server is gone.
	Signal(ctx context.Context, port int, sig syscall.Signal) error
	// Log returns what the server has printed.
	Log(ctx context.Context, port int) string
	// Close stops all servers and removes their files.
	Close() error
}

// A FileWriter is a Host that can put a file in a port's directory, which Options.TLS needs.
type FileWriter interface {
	WriteFile(ctx context.Context, port int, name, text string) error
}

// Default returns Processes if redis-server is installed, and otherwise Miniredis.
func Default() Launcher {
	if _, err := (Processes{}).Path(); err != nil {
		return Miniredis{}
	}
	return Processes{}
}

// FirstWorking returns the first launcher that can start a server, and why each one before it could not.
// It returns nil if none can.
func FirstWorking(ctx context.Context, launchers ...Launcher) (Launcher, error) {
	var passedOver []error
	for _, launcher := range launchers {
		d, err := Start(ctx, Options{Launcher: launcher})
		if err == nil {
			return launcher, errors.Join(append(passedOver, d.Close())...)
		}
		passedOver = append(passedOver, err)
	}
	return nil, errors.Join(passedOver...)
}

// busOffset is the distance from a Cluster node's port to its bus port.
const busOffset = 10000

// reservePort picks a free port whose bus port is free too. Both lie below the ephemeral range, so no
// outgoing connection takes one while its server is down. The UDP socket of the same number is the
// claim that keeps other deployments off it, in any process.
func reservePort() (int, io.Closer, error) {
	for range 200 {
		port := 12000 + rand.IntN(busOffset)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		if free(port) && free(port+busOffset) {
			return port, claim, nil
		}
		_ = claim.Close()
	}
	return 0, nil, errors.New("no free port on 127.0.0.1 between 12000 and 22000")
}

// free reports whether nothing listens on port.
func free(port int) bool {
	syscall.ForkLock.RLock() // no child may inherit it for good
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func errNotStarted(port int) error { return fmt.Errorf("no server was started on port %d", port) }
