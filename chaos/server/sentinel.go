package server

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

func (d *Deployment) startSentinel(ctx context.Context, ports []int, config []string) error {
	if err := d.startNodes(ctx, ports[:2], config); err != nil {
		return err
	}
	primary, replica := d.nodes[0], d.nodes[1]
	if err := d.follow(ctx, replica, primary); err != nil {
		return err
	}
	d.sentinel = newNode(d.host, ports[2],
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1", MasterName, primary.port),
		fmt.Sprintf("sentinel down-after-milliseconds %s %d", MasterName, failureTimeout.Milliseconds()),
		fmt.Sprintf("sentinel failover-timeout %s 5000", MasterName))
	if err := d.host.Start(ctx, ports[2], d.sentinel.config, "--sentinel"); err != nil {
		return err
	}
	if err := d.sentinel.awaitUp(ctx); err != nil {
		return err
	}
	return await(ctx, "Sentinel to find the replica", func() error {
		return d.sentinel.expect(ctx, "master-link-status ok", "SENTINEL", "REPLICAS", MasterName)
	})
}

func (d *Deployment) promoteBySentinel(ctx context.Context, replica *Node) error {
	return await(ctx, "Sentinel to promote the replica", func() error {
		err := d.sentinel.expect(ctx, "port "+strconv.Itoa(replica.port)+" ", "SENTINEL", "MASTER", MasterName)
		if err != nil && replica.expect(ctx, "role:slave", "INFO", "replication") == nil {
			// Refused while one is under way, and until Sentinel has heard from a replica that came back.
			err = errors.Join(err, d.sentinel.admin.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err())
		}
		return err
	})
}
