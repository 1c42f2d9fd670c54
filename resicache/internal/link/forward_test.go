package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// ASKING covers one command, so each needs its own, each time that it is sent.
func TestEachForwardedCallArrivesAsItsRedirectSaysHoweverOftenItIsSent(t *testing.T) {
	var calls []wire.Call
	redirects := map[string]error{}
	for i, redirect := range []error{askB, movedToB, askB, askB} {
		for _, call := range []wire.Call{echo(echoRead, fmt.Sprint("{b} read ", i)), echo(nil, fmt.Sprint("{b} lookup ", i))} {
			calls = append(calls, call)
			redirects[call.Key] = redirect
		}
	}
	onCluster(t, func(c *cluster) {
		a, b := c.shard(addrA), c.shard(addrB)
		for _, call := range calls {
			_ = c.b.Set(call.Key, echoed(call.Key))
		}
		for bits := range 1 << 4 {
			has := func(bit int) bool { return bits>>bit&1 == 1 }
			lacksScripts, failsOver, breakerOpen, unfenced := has(0), has(1), has(2), has(3)
			what := fmt.Sprintf("B lacks scripts %t, fails over %t, has its breaker open %t, has no fence %t: ", lacksScripts, failsOver, breakerOpen, unfenced)
			c.link.Fence = !unfenced
			_, _ = a.probe(c.Context())
			_, _ = b.probe(c.Context())
			c.b.Direct.ScriptLoad(c.Context(), echoRead.Source)
			if lacksScripts {
				c.b.Direct.ScriptFlush(c.Context())
			}
			if failsOver {
				c.b.SetInfo(fmt.Sprintf("role:master master_replid:node%04d", bits))
			}
			b.failures.Store(0)
			if breakerOpen {
				b.failures.Store(breakerFailures)
			}
			c.a.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if keys := keysOf(cmd); keys != nil {
					return redirects[keys[0]]
				}
				return nil
			})
			asking := false
			c.b.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				for _, key := range keysOf(cmd) {
					expect.Same(c, what+key+" follows ASKING", asking, errors.Is(redirects[key], askB))
				}
				asking = cmd.Name() == "asking"
				return nil
			})
			replies, err := a.execute(c.Context(), &a.scripts, calls)
			expect.Is(c, what+"for A's breaker", err, nil)
			for i, reply := range replies {
				expect.Same(c, what+calls[i].Key, []any{reply.Text, reply.Err}, []any{echoed(calls[i].Key), nil})
				expect.Same(c, what+calls[i].Key+" has B's latest view", reply.View, b.view.Load())
			}
		}
	})
}

// A fill that took the identity of a later view would pass for one of that primary.
func TestEveryKindOfCallIsForwardedWithItsArgumentsAndTheRightView(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a, b := c.shard(addrA), c.shard(addrB)
		viewOf := func(identity string) *View {
			return &View{fenced: true, byInfo: true, perKey: true, channels: "of " + identity, record: wire.Record{Identity: identity}}
		}
		ofA, ofB := viewOf("primary1"), viewOf("primary2")
		for script, kind := range callKinds {
			for _, redirect := range []error{movedToB, askB} {
				calls := []wire.Call{{Script: script, Key: "{a}", Args: []string{"an argument"}}} // the map gives it to B
				var arrived [][]any
				standIn(a, ofA, func(_ context.Context, cmds []redis.Cmder) {
					cmds[0].SetErr(redirect)
					a.view.Store(viewOf("primary3"))
				})
				standIn(b, ofB, func(_ context.Context, cmds []redis.Cmder) { arrived = append(arrived, argsOfEach(cmds)...) })
				c.b.SetFault(func(_ context.Context, cmd redis.Cmder) error {
					arrived = append(arrived, cmd.Args())
					return busy
				})
				replies, _ := a.execute(background, &a.scripts, calls)

				what := fmt.Sprintf("%s after %v", callName(script), redirect)
				command := group(calls, true)[0]
				if !kind.checked {
					expect.Same(c, what, arrived, [][]any{command.prepare(background, ofA, true).Args()})
					expect.Same(c, what, replies[0], Reply{Err: unavailable(busy), Sent: true})
					continue
				}
				want := append([][]any{command.prepare(background, ofB, false).Args()}, checkOf(ofB)...)
				if errors.Is(redirect, askB) {
					want = slices.Insert(want, 0, []any{"asking"})
				}
				expect.Same(c, what, arrived, want)
				expect.Same(c, what+" has B's view", replies[0].View == ofB, true)
			}
		}
	})
}

func TestNoReadIsForwardedToAPrimaryThatWouldNotGetItDirectly(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a, b := c.shard(addrA), c.shard(addrB)
		for want, view := range map[error]*View{errReplica: {perKey: true}, errNoIdentity: {perKey: true, fenced: true, unfit: errNoIdentity}} {
			for _, redirect := range []error{movedToB, askB} {
				var tally keyTally
				standIn(a, uncheckedView(a), func(_ context.Context, cmds []redis.Cmder) { failPipeline(cmds, redirect) })
				standIn(b, view, func(_ context.Context, cmds []redis.Cmder) {
					tally.add(cmds)
					failPipeline(cmds, isAReplica)
				})
				b.outdated.Store(view.unfit == nil)
				replies, _ := a.execute(background, &a.scripts, []wire.Call{echo(nil, "lookup"), echo(echoRead, "read")})
				for _, reply := range replies {
					expect.Is(c, fmt.Sprint("a read after ", redirect), reply.Err, want)
				}
				expect.Same(c, "the keys that B got", tally.take(), map[string]int{})
			}
		}
	})
}
