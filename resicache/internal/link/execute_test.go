package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// strayed answers the pipelines of calls in a server's place, and fails the checks of the first few. Probes reach the server.
// A reply is the number of its pipeline.
func strayed(s *shard, strays int) (sentKeys *[][]string) {
	sentKeys = new([][]string)
	s.link.keysUnchanged.Store(true)
	s.unhooked = func(ctx context.Context, cmds []redis.Cmder) error {
		if _, isCall := cmds[0].(*redis.Cmd); !isCall {
			return pipeline(ctx, s.rdb, cmds)
		}
		var keys []string
		for _, cmd := range cmds {
			switch cmd := cmd.(type) {
			case *redis.Cmd:
				keys = append(keys, cmd.Args()[min(3, len(cmd.Args())-1)].(string))
				cmd.SetVal(fmt.Sprint(len(*sentKeys) + 1))
			case *redis.StringCmd:
				answerWell(s.view.Load(), cmd)
				if len(*sentKeys) < strays {
					cmd.SetVal("another server")
				}
			}
		}
		*sentKeys = append(*sentKeys, keys)
		return nil
	}
	return sentKeys
}

// Connections in one pool may lead to different servers, so a probe cannot vouch for a reply that came before it.
func TestCallsWhoseCheckFailsAreSentOnceMoreWhateverTheProbeFinds(t *testing.T) {
	calls := []wire.Call{
		{Script: lua.Mark, Key: "mark"}, {Key: "lookup"}, {Script: lua.Acquire, Key: "acquire"},
		{Script: lua.Fill, Key: "fill"}, {Script: lua.Heartbeat, Key: "heartbeat"}, {Script: lua.Announce, Key: "announce"},
	}
	all, checked := []string{"mark", "lookup", "acquire", "fill", "heartbeat", "announce"}, []string{"lookup", "acquire", "heartbeat", "announce"}
	onEachTopology(t, func(f *fixture, s *shard) {
		_, _ = s.probe(f.Context())
		for _, c := range []struct {
			name   string
			info   string
			fault  memredis.Fault
			strays int
			sent   [][]string
			err    error // of the calls that are checked
		}{
			{name: "the same primary", info: firstPrimary, strays: 1, sent: [][]string{all, checked}},
			{name: "the same, and another stray", info: firstPrimary, strays: 2, sent: [][]string{all, checked}, err: errUnconfirmed},
			{name: "no answer", info: firstPrimary, fault: failing("eval", errReset), strays: 1, sent: [][]string{all}, err: errReset},
			{name: "a new primary", info: secondPrimary, strays: 1, sent: [][]string{all, checked}},
			{name: "one that keeps no script", info: secondPrimary, fault: failing("evalsha", noScript), strays: 1, sent: [][]string{all, {"heartbeat", "announce"}}, err: errNoIdentity},
			{name: "one that keeps them again", info: secondPrimary, strays: 1, sent: [][]string{all, checked}},
			{name: "a replica", info: "role:slave master_replid:primary2", strays: 1, sent: [][]string{all}, err: errReplica},
		} {
			f.server.SetInfo(c.info)
			f.server.SetFault(c.fault)
			before := s.view.Load()
			if before.unfit != nil {
				before, _ = s.probe(f.Context())
			}
			sentKeys := strayed(s, c.strays)
			replies, err := s.execute(background, &s.scripts, calls)
			expect.Same(f, c.name+", what is sent", *sentKeys, c.sent)
			expect.Is(f, c.name+", for the breaker", err, c.err)
			for i, reply := range replies {
				what := c.name + ", " + calls[i].Key
				switch {
				case !slices.Contains(checked, calls[i].Key):
					expect.Same(f, what, reply, Reply{Text: "1", View: before})
				case c.err == nil, errors.Is(c.err, errNoIdentity) && !servesReads(calls[i].Script):
					expect.Same(f, what, reply, Reply{Text: "2", View: s.view.Load()})
				default:
					expect.Is(f, what, reply.Err, c.err)
					expect.Same(f, what, reply, Reply{Err: reply.Err, Sent: true})
				}
			}
		}
	})
}

func TestNoCallIsSentWithoutAViewThatStillHolds(t *testing.T) {
	failures := []error{errReset, context.Canceled}
	for _, refusal := range serverRefusals {
		failures = append(failures, refusal)
	}
	onEachTopology(t, func(f *fixture, s *shard) {
		for _, outdated := range []*View{nil, fencedViews()["by INFO, needs replicas: false, per key: false"], {perKey: true}} {
			for _, failure := range failures {
				for bt, scripts := range map[*batcher][]*lua.Script{&s.lookups: {nil}, &s.scripts: {echoRead, echoWrite}} {
					for _, script := range scripts {
						var keys []string
						standIn(s, &View{}, func(_ context.Context, cmds []redis.Cmder) {
							keys = append(keys, keysOfPipeline(cmds)...)
							failPipeline(cmds, failure)
						})
						s.view.Store(outdated)
						s.outdated.Store(outdated != nil)
						replies, err := s.execute(background, bt, []wire.Call{echo(script, keyOfA)})
						what := fmt.Sprintf("%s after a probe that met %v", callName(script), failure)
						expect.Same(f, what+": it fails, its keys and its replies", []any{errors.Is(err, ErrUnavailable), len(keys), len(replies)}, []any{true, 0, 0})
					}
				}
			}
		}
	})
}

func TestWhatIsSentToEachKindOfServerWhicheverScriptsItLacks(t *testing.T) {
	calls := []wire.Call{echo(echoWrite, "w1"), echo(nil, "l1"), echo(echoRead, "r1"), echo(nil, "l2"), echo(echoRead, "r2"), echo(echoWrite, "w2")}
	onEachTopology(t, func(f *fixture, s *shard) {
		for _, c := range []struct {
			view  View
			lacks []*lua.Script
			want  []string
		}{
			{View{}, nil, []string{"evalsha w1 w2, mget l1 l2, evalsha r1 r2"}},
			{View{}, []*lua.Script{echoRead, echoWrite}, []string{"evalsha w1 w2, mget l1 l2, evalsha r1 r2", "eval w1 w2, eval r1 r2"}},
			{View{fenced: true}, []*lua.Script{echoWrite}, []string{"evalsha w1 w2, mget l1 l2, evalsha r1 r2, info", "eval w1 w2"}},
			{View{fenced: true}, []*lua.Script{echoRead}, []string{"evalsha w1 w2, mget l1 l2, evalsha r1 r2, info", "eval r1 r2, info"}},
			{View{perKey: true}, []*lua.Script{echoWrite}, []string{"evalsha w1, get l1, evalsha r1, get l2, evalsha r2, evalsha w2", "eval w1, eval w2"}},
			{View{perKey: true, fenced: true}, []*lua.Script{echoRead}, []string{"evalsha w1, get l1, evalsha r1, get l2, evalsha r2, evalsha w2, info", "eval r1, eval r2, info"}},
			{View{perKey: true, routed: true}, nil, []string{"evalsha w1, get l1, evalsha r1, get l2, evalsha r2, evalsha w2"}},
			{View{perKey: true, routed: true, fenced: true, unfit: errRouter}, nil, []string{"evalsha w1, evalsha w2"}},
			{View{perKey: true, fenced: true, unfit: errNoIdentity}, []*lua.Script{echoRead, echoWrite}, []string{"evalsha w1, evalsha w2", "eval w1, eval w2"}},
		} {
			c.view.byInfo, c.view.record.Identity = true, "primary1"
			var pipelines []string
			standIn(s, &c.view, func(_ context.Context, cmds []redis.Cmder) {
				var commands []string
				for _, cmd := range cmds {
					commands = append(commands, strings.Join(append([]string{cmd.Name()}, keysOf(cmd)...), " "))
					if slices.ContainsFunc(c.lacks, func(script *lua.Script) bool { return cmd.Args()[1] == script.SHA }) {
						cmd.SetErr(noScript)
					}
				}
				pipelines = append(pipelines, strings.Join(commands, ", "))
			})
			replies, err := s.execute(background, &s.scripts, calls)
			what := fmt.Sprintf("%+v", c.view)
			expect.Same(f, what, []any{pipelines, err}, []any{c.want, nil})
			for i, call := range calls {
				want := Reply{Text: echoed(call.Key), View: &c.view}
				if c.view.unfit != nil && call.Script != echoWrite {
					want = Reply{Err: c.view.unfit}
				}
				expect.Same(f, what+", "+call.Key, replies[i], want)
			}
		}
	})
}
