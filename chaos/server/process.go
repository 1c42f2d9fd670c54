package server

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/resicache/resicache-go/chaos/internal/proc"
)

// Processes is the Launcher that runs servers as child processes. They die with the parent, however it ends.
type Processes struct {
	// Binary defaults to $RESICACHE_REDIS_SERVER, then to redis-server on the PATH.
	Binary string
}

// Path returns the binary that would be run, or an error if it is not installed.
func (p Processes) Path() (string, error) {
	path, err := exec.LookPath(cmp.Or(p.Binary, os.Getenv("RESICACHE_REDIS_SERVER"), "redis-server"))
	if err != nil {
		return "", fmt.Errorf("install redis-server, or name a binary in RESICACHE_REDIS_SERVER: %w", err)
	}
	return filepath.Abs(path)
}

func (Processes) String() string { return "processes" }

// Launch implements Launcher.
func (p Processes) Launch(context.Context, []int) (Host, error) {
	binary, err := p.Path()
	if err != nil {
		return nil, err
	}
	group, err := proc.NewGroup()
	if err != nil {
		return nil, err
	}
	return &processHost{binary: binary, group: group, servers: map[int]*proc.Process{}}, nil
}

type processHost struct {
	binary  string
	group   *proc.Group
	servers map[int]*proc.Process
}

func (h *processHost) file(port int, name string) string {
	return filepath.Join(h.group.Dir, strconv.Itoa(port), name)
}

func (h *processHost) Start(_ context.Context, port int, config string, args ...string) error {
	dir, conf := h.file(port, ""), h.file(port, "redis.conf")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(conf, []byte(config+"\nbind 127.0.0.1\n"), 0o600); err != nil {
		return err
	}
	log, err := os.Create(h.file(port, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(h.binary, append([]string{conf}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	server, err := h.group.Start(cmd)
	if err == nil {
		h.servers[port] = server
	}
	return err
}

func (h *processHost) WriteFile(_ context.Context, port int, name, text string) error {
	if err := os.MkdirAll(h.file(port, ""), 0o700); err != nil {
		return err
	}
	return os.WriteFile(h.file(port, name), []byte(text), 0o600)
}

func (h *processHost) Signal(_ context.Context, port int, sig syscall.Signal) error {
	server, ok := h.servers[port]
	if !ok {
		return errNotStarted(port)
	}
	return server.Signal(sig)
}

func (h *processHost) Log(_ context.Context, port int) string {
	log, _ := os.ReadFile(h.file(port, "log")) // no file, no log
	return string(log)
}

func (h *processHost) Close() error {
	for _, server := range h.servers {
		_ = server.Signal(syscall.SIGKILL) // cannot fail
	}
	return h.group.Close()
}
