package resicache_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// tap is a client hook that sees each command after its reply, and before the store does.
type tap struct {
	see    atomic.Pointer[func(redis.Cmder)]
	around atomic.Pointer[func(cmds []redis.Cmder, send func() error) error]
}

// intercept leaves the sending of each round trip to a function.
func (t *tap) intercept(around func(cmds []redis.Cmder, send func() error) error) {
	t.around.Store(&around)
}

func (t *tap) pass(cmds []redis.Cmder, send func() error) error {
	defer t.show(cmds...)
	if around := t.around.Load(); around != nil {
		return (*around)(cmds, send)
	}
	return send()
}

func (t *tap) watch(see func(redis.Cmder)) { t.see.Store(&see) }

func (t *tap) show(cmds ...redis.Cmder) {
	if see := t.see.Load(); see != nil {
		for _, cmd := range cmds {
			(*see)(cmd)
		}
	}
}

func (t *tap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (t *tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return t.pass([]redis.Cmder{cmd}, func() error { return next(ctx, cmd) })
	}
}

func (t *tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return t.pass(cmds, func() error { return next(ctx, cmds) })
	}
}

// givesUp makes a write fail by its caller's leaving, in a bubble, and lets what it sent arrive.
// A context that has ended is not enough: the reply may be there before the write looks at it.
func (n *node) givesUp(write func(context.Context) error) {
	n.w.Helper()
	n.tap.intercept(func(_ []redis.Cmder, send func() error) error {
		time.Sleep(time.Microsecond)
		return send()
	})
	is(n.w, write(cancelled(n.w.ctx)), resicache.ErrNotInvalidated)
	n.tap.around.Store(nil)
	synctest.Sleep(time.Microsecond)
}

// holdReply holds the next reply about a key, once Redis has given it.
func (n *node) holdReply(key string) *gate { return n.holdReplyWith(id(key)) }

func (n *node) holdReplyWith(argument string) *gate {
	g := n.w.gate()
	var held atomic.Bool
	n.tap.watch(func(cmd redis.Cmder) {
		if slices.Contains(cmd.Args(), any(argument)) && held.CompareAndSwap(false, true) {
			g.pass(n.w.ctx)
		}
	})
	return g
}
