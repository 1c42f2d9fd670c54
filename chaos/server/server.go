// Package server starts Redis deployments on loopback, owns them, and breaks them on request.
//
// There is no way to attach it to an existing server, so its faults only ever touch what it started.
// It does not import testcontainers; package container supplies that [Launcher].
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"
)

// Topology is the shape of a deployment.
type Topology string

// The topologies.
const (
	Standalone Topology = "standalone" // one server
	Sentinel   Topology = "sentinel"   // a primary, a replica and a Sentinel
	Cluster    Topology = "cluster"    // three primaries, and with Options.Replicas a replica of each
)

// MasterName is the name under which Sentinel knows the primary.
const MasterName = "chaos"

// patience bounds every wait for a deployment to reach a state.
const patience = 45 * time.Second

// ErrUnsupported is returned for a topology or fault that miniredis cannot give.
var ErrUnsupported = errors.New("server: miniredis cannot do this; it needs a real server")

// Options describe a deployment. The zero value is one redis-server process.
type Options struct {
	// Topology defaults to Standalone.
	Topology Topology
	// Replicas gives each Cluster primary a replica, which Failover needs.
	Replicas bool
	// Launcher defaults to Processes{}.
	Launcher Launcher
	// Config holds extra redis.conf lines for the data nodes.
	Config []string
}

// Deployment is a running set of servers. Call its faults from one goroutine at a time.
type Deployment struct {
	topology Topology
	host     Host
	nodes    []*Node // data nodes
	sentinel *Node
	ports    []io.Closer
}

// Start starts a deployment and returns once it serves. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (_ *Deployment, err error) {
	if opts.Launcher == nil {
		opts.Launcher = Processes{}
	}
	if opts.Topology == "" {
		opts.Topology = Standalone
	}
	count, known := map[Topology]int{Standalone: 1, Sentinel: 3, Cluster: shards}[opts.Topology]
	if !known {
		return nil, fmt.Errorf("server: unknown Topology %q", opts.Topology)
	}
	if opts.Topology == Cluster && opts.Replicas {
		count *= 2
	}

	d := &Deployment{topology: opts.Topology}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("server: start %s: %w", d.topology, err), d.Close())
		}
	}()
	ports := make([]int, count)
	for i := range ports {
		port, claim, err := reservePort()
		if err != nil {
			return nil, err
		}
		ports[i], d.ports = port, append(d.ports, claim)
	}
	host, err := opts.Launcher.Launch(ctx, ports)
	if err != nil {
		return nil, err
	}
	d.host = host
	switch opts.Topology {
	case Sentinel:
		return d, d.startSentinel(ctx, ports, opts.Config)
	case Cluster:
		return d, d.startCluster(ctx, ports, opts.Config)
	default:
		return d, d.startNodes(ctx, ports, opts.Config)
	}
}

// Close stops every server and removes its files. It does not close clients.
func (d *Deployment) Close() error {
	var errs []error
	for _, n := range d.nodes {
		errs = append(errs, n.admin.Close())
	}
	if d.sentinel != nil {
		errs = append(errs, d.sentinel.admin.Close())
	}
	if d.host != nil {
		errs = append(errs, d.host.Close())
	}
	for _, claim := range d.ports {
		errs = append(errs, claim.Close())
	}
	*d = Deployment{topology: d.topology}
	return errors.Join(errs...)
}

// Topology returns the deployment's shape.
func (d *Deployment) Topology() Topology { return d.topology }

// Nodes returns the data nodes, replicas included. At the start the primaries come first.
func (d *Deployment) Nodes() []*Node { return d.nodes }

// Addr returns the address of the first data node, which is all there is of a Standalone.
func (d *Deployment) Addr() string { return d.nodes[0].Addr() }

// ClientOptions returns the options of a client for this deployment.
func (d *Deployment) ClientOptions() *redis.UniversalOptions {
	if d.sentinel != nil {
		return &redis.UniversalOptions{Addrs: []string{d.sentinel.Addr()}, MasterName: MasterName}
	}
	opts := &redis.UniversalOptions{}
	for _, n := range d.nodes {
		opts.Addrs = append(opts.Addrs, n.Addr())
	}
	return opts
}

// Client returns a new client, which the caller closes. Each alter may change its options first:
// setting Dialer puts a proxy in front of every node.
func (d *Deployment) Client(alter ...func(*redis.UniversalOptions)) redis.UniversalClient {
	opts := d.ClientOptions()
	for _, f := range alter {
		f(opts)
	}
	return redis.NewUniversalClient(opts)
}

var versionLine = regexp.MustCompile(`(redis|valkey)_version:(\S+)`)

// Version returns the server's name and version, such as "redis 7.0.15", or "miniredis".
func (d *Deployment) Version(ctx context.Context) (string, error) {
	if _, fake := d.host.(*miniHost); fake {
		return "miniredis", nil
	}
	info, err := d.nodes[0].admin.Info(ctx, "server").Result()
	lines := versionLine.FindAllStringSubmatch(info, -1)
	if len(lines) == 0 {
		return "", errors.Join(errors.New("server: INFO gave no version"), err)
	}
	last := lines[len(lines)-1] // Valkey gives a Redis version first, for old clients
	return last[1] + " " + last[2], nil
}

// await polls check until it returns nil.
func await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w (last: %w)", what, ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
