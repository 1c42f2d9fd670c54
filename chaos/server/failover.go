package server

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// failureTimeout is when Sentinel and Cluster would fail over by themselves. It is long, so that a busy
// machine or a Pause causes no failover that nobody asked for; Failover does not wait for it.
const failureTimeout = time.Minute

// Primaries returns the data nodes that are not replicas.
func (d *Deployment) Primaries() []*Node {
	var primaries []*Node
	for _, n := range d.nodes {
		if n.master == nil {
			primaries = append(primaries, n)
		}
	}
	return primaries
}

// Primary returns the node that takes writes of the Redis key. The key matters only on a Cluster.
func (d *Deployment) Primary(ctx context.Context, key string) (*Node, error) {
	if d.topology != Cluster {
		return d.Primaries()[0], nil
	}
	_, n, err := d.owner(ctx, key)
	return n, err
}

func (d *Deployment) replicaOf(primary *Node) (*Node, error) {
	for _, n := range d.nodes {
		if n.master == primary && !n.down {
			return n, nil
		}
	}
	return nil, fmt.Errorf("server: %s has no running replica: use Sentinel, or Cluster with Replicas, and Rejoin after a Failover", primary.Addr())
}

// follow makes replica replicate primary, and waits until it does.
func (d *Deployment) follow(ctx context.Context, replica, primary *Node) error {
	replica.master = primary
	command := []any{"REPLICAOF", "127.0.0.1", primary.port}
	if d.topology == Cluster {
		command = []any{"CLUSTER", "REPLICATE", primary.clusterID}
	}
	if err := await(ctx, "the replica to know its primary", func() error { return replica.admin.Do(ctx, command...).Err() }); err != nil {
		return err
	}
	return await(ctx, "replication to start", func() error {
		return replica.expect(ctx, "master_link_status:up", "INFO", "replication")
	})
}

func (n *Node) offset(ctx context.Context) (int64, error) {
	info, err := n.admin.InfoMap(ctx, "replication").Result()
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(info["Replication"]["master_repl_offset"], 10, 64)
}

// Sync waits until the replica of primary has all that primary had acknowledged when Sync was called.
func (d *Deployment) Sync(ctx context.Context, primary *Node) error {
	replica, err := d.replicaOf(primary)
	if err != nil {
		return err
	}
	want, err := primary.offset(ctx)
	if err != nil {
		return err
	}
	return await(ctx, "the replica to catch up", func() error {
		got, err := replica.offset(ctx)
		if err == nil && got < want {
			return fmt.Errorf("it is %d bytes behind", want-got)
		}
		return err
	})
}

// CutReplication lets the replica of primary catch up, and then cuts it off: whatever primary
// acknowledges from here on is lost in the next Failover.
func (d *Deployment) CutReplication(ctx context.Context, primary *Node) error {
	if err := d.Sync(ctx, primary); err != nil {
		return err
	}
	replica, err := d.replicaOf(primary)
	if err != nil {
		return err
	}
	// With a login that does not exist it keeps reconnecting in vain, and stays fit for promotion.
	return errors.Join(
		replica.admin.ConfigSet(ctx, "masteruser", "nobody").Err(),
		replica.admin.ConfigSet(ctx, "masterauth", "cut").Err(),
		replica.admin.ClientKillByFilter(ctx, "TYPE", "master").Err())
}

// Failover kills primary and has Sentinel or the Cluster promote its replica at once. It returns the new
// primary when clients can find it. As in production, what was not yet replicated is lost.
func (d *Deployment) Failover(ctx context.Context, primary *Node) (*Node, error) {
	replica, err := d.replicaOf(primary)
	if err != nil {
		return nil, err
	}
	if err := primary.Kill(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(replica.admin.ConfigSet(ctx, "masteruser", "").Err(), replica.admin.ConfigSet(ctx, "masterauth", "").Err()); err != nil {
		return nil, err
	}
	primary.master, replica.master = replica, nil
	if d.topology == Sentinel {
		return replica, d.promoteBySentinel(ctx, replica)
	}
	if err := replica.admin.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err(); err != nil {
		return nil, err
	}
	return replica, d.awaitCluster(ctx)
}

// Rejoin restarts the primary that a Failover killed, as a replica of its successor.
func (d *Deployment) Rejoin(ctx context.Context, old *Node) error {
	if old.master == nil {
		return fmt.Errorf("server: %s was not failed over", old.Addr())
	}
	if d.topology == Cluster {
		return d.rejoinCluster(ctx, old)
	}
	if err := old.restart(ctx, newDump(), "--replicaof", "127.0.0.1", strconv.Itoa(old.master.port)); err != nil {
		return err
	}
	return d.follow(ctx, old, old.master)
}
