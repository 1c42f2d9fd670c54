package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var (
	// grantScripts are steps of Set and Refresh, which reads take too.
	grantScripts = []*lua.Script{lua.Acquire, lua.Fill, lua.Release}
	stepScripts  = append([]*lua.Script{lua.Mark, lua.Unmark, lua.Invalidate, lua.TagRenew, lua.BloomAdd, lua.BloomDiscard, lua.Announce}, grantScripts...)
)

func usesGrant(step string) bool {
	return slices.ContainsFunc(grantScripts, func(script *lua.Script) bool { return script.Name == step })
}

// stepper is a client hook that takes pipelines apart, as a Cluster does, and leaves it to a test to send each step of a write.
type stepper struct {
	take atomic.Pointer[func(step string, send func() error) error]
}

// steppedStore loads the scripts too, or each step would begin with a NOSCRIPT.
func (w *world) steppedStore(o storeOptions) (*node, *stepper) {
	for _, script := range stepScripts {
		if !w.redis.ScriptExists(w.ctx, script.SHA).Val()[0] {
			ok(w, w.redis.ScriptLoad(w.ctx, script.Source).Err())
		}
	}
	s, hooked := &stepper{}, *w
	hooked.connect = func(n *node, alter func(*redis.UniversalOptions)) {
		w.connect(n, alter)
		n.client.AddHook(s)
	}
	return hooked.store(o), s
}

// stepOf returns "" for a command that is no step of a write.
func stepOf(cmd redis.Cmder) string {
	for _, script := range stepScripts {
		if cmd.Name() == "evalsha" && cmd.Args()[1] == script.SHA {
			return script.Name
		}
	}
	if cmd.Name() == "scan" {
		return "scan"
	}
	return ""
}

func (s *stepper) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *stepper) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (s *stepper) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		hideKeys(cmds)
		take := s.take.Load()
		if take == nil {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			send := func() error { return next(context.WithoutCancel(ctx), []redis.Cmder{cmd}) }
			if step := stepOf(cmd); step == "" {
				cmd.SetErr(send())
			} else {
				cmd.SetErr((*take)(step, send))
			}
		}
		return nil
	}
}

// hideKeys makes the hook look like one that rewrites keys, so that the store sends its retries through it too.
func hideKeys(cmds []redis.Cmder) {
	const firstKey = 3
	for _, cmd := range cmds {
		if args := cmd.Args(); cmd.Name() == "eval" && len(args) > firstKey {
			args[firstKey] = fmt.Append(nil, args[firstKey])
		}
	}
}
