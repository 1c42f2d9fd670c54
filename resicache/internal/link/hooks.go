package link

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A client's hooks see every command that is sent for a caller, with that caller's context.
// Commands that nobody asked for pass them by, or each heartbeat would start a trace.
// That is safe only once the hooks have been seen to leave keys as they are.

type backgroundKey struct{}

// Background returns a context for commands that no caller waits for. It never ends.
func Background() context.Context { return background }

var background = context.WithValue(context.Background(), backgroundKey{}, true)

func inBackground(ctx context.Context) bool { return ctx.Value(backgroundKey{}) != nil }

// onBehalf ends as its Context does, and also has the values of a caller's.
type onBehalf struct {
	context.Context
	caller context.Context
}

func (c onBehalf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.caller.Value(key)
}

// send runs commands in order, on one connection to the primary. Each keeps its own error.
func (s *shard) send(ctx context.Context, cmds ...redis.Cmder) {
	l := s.link
	switch {
	case l.keysUnchanged.Load() && inBackground(ctx):
		_ = s.unhooked(ctx, cmds)
	case l.cluster != nil:
		_ = pipeline(context.WithValue(ctx, l.toShard, s), l.cluster, cmds)
	default:
		_ = pipeline(ctx, s.rdb, cmds)
	}
}

func pipeline(ctx context.Context, rdb redis.UniversalClient, cmds []redis.Cmder) error {
	pipe := rdb.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...) // it only queues them
	_, err := pipe.Exec(ctx)
	return err
}

// pipelineHook is a redis.Hook of pipelines alone.
type pipelineHook struct {
	wrap func(next redis.ProcessPipelineHook) redis.ProcessPipelineHook
}

func (pipelineHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (pipelineHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h pipelineHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return h.wrap(next)
}

// lastHook goes on the shard's own copy of the client, after the user's hooks.
func (s *shard) lastHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	if s.unhooked == nil { // the second call is for transactions
		s.unhooked = next
	}
	return func(ctx context.Context, cmds []redis.Cmder) error {
		l := s.link
		if !l.keysUnchanged.Load() && slices.ContainsFunc(cmds, l.hasRecordKey) {
			l.keysUnchanged.Store(true)
		}
		return next(ctx, cmds)
	}
}

// hasRecordKey recognises a probe's script whose key no hook has rewritten.
func (l *Link) hasRecordKey(cmd redis.Cmder) bool {
	const firstKey = 3 // after EVAL, the script and the number of keys
	args := cmd.Args()
	if cmd.Name() != "eval" || len(args) <= firstKey {
		return false
	}
	key, _ := args[firstKey].(string)
	return wire.IsRecordKey(l.Namespace, key)
}

// shardKey is the context key under which a link's pipelines name their shard. It has
// a size so that each link's differs: each must pass the hooks that came before its own.
type shardKey struct{ _ byte }

// lastHook goes on a Cluster client, after the user's hooks. It takes our pipelines to their shard:
// go-redis would follow a redirect for each command alone, and part it from its check.
func (k *shardKey) lastHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if s, ours := ctx.Value(k).(*shard); ours {
			return pipeline(ctx, s.rdb, cmds)
		}
		return next(ctx, cmds)
	}
}
