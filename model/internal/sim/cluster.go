package sim

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// StartOnCluster adds an instance whose client has a fixed map of slots. All its connections
// end in this network, whose Redis must tell by the keys which primary a command is for.
func (n *Network) StartOnCluster(name string, store resicache.StoreOptions, slots []redis.ClusterSlot) *Instance {
	in := &Instance{Name: name, network: n}
	in.client = ClusterClient(ClientOptions(in.dial), func() []redis.ClusterSlot { return slots })
	in.Store = must(resicache.NewStore(in.client, store))
	n.instances = append(n.instances, in)
	return in
}

// ClusterClient has the options of a plain client, and gets its map from slots.
func ClusterClient(o *redis.Options, slots func() []redis.ClusterSlot) *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return slots(), nil },
		Dialer:       o.Dialer, Protocol: o.Protocol, DisableIdentity: true, MaintNotificationsConfig: o.MaintNotificationsConfig,
		MinRetryBackoff: o.MinRetryBackoff, MaxRetryBackoff: o.MaxRetryBackoff,
		ReadBufferSize: o.ReadBufferSize, WriteBufferSize: o.WriteBufferSize, PoolSize: o.PoolSize, PipelinePoolSize: o.PipelinePoolSize,
	})
}
