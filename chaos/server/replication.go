package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Primaries returns the data nodes that are not replicas.
func (d *Deployment) Primaries() []*Node { return d.following(nil) }

// Primary returns the node that takes writes of the Redis key. The key matters only on a Cluster.
func (d *Deployment) Primary(ctx context.Context, key string) (*Node, error) {
	if d.opts.Topology != Cluster {
		return d.Primaries()[0], nil
	}
	_, n, err := d.owner(ctx, key)
	return n, err
}

// Replicas returns the running replicas of primary.
func (d *Deployment) Replicas(primary *Node) []*Node { return running(d.following(primary)) }

func (d *Deployment) following(primary *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(d.nodes), func(n *Node) bool { return n.master != primary })
}

func running(nodes []*Node) []*Node { return slices.DeleteFunc(slices.Clone(nodes), (*Node).Down) }

// needReplicas is Replicas for a caller that cannot do without one.
func (d *Deployment) needReplicas(primary *Node) ([]*Node, error) {
	replicas := d.Replicas(primary)
	if len(replicas) == 0 {
		return nil, fmt.Errorf("server: %s has no running replica: use Sentinel, Replicas or ReplicaCount, and Rejoin after a Failover", primary.Addr())
	}
	return replicas, nil
}

// attachReplicas starts all replicas before it waits for any, since each takes a second or two.
func (d *Deployment) attachReplicas(ctx context.Context) error {
	replicas := d.nodes[d.opts.Shards:]
	for i, replica := range replicas {
		if err := d.startFollowing(ctx, replica, d.nodes[i%d.opts.Shards]); err != nil {
			return err
		}
	}
	for _, replica := range replicas {
		if err := replica.awaitLink(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Follow makes replica replicate primary, and waits until it does. Its clients stay connected.
func (d *Deployment) Follow(ctx context.Context, replica, primary *Node) error {
	if err := d.startFollowing(ctx, replica, primary); err != nil {
		return err
	}
	return replica.awaitLink(ctx)
}

func (d *Deployment) startFollowing(ctx context.Context, replica, primary *Node) error {
	replica.master = primary
	command := []any{"REPLICAOF", "127.0.0.1", primary.port}
	if d.opts.Topology == Cluster {
		command = []any{"CLUSTER", "REPLICATE", primary.clusterID}
	}
	return await(ctx, "the replica to know its primary", func() error { return replica.admin.Do(ctx, command...).Err() })
}

func (n *Node) awaitLink(ctx context.Context) error {
	return await(ctx, "replication to start", func() error { return n.expect(ctx, "master_link_status:up", "INFO", "replication") })
}

func (n *Node) offset(ctx context.Context) (int64, error) {
	info, err := n.admin.InfoMap(ctx, "replication").Result()
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(info["Replication"]["master_repl_offset"], 10, 64)
}

// Sync waits until the replicas of primary have all that primary had acknowledged when Sync was called.
func (d *Deployment) Sync(ctx context.Context, primary *Node) error {
	replicas, err := d.needReplicas(primary)
	if err != nil {
		return err
	}
	want, err := primary.offset(ctx)
	if err != nil {
		return err
	}
	return await(ctx, "the replicas to catch up", func() error {
		for _, replica := range replicas {
			got, err := replica.offset(ctx)
			if err != nil {
				return err
			}
			if got < want {
				return fmt.Errorf("%s is %d bytes behind", replica.Addr(), want-got)
			}
		}
		return nil
	})
}

// CutReplication lets the replicas of primary catch up, and then cuts them off: whatever primary
// acknowledges from here on is lost in the next Failover.
func (d *Deployment) CutReplication(ctx context.Context, primary *Node) error {
	if err := d.Sync(ctx, primary); err != nil {
		return err
	}
	var errs []error
	for _, replica := range d.Replicas(primary) {
		// With a login that does not exist it keeps reconnecting in vain, and stays fit for promotion.
		errs = append(errs, replica.setReplicationLogin(ctx, "nobody", "cut"))
		errs = append(errs, replica.admin.ClientKillByFilter(ctx, "TYPE", "master").Err())
	}
	return errors.Join(errs...)
}

func (n *Node) setReplicationLogin(ctx context.Context, user, password string) error {
	return errors.Join(n.admin.ConfigSet(ctx, "masteruser", user).Err(), n.admin.ConfigSet(ctx, "masterauth", password).Err())
}
