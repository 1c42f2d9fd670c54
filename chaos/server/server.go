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
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/internal/ports"
)

// patience bounds every wait for a deployment to reach a state.
const patience = 45 * time.Second

// ErrUnsupported is returned for a topology or fault that miniredis cannot give.
var ErrUnsupported = errors.New("server: miniredis cannot do this; it needs a real server")

// Deployment is a running set of servers. Call its faults from one goroutine at a time.
type Deployment struct {
	opts        Options
	host        Host
	nodes       []*Node // data nodes
	sentinels   []*Node
	certificate *certificate // nil without TLS
	ports       []io.Closer
}

// Start starts a deployment and returns once it serves. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (*Deployment, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	d := &Deployment{opts: opts}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("server: start %s: %w", opts.Topology, err), d.Close())
	}
	return d, nil
}

func (d *Deployment) start(ctx context.Context) error {
	dataNodes := d.opts.Shards * (1 + d.opts.ReplicaCount)
	numbers := make([]int, dataNodes+d.opts.Sentinels)
	for i := range numbers {
		port, claim, err := ports.Reserve()
		if err != nil {
			return err
		}
		numbers[i], d.ports = port, append(d.ports, claim)
	}
	host, err := d.opts.Launcher.Launch(ctx, numbers)
	if err != nil {
		return err
	}
	d.host = host
	if d.opts.TLS {
		if err := d.installCertificate(ctx, numbers); err != nil {
			return err
		}
	}
	if d.opts.Topology == Cluster {
		return d.startCluster(ctx, numbers)
	}
	if err := d.startNodes(ctx, numbers[:dataNodes]); err != nil {
		return err
	}
	if err := d.attachReplicas(ctx); err != nil {
		return err
	}
	return d.startSentinels(ctx, numbers[dataNodes:])
}

// Close stops every server and removes its files. It does not close clients.
func (d *Deployment) Close() error {
	var errs []error
	for _, n := range slices.Concat(d.nodes, d.sentinels) {
		errs = append(errs, n.admin.Close())
	}
	if d.host != nil {
		errs = append(errs, d.host.Close())
	}
	for _, claim := range d.ports {
		errs = append(errs, claim.Close())
	}
	*d = Deployment{opts: d.opts}
	return errors.Join(errs...)
}

// Topology returns the deployment's shape.
func (d *Deployment) Topology() Topology { return d.opts.Topology }

// Nodes returns the data nodes, replicas included. At the start the primaries come first.
func (d *Deployment) Nodes() []*Node { return d.nodes }

// Addr returns the address of the first data node, which by default is all there is of a Standalone.
func (d *Deployment) Addr() string { return d.nodes[0].Addr() }

// ClientOptions returns the options of a client for this deployment. For a Standalone they name its first
// server. For a Cluster of one node they give a plain client, since they hold one address.
func (d *Deployment) ClientOptions() *redis.UniversalOptions {
	opts := &redis.UniversalOptions{TLSConfig: d.TLSConfig()}
	if d.opts.ACL != "" {
		opts.Username, opts.Password = User, Password
	}
	seeds := d.nodes
	switch d.opts.Topology {
	case Standalone:
		seeds = d.nodes[:1]
	case Sentinel:
		seeds, opts.MasterName = d.sentinels, MasterName
	}
	for _, n := range seeds {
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
