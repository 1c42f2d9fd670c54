package server

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// DefaultFailureTimeout is how long a node must be silent before Sentinel or the Cluster declares it dead.
// It is long, so that a busy machine or a Pause causes no failover that nobody asked for.
const DefaultFailureTimeout = time.Minute

// Failover kills primary and has a replica promoted at once. It returns the new primary when clients can
// find it. As in production, what was not yet replicated is lost.
func (d *Deployment) Failover(ctx context.Context, primary *Node) (*Node, error) {
	replicas, err := d.killPrimary(ctx, primary)
	if err != nil {
		return nil, err
	}
	switch d.opts.Topology {
	case Sentinel:
		err = d.promoteBySentinel(ctx, primary)
	case Cluster:
		err = replicas[0].admin.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err()
	default:
		err = replicas[0].admin.Do(ctx, "REPLICAOF", "NO", "ONE").Err()
	}
	if err != nil {
		return nil, err
	}
	return d.awaitFailover(ctx, primary)
}

// DetectedFailover is Failover, but nobody asks for it: Sentinel or the Cluster notices by itself, after timeout,
// that primary is dead.
func (d *Deployment) DetectedFailover(ctx context.Context, primary *Node, timeout time.Duration) (*Node, error) {
	if err := d.setFailureTimeout(ctx, timeout); err != nil {
		return nil, err
	}
	if _, err := d.killPrimary(ctx, primary); err != nil {
		return nil, err
	}
	successor, err := d.awaitFailover(ctx, primary)
	if err != nil {
		return nil, err
	}
	return successor, d.setFailureTimeout(ctx, DefaultFailureTimeout)
}

// Switchover is a planned failover, in which primary stays up and keeps its connections. It returns the
// new primary as soon as that accepts writes. Under Sentinel so does the old one, for some seconds more,
// and the Sentinels tell their clients at different times: see AwaitAgreement.
func (d *Deployment) Switchover(ctx context.Context, primary *Node) (*Node, error) {
	replicas, err := d.needReplicas(primary)
	if err != nil {
		return nil, err
	}
	switch d.opts.Topology {
	case Sentinel:
		err = d.promoteBySentinel(ctx, primary)
	case Cluster:
		err = d.promoteByVote(ctx, replicas[0])
	default:
		// Refused until the primary counts the replica as online.
		err = await(ctx, "the primary to begin a failover", func() error { return primary.admin.Do(ctx, "FAILOVER").Err() })
	}
	if err != nil {
		return nil, err
	}
	return d.awaitPromotion(ctx, primary)
}

// Promote makes a replica of a Standalone a primary, and tells nobody, so that there are two. Follow ends that.
func (d *Deployment) Promote(ctx context.Context, replica *Node) error {
	if d.opts.Topology != Standalone {
		return errors.New("server: Promote needs a Standalone")
	}
	replica.master = nil
	return replica.admin.Do(ctx, "REPLICAOF", "NO", "ONE").Err()
}

// AwaitAgreement waits until every Sentinel, or every node of a Cluster, names the present primaries.
func (d *Deployment) AwaitAgreement(ctx context.Context) error {
	if d.opts.Topology == Cluster {
		return d.awaitCluster(ctx)
	}
	want := "port " + strconv.Itoa(d.Primaries()[0].port) + " "
	return d.awaitSentinels(ctx, "name the new primary", func(sentinel *Node) error {
		return sentinel.expect(ctx, want, "SENTINEL", "MASTER", MasterName)
	})
}

// Rejoin restarts the primary that a Failover killed, as a replica of its successor.
func (d *Deployment) Rejoin(ctx context.Context, old *Node) error {
	if old.master == nil {
		return fmt.Errorf("server: %s was not failed over", old.Addr())
	}
	if d.opts.Topology == Cluster {
		return d.rejoinCluster(ctx, old)
	}
	if err := old.restart(ctx, newDump(), "--replicaof", "127.0.0.1", strconv.Itoa(old.master.port)); err != nil {
		return err
	}
	return d.Follow(ctx, old, old.master)
}

// KillShard kills a Cluster primary that has no replica, and returns when the others, after timeout, have declared
// it dead. RestartShard brings it back.
func (d *Deployment) KillShard(ctx context.Context, primary *Node, timeout time.Duration) error {
	if d.opts.Topology != Cluster || d.opts.Shards < 3 || len(d.Replicas(primary)) > 0 {
		return errors.New("server: KillShard needs a Cluster of three shards or more, without replicas")
	}
	if err := errors.Join(d.setFailureTimeout(ctx, timeout), primary.Kill(ctx)); err != nil {
		return err
	}
	for _, n := range running(d.nodes) {
		if err := await(ctx, "the shard to be declared dead", func() error { return n.expect(ctx, "master,fail ", "CLUSTER", "NODES") }); err != nil {
			return err
		}
	}
	return d.setFailureTimeout(ctx, DefaultFailureTimeout)
}

// RestartShard starts the primary that KillShard killed, empty, and returns when the Cluster has taken it back.
func (d *Deployment) RestartShard(ctx context.Context, primary *Node) error {
	// A primary counts as dead for twice the timeout, even if it answers.
	if err := errors.Join(d.setFailureTimeout(ctx, time.Second), primary.Restart(ctx)); err != nil {
		return err
	}
	for _, n := range running(d.nodes) {
		if err := await(ctx, "the shard to be taken back", func() error { return n.expect(ctx, "cluster_slots_fail:0", "CLUSTER", "INFO") }); err != nil {
			return err
		}
	}
	return errors.Join(d.setFailureTimeout(ctx, DefaultFailureTimeout), d.awaitCluster(ctx))
}

func (d *Deployment) setFailureTimeout(ctx context.Context, timeout time.Duration) error {
	ms := strconv.FormatInt(timeout.Milliseconds(), 10)
	switch d.opts.Topology {
	case Sentinel:
		return d.awaitSentinels(ctx, "take the timeout", func(sentinel *Node) error {
			return sentinel.admin.Do(ctx, "SENTINEL", "SET", MasterName, "down-after-milliseconds", ms).Err()
		})
	case Cluster:
		var errs []error
		for _, n := range running(d.nodes) {
			errs = append(errs, n.admin.ConfigSet(ctx, "cluster-node-timeout", ms).Err())
		}
		return errors.Join(errs...)
	}
	return errors.New("server: only Sentinel and Cluster detect failures")
}

// killPrimary also ends a CutReplication, so that the replicas can follow a successor.
func (d *Deployment) killPrimary(ctx context.Context, primary *Node) (replicas []*Node, err error) {
	if replicas, err = d.needReplicas(primary); err != nil {
		return nil, err
	}
	errs := []error{primary.Kill(ctx)}
	for _, replica := range replicas {
		errs = append(errs, replica.setReplicationLogin(ctx, "", ""))
	}
	return replicas, errors.Join(errs...)
}

func (d *Deployment) awaitFailover(ctx context.Context, old *Node) (*Node, error) {
	successor, err := d.awaitPromotion(ctx, old)
	if err != nil {
		return nil, err
	}
	return successor, d.AwaitAgreement(ctx)
}

// awaitPromotion waits until a replica of old is a primary, and notes that the others are to follow it.
func (d *Deployment) awaitPromotion(ctx context.Context, old *Node) (successor *Node, err error) {
	err = await(ctx, "a promotion", func() (err error) {
		successor, err = d.promotedReplica(ctx, old)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, n := range append(d.following(old), old) {
		n.master = successor
	}
	successor.master = nil
	return successor, nil
}

func (d *Deployment) promotedReplica(ctx context.Context, old *Node) (*Node, error) {
	for _, replica := range d.Replicas(old) {
		if replica.expect(ctx, "role:master", "INFO", "replication") == nil {
			return replica, nil
		}
	}
	return nil, fmt.Errorf("no replica of %s is a primary", old.Addr())
}
