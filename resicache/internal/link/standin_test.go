package link

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// testTimeouts lie on both sides of every fixed time in the link but the overlap's.
var testTimeouts = []time.Duration{20 * ms, testTimeout, 16 * time.Second}

// standIn answers for a primary that already has this view, without the cost of a probe or of Lua.
// It applies to what is sent in the background. Each pipeline gets good replies, which serve may delay or spoil.
func standIn(s *shard, view *View, serve func(context.Context, []redis.Cmder)) {
	s.view.Store(view)
	s.link.keysUnchanged.Store(true)
	s.unhooked = func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			answerWell(view, cmd)
		}
		serve(ctx, cmds)
		return nil
	}
}

// answerWell echoes the keys of a lookup or of an echoing script, and passes the view's check.
func answerWell(view *View, cmd redis.Cmder) {
	var texts []string
	var values []any
	for _, key := range keysOf(cmd) {
		texts = append(texts, echoed(key))
		values = append(values, echoed(key))
	}
	switch cmd := cmd.(type) {
	case *redis.StringSliceCmd:
		cmd.SetVal(texts)
	case *redis.Cmd:
		switch {
		case cmd.Name() == "get":
			cmd.SetVal(texts[0])
		case values != nil:
			cmd.SetVal(values)
		default:
			cmd.SetVal("S")
		}
	case *redis.StringCmd:
		if cmd.Name() == "info" {
			cmd.SetVal(replicationSection("master", view.record.Identity, "00000000", view.needsReplicas))
		} else {
			cmd.SetVal(view.record.Text)
		}
	}
}

// replicationSection is INFO replication as Redis words it. Its ids begin with these identities.
func replicationSection(role, identity, former string, needsReplicas bool) string {
	lines := []string{"# Replication", "role:" + role, "connected_slaves:1"}
	if needsReplicas {
		lines = append(lines, "min_slaves_good_slaves:1")
	}
	rest := strings.Repeat("0", 32)
	lines = append(lines, "master_failover_state:no-failover", "master_replid:"+identity+rest, "master_replid2:"+former+rest)
	return strings.Join(lines, "\r\n") + "\r\n"
}

// uncheckedView has calls sent with no check, and a probe only read the clock.
func uncheckedView(s *shard) *View { return &View{embedded: true, perKey: s.link.IsCluster()} }

// fencedViews has a view of every kind whose replies are checked, by name.
func fencedViews() map[string]*View {
	views := map[string]*View{}
	for _, source := range []string{"INFO", "the witness", "the witness behind a proxy"} {
		for _, needsReplicas := range []bool{false, true} {
			for _, perKey := range []bool{false, true} {
				name := fmt.Sprintf("by %s, needs replicas: %t, per key: %t", source, needsReplicas, perKey)
				views[name] = &View{
					fenced: true, byInfo: source == "INFO", named: source != "the witness", needsReplicas: needsReplicas, perKey: perKey,
					record:    wire.Record{Text: "primary1 token times", Identity: "primary1", Token: "token"},
					recordKey: "record", witness: lua.Witness("token"),
				}
			}
		}
	}
	return views
}

// onEachTopology runs a test on the only primary, and on the primary of a Cluster that has keyOfA.
func onEachTopology(t *testing.T, test func(*fixture, *shard)) {
	onPrimary(t, func(f *fixture) { test(f, f.link.only) })
	onCluster(t, func(c *cluster) { test(c.fixture, c.shard(addrA)) })
}

// failPipeline leaves the replies in place: one that comes with an error must not count.
func failPipeline(cmds []redis.Cmder, err error) {
	for _, cmd := range cmds {
		cmd.SetErr(err)
	}
}

func keysOfPipeline(cmds []redis.Cmder) (keys []string) {
	for _, cmd := range cmds {
		keys = append(keys, keysOf(cmd)...)
	}
	return keys
}
