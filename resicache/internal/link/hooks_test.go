package link

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

type callerKey struct{}

func TestHooksSeeTheFirstCallerOfABatchWhoIsNotInTheBackground(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		for _, ctx := range []context.Context{background, context.WithValue(f.Context(), callerKey{}, 1), context.WithValue(f.Context(), callerKey{}, 2)} {
			bt.add(ctx, wire.Lookup("k", 0), true)
		}
		expect.Same(f, "the caller", bt.queue[0].context(f.Context()).Value(callerKey{}), 1)
		expect.Same(f, "a value that the sender has too", bt.queue[0].context(context.WithValue(f.Context(), callerKey{}, 3)).Value(callerKey{}), 3)
	})
}

func TestOnlyAProbeWithItsKeyUnchangedLetsCommandsPassTheHooks(t *testing.T) {
	record := wire.RecordKey("rc", 0)
	for i, args := range [][]any{{"eval", "", 1, record}, {"eval", "", 1, "app:" + record}, {"evalsha", "", 1, record}, {"eval", "", 0}} {
		s := &shard{link: &Link{Config: Config{Namespace: "rc"}}}
		hook := s.lastHook(func(context.Context, []redis.Cmder) error { return nil })
		_ = hook(t.Context(), []redis.Cmder{redis.NewCmd(t.Context(), args...)})
		expect.Same(t, "keys are known to be unchanged", []bool{s.link.keysUnchanged.Load(), s.unhooked != nil}, []bool{i == 0, true})
	}
}

func TestEachLinkOfAClusterClientPassesTheHooksThatCameBeforeIt(t *testing.T) {
	onCluster(t, func(c *cluster) {
		seen := 0
		c.link.cluster.AddHook(pipelineHook{func(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
			return func(ctx context.Context, cmds []redis.Cmder) error {
				seen += len(keysOf(cmds[0]))
				return next(ctx, cmds)
			}
		}})
		c.open(c.link.cluster)
		expect.Same(c, "a primary's own pipeline is known", c.shard(addrA).unhooked != nil, true)
		expect.Is(c, "a lookup", c.lookUp(keyOfA).Err, nil)
		expect.Same(c, "the lookups that the hook saw", seen, 1)
	})
}

func TestLookupsAndScriptsNeverShareABatch(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		lookup, script := f.link.submit(f.Context(), wire.Lookup("k", 0), true, nil), f.link.submit(f.Context(), wire.Invalidate.OfEntry("k"), true, nil)
		expect.Same(f, "their batchers", lookup.batch.batcher == &f.link.only.lookups && script.batch.batcher == &f.link.only.scripts, true)
	})
}

func TestANodesAccountIsReadAsFarAsItIsWellFormed(t *testing.T) {
	h := parseHolding(strings.Join([]string{
		"a line that is too short",
		"b 127.0.0.1:2@0, master - 0 0 0 connected",
		"c 127.0.0.1:3@0,host master - 0 0 0 connected",
		"a 127.0.0.1:1@0 myself,master - 0 0 0 connected 1-2 x-5 7 [1->-b] [2->-c] [7-<-b]",
	}, "\n"))
	expect.Same(t, "its slots", h.slots[:8], []uint8{0, owns, owns, 0, 0, 0, 0, owns | keeps})
	expect.Same(t, "their targets", h.targets, map[int]target{1: {"b", address{byIP: "127.0.0.1:2"}}, 2: {"c", address{"127.0.0.1:3", "host:3"}}})
}
