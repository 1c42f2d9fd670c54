package main

// The checks that ask a server what the library does not, or could ask only at a cost.

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const oldestMajorVersion = 7

// checkServer goes by HELLO, which no ACL denies.
func (s *session) checkServer(ctx context.Context, p primary) finding {
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	if err := p.Process(ctx, hello); err != nil {
		return warn("it does not answer HELLO, so it is a proxy, or older than Redis 6.2", "Make sure of Redis 7.0 or Valkey 8, or later.")
	}
	said := hello.Val()
	version := fmt.Sprint(said["version"])
	name := fmt.Sprint(said["server"], " ", version)
	majorText, _, _ := strings.Cut(version, ".")
	major, _ := strconv.Atoi(majorText)
	switch {
	case said["mode"] == "sentinel":
		return fail(name+" is a Sentinel", "Add ?master_name=NAME to the URL.")
	case said["role"] == "replica":
		return fail(name+" is a replica, which may be stale", "Connect to the primary.")
	case major < oldestMajorVersion:
		return fail(name+" is too old", "Use Redis 7.0 or Valkey 8, or later.")
	case s.cluster:
		return ok(fmt.Sprintf("%s, a Cluster of %s", name, count(len(s.primaries), "shard")))
	}
	return ok(name + ", a primary")
}

// checkKeyPatterns reads a key of a new name, which only a pattern for the whole namespace allows.
func (s *session) checkKeyPatterns(ctx context.Context, p primary) finding {
	pattern := s.namespace() + ":*"
	err := p.Get(ctx, s.unusedKey(p)).Err()
	if redis.IsPermissionError(err) {
		return fail("the user may not GET every key of "+pattern, "Allow ~"+pattern+" and +get, or give the service's namespace with -namespace.")
	}
	return ok("the user may read " + pattern) // any other failure shows in the calls of the library
}

func checkMemory(ctx context.Context, p primary) finding {
	memory := p.InfoMap(ctx, "memory").Val()["Memory"]
	policy := memory["maxmemory_policy"]
	limit, _ := strconv.ParseUint(memory["maxmemory"], 10, 64)
	used, _ := strconv.ParseUint(memory["used_memory"], 10, 64)
	switch {
	case policy == "":
		return warn("without INFO, the eviction policy is unknown", "Check that maxmemory-policy is not volatile-ttl, and that there is headroom.")
	case limit == 0:
		return ok("no maxmemory, so nothing is evicted")
	case policy == "volatile-ttl":
		return warn("volatile-ttl evicts leases and write marks first, and a lost mark costs P2", "Set maxmemory-policy to allkeys-lru or volatile-lru.")
	case used < limit-limit/10:
		return ok(fmt.Sprintf("%s, with %d%% of maxmemory in use", policy, 100*used/limit))
	case policy == "noeviction":
		return warn("over 90% of maxmemory is in use, and with noeviction a full server caches nothing new", "Raise maxmemory, or shorten the TTLs.")
	}
	return warn("over 90% of maxmemory is in use, so "+policy+" may evict a write mark, which costs P2", "Raise maxmemory, or shorten the TTLs.")
}

func (s *session) checkFailover(ctx context.Context, p primary) finding {
	replication := p.InfoMap(ctx, "replication").Val()["Replication"]
	_, needsReplicas := replication["min_slaves_good_slaves"]
	switch {
	case s.settings.store.NoFailoverFence:
		return warn("with NoFailoverFence, a failover can bring back invalidated values until their TTL", "Connect to the primaries themselves, and leave that option unset.")
	case replication == nil:
		return warn("without INFO, primaries are told apart by a script, and SCRIPT FLUSH empties the cache", "Allow +info, if the server has it.")
	case !s.cluster && !needsReplicas && replication["connected_slaves"] != "0":
		return warn("if a partition cuts this primary off, it goes on taking writes, and reads can be stale", "Set min-replicas-to-write 1.")
	}
	return ok("INFO tells this primary from any other")
}

// checkScan asks for one page. A real Clear would walk every key of the server.
func (s *session) checkScan(ctx context.Context, p primary) finding {
	if err := p.Scan(ctx, 0, s.namespace()+":*", 1).Err(); err != nil {
		return warn("Clear would fail, as SCAN does: "+err.Error(), "Allow +scan, and connect without a proxy; or use tags in place of Clear.")
	}
	if s.cluster {
		if err := p.ClusterNodes(ctx).Err(); err != nil {
			return warn("Clear would fail, as CLUSTER NODES does: "+err.Error(), "Allow +cluster|nodes.")
		}
	}
	return ok("the server answers SCAN")
}
