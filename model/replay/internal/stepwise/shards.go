package stepwise

import (
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// The second shard has only the slot of this hash tag.
const secondShardTag, secondShardSlot, lastSlot = "{1}", 9842, 16383

var twoShards = []redis.ClusterSlot{
	{Start: 0, End: secondShardSlot - 1, Nodes: []redis.ClusterNode{{Addr: "first:6379"}}},
	{Start: secondShardSlot, End: secondShardSlot, Nodes: []redis.ClusterNode{{Addr: "second:6379"}}},
	{Start: secondShardSlot + 1, End: lastSlot, Nodes: []redis.ClusterNode{{Addr: "first:6379"}}},
}

// shards is a Cluster whose first shard never fails. The second has the servers
// a and b, and each instance reaches one of them. It implements sim.Redis.
type shards struct {
	first   *sim.Memory
	second  map[string]*sim.Memory
	reaches map[string]string // by instance
	picked  *sim.Memory
}

func newShards(servers []*sim.Memory) *shards {
	for _, server := range servers {
		server.Do(nil, "flushall")
	}
	return &shards{
		first: servers[0], picked: servers[0],
		second:  map[string]*sim.Memory{"a": servers[1], "b": servers[2]},
		reaches: map[string]string{},
	}
}

// Do runs a command on the server that was picked last.
func (s *shards) Do(publish func(channel, message string) int, args ...string) []byte {
	return s.picked.Do(publish, args...)
}

func (s *shards) pick(request *sim.Request) {
	inSecond := func(key string) bool { return strings.Contains(key, secondShardTag) }
	s.picked = s.first
	if slices.ContainsFunc(request.Commands, func(c *sim.Command) bool { return slices.ContainsFunc(c.Keys, inSecond) }) {
		s.picked = s.second[s.reaches[request.From.Name]]
	}
}
