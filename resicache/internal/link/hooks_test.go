package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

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

// A hook may rewrite keys. A command that passed it by would then miss the entry that it is for.
func TestOnlyBackgroundCommandsPassTheHooksByAndOnlyOnceKeysAreKnownToBeUnchanged(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		derived, cancel := context.WithCancel(Background())
		defer cancel()
		call := wire.Lookup(keyOfA, 0)
		for name, c := range map[string]struct {
			send         func()
			inBackground bool
		}{
			"a caller's call":          {func() { f.link.Do(f.Context(), call) }, false},
			"a caller's run":           {func() { f.repliesTo(f.Context(), []wire.Call{call, call}) }, false},
			"a call in the background": {func() { f.link.Do(derived, call) }, true},
			"a post":                   {func() { f.link.Post(call) }, true},
			"a probe":                  {s.queueProbe, true},
			"a caller who joins the background": {func() {
				first := f.link.submit(derived, call, true, nil)
				f.link.submit(f.Context(), call, true, nil)
				first.batch.batcher.dispatch()
			}, false},
		} {
			for _, unchanged := range []bool{false, true} {
				unhooked := 0
				standIn(s, uncheckedView(s), func(context.Context, []redis.Cmder) { unhooked++ })
				f.link.keysUnchanged.Store(unchanged)
				c.send()
				synctest.Wait()
				want := []int{1, 0}
				if unchanged && c.inBackground {
					want = []int{0, 1}
				}
				expect.Same(f, fmt.Sprintf("%s, keys unchanged: %t, through the hooks and past them", name, unchanged), []int{len(sent(f.server)), unhooked}, want)
			}
		}
	})
}

func TestHooksSeeTheCallerInEveryRoundTripThatItsCallsNeed(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		_, _ = s.probe(f.Context())
		f.link.keysUnchanged.Store(true)
		s.unhooked = func(_ context.Context, cmds []redis.Cmder) error {
			f.Errorf("%s passes the hooks by", cmds[0].Name())
			return nil
		}
		f.server.SetInfo(secondPrimary)
		for _, caller := range []string{"the first", "the second"} {
			f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
				expect.Same(f, "the caller of "+cmd.Name(), ctx.Value(callerKey{}), any(caller))
				return nil
			})
			ctx := context.WithValue(f.Context(), callerKey{}, caller)
			for _, reply := range f.repliesTo(ctx, []wire.Call{echo(echoRead, "{b} read"), echo(echoWrite, "{b} write")}) {
				expect.Is(f, "a call of "+caller, reply.Err, nil)
			}
		}
	})
}

func TestKeysCountAsUnchangedOnlyOnceTheLastHookHasSeenARecordsOwn(t *testing.T) {
	record := wire.RecordKey("rc", 7)
	for key, want := range map[any]bool{
		record: true, "app:" + record: false, record + ":app": false, strings.ToUpper(record): false, wire.RecordKey("other", 7): false, "rc:{7}:entry": false, 7: false,
	} {
		for at := range 3 {
			s := &shard{link: &Link{Config: Config{Namespace: "rc"}}}
			hook := s.lastHook(func(context.Context, []redis.Cmder) error { return errReset })
			s.lastHook(func(context.Context, []redis.Cmder) error { return errors.New("a transaction") })
			other := redis.NewCmd(t.Context(), "get", record)
			cmds := []redis.Cmder{other, other, other}
			cmds[at] = redis.NewCmd(t.Context(), "eval", "", 1, key, record)
			expect.Is(t, "the pipeline goes on", hook(t.Context(), cmds), errReset)
			expect.Same(t, fmt.Sprint("unchanged by ", key), s.link.keysUnchanged.Load(), want)
			expect.Is(t, "the way past the hooks", s.unhooked(t.Context(), cmds), errReset)
		}
	}
}
