package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Sentinels returns the Sentinels. The first leads each Failover and Switchover.
func (d *Deployment) Sentinels() []*Node { return d.sentinels }

func (d *Deployment) startSentinels(ctx context.Context, ports []int) error {
	quorum := len(ports)/2 + 1
	for _, port := range ports {
		sentinel := d.newNode(port,
			fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d %d", MasterName, d.nodes[0].port, quorum),
			fmt.Sprintf("sentinel down-after-milliseconds %s %d", MasterName, DefaultFailureTimeout.Milliseconds()),
			fmt.Sprintf("sentinel failover-timeout %s 5000", MasterName))
		d.sentinels = append(d.sentinels, sentinel)
		if err := d.host.Start(ctx, port, sentinel.config, "--sentinel"); err != nil {
			return err
		}
		if err := sentinel.awaitUp(ctx); err != nil {
			return err
		}
	}
	return d.awaitSentinels(ctx, "find the replicas and each other", func(sentinel *Node) error {
		replicas, err := sentinel.admin.Do(ctx, "SENTINEL", "REPLICAS", MasterName).Result()
		if err != nil {
			return err
		}
		if linked := strings.Count(fmt.Sprint(replicas), "master-link-status ok"); linked < d.opts.ReplicaCount {
			return fmt.Errorf("%s knows %d replicas", sentinel.Addr(), linked)
		}
		return sentinel.expect(ctx, fmt.Sprintf("num-other-sentinels %d ", len(ports)-1), "SENTINEL", "MASTER", MasterName)
	})
}

// awaitSentinels waits until check passes for each running Sentinel.
func (d *Deployment) awaitSentinels(ctx context.Context, what string, check func(sentinel *Node) error) error {
	for _, sentinel := range running(d.sentinels) {
		if err := await(ctx, "Sentinel to "+what, func() error { return check(sentinel) }); err != nil {
			return err
		}
	}
	return nil
}

// promoteBySentinel asks for a failover until a replica of primary has been promoted.
func (d *Deployment) promoteBySentinel(ctx context.Context, primary *Node) error {
	return await(ctx, "Sentinel to promote a replica", func() error {
		_, err := d.promotedReplica(ctx, primary)
		if err == nil {
			return nil
		}
		// Refused while one is under way, and until Sentinel has heard from a replica that came back.
		refusal := d.sentinels[0].admin.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err()
		return errors.Join(err, refusal)
	})
}
