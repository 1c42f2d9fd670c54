package server

import (
	"cmp"
	"errors"
	"fmt"
)

// Topology is the shape of a deployment.
type Topology string

// The topologies, with their default sizes.
const (
	Standalone Topology = "standalone" // one server
	Sentinel   Topology = "sentinel"   // a primary, a replica and a Sentinel
	Cluster    Topology = "cluster"    // three primaries, and with Options.Replicas a replica of each
)

// MasterName is the name under which Sentinel knows the primary.
const MasterName = "chaos"

// The login of the user that Options.ACL describes.
const (
	User     = "app"
	Password = "chaos"
)

// Options describe a deployment. The zero value is one redis-server process.
type Options struct {
	// Topology defaults to Standalone.
	Topology Topology
	// Shards is the number of primaries. It defaults to 3 for a Cluster, and otherwise to 1.
	// Those of a Standalone know nothing of each other, as behind a routing proxy.
	Shards int
	// Replicas gives each Cluster primary a replica, which Failover needs.
	Replicas bool
	// ReplicaCount is the number of replicas of each primary, in any topology. It defaults to 1 for
	// Sentinel, and for a Cluster with Replicas.
	ReplicaCount int
	// Sentinels is the number of Sentinels, of which a majority is the quorum. It defaults to 1.
	Sentinels int
	// ACL holds command rules, such as "+@all -@dangerous". If set, ClientOptions logs in as User, who has
	// those and every key and channel. Node.Admin keeps all rights.
	ACL string
	// TLS makes every server speak only TLS, with a certificate that is made for this deployment.
	TLS bool
	// Launcher defaults to Processes{}.
	Launcher Launcher
	// Config holds extra redis.conf lines for the data nodes.
	Config []string
}

func (o Options) withDefaults() (Options, error) {
	if o.Launcher == nil {
		o.Launcher = Processes{}
	}
	o.Topology = cmp.Or(o.Topology, Standalone)
	switch o.Topology {
	case Standalone:
		o.Shards = cmp.Or(o.Shards, 1)
	case Sentinel:
		o.Shards = cmp.Or(o.Shards, 1)
		o.ReplicaCount = cmp.Or(o.ReplicaCount, 1)
		o.Sentinels = cmp.Or(o.Sentinels, 1)
	case Cluster:
		o.Shards = cmp.Or(o.Shards, 3)
		if o.Replicas {
			o.ReplicaCount = cmp.Or(o.ReplicaCount, 1)
		}
	default:
		return o, fmt.Errorf("server: unknown Topology %q", o.Topology)
	}
	_, fake := o.Launcher.(Miniredis)
	switch {
	case min(o.Shards, o.ReplicaCount, o.Sentinels) < 0:
		return o, errors.New("server: Shards, ReplicaCount and Sentinels must not be negative")
	case o.Topology == Sentinel && o.Shards > 1:
		return o, errors.New("server: the Sentinel topology has one shard")
	case o.Topology != Sentinel && o.Sentinels > 0:
		return o, errors.New("server: Sentinels needs the Sentinel topology")
	case fake && (o.Topology != Standalone || o.ACL != "" || o.TLS):
		return o, ErrUnsupported
	}
	return o, nil
}
