package server

import (
	"context"
	"errors"
	"fmt"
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

func errNotStarted(port int) error { return fmt.Errorf("no server was started on port %d", port) }
