// Package container runs the chaos suite's servers in Docker, through testcontainers-go.
//
// It is a package of its own so that only those who import it link testcontainers.
package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/exec"

	"github.com/resicache/resicache-go/chaos/server"
)

// DefaultImage is the image used when none is named.
const DefaultImage = "redis:8"

// lifetime ends a container whose owner was killed while testcontainers' reaper was switched off.
const lifetime = 24 * time.Hour

// Launcher runs each deployment in one container, with its ports published on loopback under the same
// numbers. The addresses that Cluster and Sentinel hand out thus hold inside and outside, on any Docker.
type Launcher struct {
	// Image needs a shell and redis-server or valkey-server. It defaults to $RESICACHE_REDIS_IMAGE, then
	// to DefaultImage.
	Image string
}

// Name returns the image that would be run.
func (l Launcher) Name() string {
	return cmp.Or(l.Image, os.Getenv("RESICACHE_REDIS_IMAGE"), DefaultImage)
}

func (l Launcher) String() string { return "testcontainers, image " + l.Name() }

// Launch implements server.Launcher.
func (l Launcher) Launch(ctx context.Context, ports []int) (server.Host, error) {
	var exposed []string
	bindings := network.PortMap{}
	for _, port := range ports {
		number := strconv.Itoa(port)
		exposed = append(exposed, number+"/tcp")
		bindings[network.MustParsePort(number)] = []network.PortBinding{{HostIP: netip.AddrFrom4([4]byte{127, 0, 0, 1}), HostPort: number}}
	}
	c, err := testcontainers.Run(ctx, l.Name(),
		testcontainers.WithEntrypoint("sleep", strconv.Itoa(int(lifetime.Seconds()))),
		testcontainers.WithExposedPorts(exposed...),
		testcontainers.WithHostConfigModifier(func(h *container.HostConfig) {
			h.PortBindings = bindings
			h.Init = new(true) // reaps the servers that we kill
		}))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("run image %s: %w", l.Name(), err), testcontainers.TerminateContainer(c, testcontainers.StopTimeout(0)))
	}
	return host{c}, nil
}

type host struct{ container testcontainers.Container }

// shell runs script in the port's directory. Arguments are passed as arguments, never spliced into it.
func (h host) shell(ctx context.Context, port int, script string, args ...string) (string, error) {
	command := append([]string{"sh", "-ec", `mkdir -p "/tmp/$0"; cd "/tmp/$0"; ` + script, strconv.Itoa(port)}, args...)
	code, reader, err := h.container.Exec(ctx, command, exec.Multiplexed())
	if err != nil {
		return "", err
	}
	output, err := io.ReadAll(reader)
	if code != 0 {
		err = fmt.Errorf("exit status %d in the container: %s", code, strings.TrimSpace(string(output)))
	}
	return string(output), err
}

func (h host) Start(ctx context.Context, port int, config string, args ...string) error {
	_, err := h.shell(ctx, port, `
		binary=$(command -v valkey-server || command -v redis-server) || { echo "the image has no redis-server or valkey-server"; exit 1; }
		printf '%s\nbind 0.0.0.0\nprotected-mode no\n' "$1" >redis.conf
		shift
		"$binary" "$PWD/redis.conf" "$@" >log 2>&1 </dev/null &
		echo $! >pid`, append([]string{config}, args...)...)
	return err
}

func (h host) WriteFile(ctx context.Context, port int, name, text string) error {
	_, err := h.shell(ctx, port, `printf %s "$2" >"$1"`, name, text)
	return err
}

func (h host) Signal(ctx context.Context, port int, sig syscall.Signal) error {
	// By name, since the numbers on the caller's system need not be Linux's.
	name := map[syscall.Signal]string{syscall.SIGKILL: "KILL", syscall.SIGSTOP: "STOP", syscall.SIGCONT: "CONT"}[sig]
	_, err := h.shell(ctx, port, `
		pid=$(cat pid)
		kill -s "$1" "$pid"
		while [ "$1" = KILL ] && [ -d "/proc/$pid" ]; do sleep 0.01; done`, name)
	return err
}

func (h host) Log(ctx context.Context, port int) string {
	log, _ := h.shell(ctx, port, "cat log") // on failure the output says why
	return log
}

func (h host) Close() error {
	return testcontainers.TerminateContainer(h.container, testcontainers.StopTimeout(0))
}
