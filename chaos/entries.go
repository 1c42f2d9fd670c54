package chaos

import (
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
)

// entriesOf returns the Redis keys on node whose names contain the row's, each with its content.
func (t *trial) entriesOf(node *server.Node, row string) map[string]string {
	names, err := node.Admin().Keys(t.ctx, "*"+row+"*").Result()
	t.must(err)
	entries := map[string]string{}
	for _, name := range names {
		content, err := node.Admin().Dump(t.ctx, name).Result()
		if !errors.Is(err, redis.Nil) {
			t.must(err)
			entries[name] = content
		}
	}
	return entries
}

// evictRows deletes the standalone server's keys whose names contain one of the rows'.
func (t *trial) evictRows(rows []string) {
	node := t.servers.Nodes()[0]
	for _, row := range rows {
		for name := range t.entriesOf(node, row) {
			t.must(node.Admin().Del(t.ctx, name).Err())
		}
	}
	t.fault("keys evicted")()
}

// locate returns the primary that holds a cached row, and the name of its Redis key.
func (t *trial) locate(row string) (*server.Node, string) {
	for _, node := range t.servers.Primaries() {
		for name := range t.entriesOf(node, row) {
			return node, name
		}
	}
	t.lacks("it needs a row's key in the name of its Redis key, and no name has " + row)
	return nil, ""
}

// locatableKeys is newKeys for rows that are to be located: no name contains another.
func locatableKeys(in *instance, prefix string, n int) []string {
	keys := workload{instances: []*instance{in}}.newKeys(prefix, n)
	for i := range keys {
		keys[i] += "-end"
	}
	return keys
}
