package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// endingAsNotFound is withinIfSet for a caller in an errgroup, whose context ends because a sibling found no row.
// That cause must never be taken for the answer of the read.
func endingAsNotFound(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := func() {}
	if limit != 0 {
		ctx, stop = context.WithTimeoutCause(ctx, limit, resicache.ErrNotFound)
	}
	return ctx, func() {
		cancel(resicache.ErrNotFound)
		stop()
	}
}

const cutShortAfter = 10 * time.Millisecond

// cutShort is a way to end a read that waits. Its context is from endingAsNotFound, with the limit cutShortAfter.
type cutShort struct {
	err    error
	strike func(*instance, context.CancelFunc)
}

var cutsShort = map[string]cutShort{
	"its caller leaves": {context.Canceled, func(_ *instance, cancel context.CancelFunc) { cancel() }},
	"its deadline ends": {context.DeadlineExceeded, func(*instance, context.CancelFunc) { time.Sleep(cutShortAfter) }},
	"Close":             {resicache.ErrClosed, func(c *instance, _ context.CancelFunc) { async(c.Close) }},
}

// holdCommands holds each round trip that has one of these commands, before it is sent.
func (n *node) holdCommands(names ...string) *gate {
	g := n.w.gate()
	n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return slices.Contains(names, commandName(cmd)) }) {
			g.pass(n.w.ctx)
		}
		return send()
	})
	return g
}

func TestMissThatIsCutShortFailsAndStopsItsLoadWhateverAHandlerSaid(t *testing.T) {
	t.Parallel()
	for name, cut := range cutsShort {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				w.plantMark(id("k")) // which spares it the scripts
				var n *node
				for _, order := range []int{1, resicache.OrderLoad - 1} {
					for _, verdict := range []resicache.Verdict{resicache.Continue, resicache.Skip} {
						for _, inHandler := range []bool{false, true} {
							if n == nil || name == "Close" {
								n = w.store(storeOptions{NoLocalTiers: true})
							}
							cut.strikeMiss(n, order, verdict, inHandler)
						}
					}
				}
			})
		})
	}
}

// strikeMiss strikes while the handler runs, or else while the loader does.
func (cut cutShort) strikeMiss(n *node, order int, verdict resicache.Verdict, inHandler bool) {
	w, g := n.w, n.w.gate()
	c := n.cache(handlers(handler(order, func(ctx context.Context, _ *request) resicache.Verdict {
		if inHandler {
			g.pass(ctx)
		}
		return verdict
	})))
	ctx, cancel := endingAsNotFound(w.ctx, cutShortAfter)
	defer cancel()
	read := c.begin(ctx, "k", g.then(taking(time.Minute)))
	receive(w, g.entered)
	cut.strike(c, cancel)
	synctest.Wait()
	g.open()
	var got result
	equal(w, expect.Timed(func() { got = receive(w, read) }), 0)
	check(w, got.err != nil, "after %v at %d, it gave %+v", verdict, order, got)
	is(w, got.err, cut.err)
	c.isIdle()
}

func TestReloadThatIsCutShortLeavesItsCallerAValue(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, cut := range cutsShort {
		for step, gives := range map[string]string{lua.Acquire.Name: "old", lua.TagPin.Name: "old", "loader": "old", lua.Fill.Name: "new"} {
			if step == lua.TagPin.Name && name == "its deadline ends" {
				gives = "new" // the pins get only half of it
			}
			t.Run(name+" at "+step, func(t *testing.T) {
				inBubble(t, func(w *world) {
					c := w.store(storeOptions{NoLocalTiers: true}).cache(withTags(early(resicache.EarlySync, time.Hour), "t"))
					c.warm("a", "old a")
					w.makeDue("a")
					w.copyEntry("a", "b")
					g := c.holdCommands(step)
					defer g.open()
					ctx, cancel := endingAsNotFound(w.ctx, cutShortAfter)
					defer cancel()
					read := c.beginManyIn(ctx, func(ctx context.Context, _ []string) (map[string]string, error) {
						if step == "loader" {
							g.pass(ctx)
						}
						return map[string]string{"a": "new a", "b": "new a"}, nil
					}, "a", "b")
					receive(w, g.entered)
					cut.strike(c, cancel)
					equal(w, receive(w, read), batchResult{found: map[string]string{"a": gives + " a", "b": gives + " a"}})
				})
			})
		}
	}
}

// The round trips of a lookup share one half, however many they are.
func TestBatchOfAnySizeKeepsHalfOfItsDeadlineForTheOrigin(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	const deadline = 40 * time.Millisecond
	for _, hanging := range []string{"the lookup", "a tagged lookup", "the listed tags", "the Bloom check"} {
		t.Run(hanging, func(t *testing.T) {
			inBubble(t, func(w *world) {
				keys, rows := w.putMany(300)
				o := w.stageHang(hanging, keys)
				for _, size := range []int{2, 65, len(keys)} {
					c := w.store(storeOptions{NoLocalTiers: true}).cache(o)
					c.hangAt(hanging, deadline)
					ctx, cancel := endingAsNotFound(w.ctx, deadline)
					var got batchResult
					equal(w, expect.Timed(func() { got = receive(w, c.beginManyIn(ctx, w.loadAll, keys[:size]...)) }), deadline/2)
					cancel()
					ok(w, got.err)
					for _, key := range keys[:size] {
						equal(w, got.found[key], rows[key])
					}
				}
			})
		})
	}
}

func (w *world) stageHang(step string, keys []string) (o options) {
	switch step {
	case "a tagged lookup":
		o = withTags(o, "t")
	case "the listed tags":
		o = withTags(o)
		cacheOldRow("t")(w.store(storeOptions{NoLocalTiers: true}).cache(o))
		w.copyEntry("k", keys...)
	case "the Bloom check":
		o.Bloom = w.bloom()
	}
	return o
}

// hangAt also makes the entries slow if it is their tags that hang.
func (n *node) hangAt(step string, hang time.Duration) {
	n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		switch name := commandName(cmds[0]); {
		case name == "", step == "the Bloom check" && name == "lookup":
			return send()
		case step == "the listed tags" && fmt.Sprint(cmds[0].Args()[1]) != tagID("t"):
			time.Sleep(2 * time.Millisecond)
			return send()
		}
		time.Sleep(hang)
		return refuseForMemory(cmds)
	})
}
