package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

func (d *Deployment) startCluster(ctx context.Context, ports []int) error {
	err := d.startNodes(ctx, ports,
		"cluster-enabled yes",
		"cluster-announce-ip 127.0.0.1",
		fmt.Sprintf("cluster-node-timeout %d", DefaultFailureTimeout.Milliseconds()),
		"cluster-replica-validity-factor 0",
		"cluster-require-full-coverage no")
	if err != nil {
		return err
	}
	shards := d.opts.Shards
	for i, n := range d.nodes {
		n.clusterID, err = n.admin.ClusterMyID(ctx).Result()
		errs := []error{err, n.admin.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err()}
		if i < shards {
			errs = append(errs, n.admin.ClusterAddSlotsRange(ctx, i*slots/shards, (i+1)*slots/shards-1).Err())
		}
		for _, earlier := range d.nodes[:i] { // every pair meets, rather than waiting for gossip
			errs = append(errs, n.admin.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", earlier.port).Err())
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	if err := d.attachReplicas(ctx); err != nil {
		return err
	}
	return d.awaitCluster(ctx)
}

// rejoinCluster brings old back under a new identity. Its own nodes.conf will not do: Valkey 8.1 refuses
// to start from one that was saved before gossip had settled the shard IDs.
func (d *Deployment) rejoinCluster(ctx context.Context, old *Node) error {
	formerID := old.clusterID
	old.config += "cluster-config-file " + rand.Text() + ".conf\n"
	if err := old.Restart(ctx); err != nil {
		return err
	}
	var err error
	if old.clusterID, err = old.admin.ClusterMyID(ctx).Result(); err != nil {
		return err
	}
	for _, n := range d.nodes {
		if n == old || n.down {
			continue
		}
		_ = n.admin.ClusterForget(ctx, formerID).Err() // it may have heard already, or never have known it
		if err := old.admin.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", n.port).Err(); err != nil {
			return err
		}
	}
	if err := d.Follow(ctx, old, old.master); err != nil {
		return err
	}
	return d.awaitCluster(ctx)
}

// promoteByVote starts a manual failover, once gossip has told every primary whose replica this is.
// One that does not know yet would ignore the request, which is not repeated.
func (d *Deployment) promoteByVote(ctx context.Context, replica *Node) error {
	for _, voter := range running(d.Primaries()) {
		err := await(ctx, "the Cluster to know the replica", func() error {
			return voter.expect(ctx, replica.clusterID, "CLUSTER", "REPLICAS", replica.master.clusterID)
		})
		if err != nil {
			return err
		}
	}
	return replica.admin.Do(ctx, "CLUSTER", "FAILOVER").Err()
}

// awaitCluster waits until every running node serves and knows every primary.
func (d *Deployment) awaitCluster(ctx context.Context) error {
	return await(ctx, "the Cluster to agree", func() error {
		for _, n := range d.nodes {
			if n.down {
				continue
			}
			if err := n.expect(ctx, "cluster_state:ok", "CLUSTER", "INFO"); err != nil {
				return err
			}
			ranges, err := n.slots(ctx)
			if err != nil {
				return err
			}
			served := 0
			for _, r := range ranges {
				if d.primaryAt(r.Nodes[0].Addr) != nil {
					served += r.End - r.Start + 1
				}
			}
			if served != slots {
				return fmt.Errorf("%s knows the primaries of %d slots", n.Addr(), served)
			}
		}
		return nil
	})
}

func (n *Node) slots(ctx context.Context) ([]redis.ClusterSlot, error) {
	return n.admin.ClusterSlots(ctx).Result() //nolint:staticcheck // it is what clients ask, and Redis 6.2 has nothing else
}

func (d *Deployment) primaryAt(addr string) *Node {
	for _, n := range d.Primaries() {
		if n.Addr() == addr {
			return n
		}
	}
	return nil
}

// owner returns the slot of key and the primary that serves it.
func (d *Deployment) owner(ctx context.Context, key string) (int, *Node, error) {
	asked := d.nodes[max(0, slices.IndexFunc(d.nodes, func(n *Node) bool { return !n.down }))]
	slot, err := asked.admin.ClusterKeySlot(ctx, key).Result()
	if err != nil {
		return 0, nil, err
	}
	ranges, err := asked.slots(ctx)
	for _, r := range ranges {
		if n := d.primaryAt(r.Nodes[0].Addr); n != nil && r.Start <= int(slot) && int(slot) <= r.End {
			return int(slot), n, nil
		}
	}
	return 0, nil, errors.Join(fmt.Errorf("server: slot %d has no primary", slot), err)
}

// Reshard moves the slot of key, with all its keys, to the next primary, as redis-cli does.
// midway, if not nil, runs while the slot is open on both nodes, before and after the keys move.
func (d *Deployment) Reshard(ctx context.Context, key string, midway func()) error {
	if d.opts.Topology != Cluster || d.opts.Shards < 2 {
		return errors.New("server: Reshard needs a Cluster of two shards or more")
	}
	if midway == nil {
		midway = func() {}
	}
	slot, from, err := d.owner(ctx, key)
	if err != nil {
		return err
	}
	primaries := d.Primaries()
	to := primaries[(slices.Index(primaries, from)+1)%len(primaries)]
	setSlot := func(on *Node, state string, peer *Node) error {
		return on.admin.Do(ctx, "CLUSTER", "SETSLOT", slot, state, peer.clusterID).Err()
	}
	if err := errors.Join(setSlot(to, "IMPORTING", from), setSlot(from, "MIGRATING", to)); err != nil {
		return err
	}
	midway()
	if err := migrate(ctx, slot, from, to); err != nil {
		return err
	}
	midway()
	errs := []error{setSlot(to, "NODE", to), setSlot(from, "NODE", to)}
	for _, other := range primaries {
		if other != to && other != from {
			errs = append(errs, setSlot(other, "NODE", to))
		}
	}
	return errors.Join(errs...)
}

func migrate(ctx context.Context, slot int, from, to *Node) error {
	for {
		keys, err := from.admin.ClusterGetKeysInSlot(ctx, slot, 100).Result()
		if err != nil || len(keys) == 0 {
			return err
		}
		command := []any{"MIGRATE", "127.0.0.1", to.port, "", 0, 5000, "KEYS"}
		for _, key := range keys {
			command = append(command, key)
		}
		if err := from.admin.Do(ctx, command...).Err(); err != nil {
			return err
		}
	}
}
