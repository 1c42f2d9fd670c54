package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/internal/ports"
)

// Node is one server of a Deployment.
type Node struct {
	host   Host
	port   int
	config string
	admin  *redis.Client
	dump   string // the snapshot's file name; being random, it also shows that a server is ours
	down   bool
	master *Node // whom it replicates; nil for a primary

	clusterID string
}

func (d *Deployment) newNode(port int, config ...string) *Node {
	listen := fmt.Sprintf("port %d", port)
	if d.opts.TLS {
		listen = tlsDirectives(port)
	}
	return &Node{
		host:   d.host,
		port:   port,
		config: fmt.Sprintf("%s\n%s\n", listen, strings.Join(config, "\n")),
		admin: redis.NewClient(&redis.Options{
			Addr: ports.Addr(port), Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: 10 * time.Second, TLSConfig: d.TLSConfig(),
		}),
	}
}

var dataConfig = []string{
	`save ""`,
	"repl-diskless-sync yes",
	"repl-diskless-sync-delay 0",
	"repl-diskless-load swapdb", // a replica leaves no snapshot behind
	"repl-ping-replica-period 1",
}

func (d *Deployment) startNodes(ctx context.Context, ports []int, topologyConfig ...string) error {
	config := slices.Concat(dataConfig, topologyConfig, d.opts.Config)
	if d.opts.ACL != "" {
		config = append(config, fmt.Sprintf("user %s on >%s ~* &* %s", User, Password, d.opts.ACL))
	}
	for _, port := range ports {
		n := d.newNode(port, config...)
		d.nodes = append(d.nodes, n)
		if err := n.start(ctx, newDump()); err != nil {
			return err
		}
	}
	return nil
}

func newDump() string { return rand.Text() + ".rdb" }

func (n *Node) start(ctx context.Context, dump string, args ...string) error {
	if err := n.host.Start(ctx, n.port, n.config, append([]string{"--dbfilename", dump}, args...)...); err != nil {
		return err
	}
	n.dump, n.down = dump, false
	if n.fake() {
		return nil
	}
	if err := n.awaitUp(ctx); err != nil {
		return err
	}
	got, err := n.admin.ConfigGet(ctx, "dbfilename").Result()
	if err == nil && got["dbfilename"] != dump {
		return fmt.Errorf("another server took port %d", n.port)
	}
	return err
}

func (n *Node) awaitUp(ctx context.Context) error {
	err := await(ctx, n.Addr(), func() error {
		// Dial first: go-redis would log each refusal and back off.
		conn, err := net.DialTimeout("tcp", n.Addr(), time.Second)
		if err != nil {
			return err
		}
		_ = conn.Close()
		return n.admin.Ping(ctx).Err()
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, n.host.Log(context.WithoutCancel(ctx), n.port))
	}
	return nil
}

func (n *Node) fake() bool {
	_, ok := n.host.(*miniHost)
	return ok
}

// Addr returns the node's address on loopback. It stays the same across restarts.
func (n *Node) Addr() string { return ports.Addr(n.port) }

// Admin returns a direct client of this node, which the Deployment closes. It never resends a command.
func (n *Node) Admin() *redis.Client { return n.admin }

// Down reports whether the node was killed and has not been restarted.
func (n *Node) Down() bool { return n.down }

// Kill ends the server with SIGKILL.
func (n *Node) Kill(ctx context.Context) error {
	if n.down {
		return nil
	}
	n.down = true
	return n.host.Signal(ctx, n.port, syscall.SIGKILL)
}

// Pause freezes the server with SIGSTOP: its connections stay open, and nothing answers.
func (n *Node) Pause(ctx context.Context) error { return n.host.Signal(ctx, n.port, syscall.SIGSTOP) }

// Resume ends a Pause.
func (n *Node) Resume(ctx context.Context) error { return n.host.Signal(ctx, n.port, syscall.SIGCONT) }

// Restart kills the server if it runs, and starts it empty.
func (n *Node) Restart(ctx context.Context) error { return n.restart(ctx, newDump()) }

// Snapshot saves the server's data for RestartFromSnapshot.
func (n *Node) Snapshot(ctx context.Context) error {
	if n.fake() {
		return ErrUnsupported
	}
	return n.admin.Save(ctx).Err()
}

// RestartFromSnapshot kills the server if it runs, and starts it with the data of its last Snapshot.
func (n *Node) RestartFromSnapshot(ctx context.Context) error {
	if n.fake() {
		return ErrUnsupported
	}
	return n.restart(ctx, n.dump)
}

func (n *Node) restart(ctx context.Context, dump string, args ...string) error {
	if err := n.Kill(ctx); err != nil {
		return err
	}
	return n.start(ctx, dump, args...)
}

// expect fails unless the reply to command contains want.
func (n *Node) expect(ctx context.Context, want string, command ...any) error {
	reply, err := n.admin.Do(ctx, command...).Result()
	if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
		return fmt.Errorf("%v on %s does not show %q", command, n.Addr(), want)
	}
	return err
}
