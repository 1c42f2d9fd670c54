package link

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestCallsOfOneScriptShareACommandUnlessTheyMustGoAlone(t *testing.T) {
	a, b, invalidate, leave := wire.Lookup("a", 0), wire.Lookup("b", 0), wire.Invalidate.OfEntry("a"), wire.NewRoster("", "store").Leave()
	calls := []wire.Call{a, invalidate, b, a, leave, leave, invalidate}
	for perKey, want := range map[bool][]string{
		false: {"[0 2 3] false", "[1 6] true", "[4] true", "[5] true"},
		true:  {"[0 3] true", "[1 6] true", "[2] true", "[4] true", "[5] true"},
	} {
		var got []string
		for _, c := range group(calls, perKey) {
			got = append(got, fmt.Sprint(c.indexes, c.oneKey))
		}
		expect.Same(t, "the calls of each command, and whether they have one key", got, want)
	}
}

func TestOnlyALookupTakesAKeyOfAnotherTypeForNone(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetFault(failing(" key", memredis.Refusal("WRONGTYPE Operation against a key")))
		expect.Same(f, "a lookup and a script fail", []bool{f.lookUp("key").Err != nil, f.invalidate("key").Err != nil}, []bool{false, true})
		f.server.SetFault(nil)
		expect.Is(f, "a reply of two texts for one call", (&command{cmd: redis.NewStringSliceResult([]string{"a", "b"}, nil), indexes: []int{0}}).answer(make([]Reply, 1)), errMalformed)
	})
}

func TestOnlyWhatDependsOnTheIdentityIsCheckedAndSentAgain(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.invalidate("k")
		f.server.TakeLog()
		f.invalidate("k")
		expect.Same(f, "a write", sent(f.server), []string{"evalsha"})

		f.server.SetInfo(secondPrimary)
		_, _ = f.link.only.execute(f.Context(), &f.link.only.scripts, []wire.Call{wire.Invalidate.OfEntry("k"), wire.Lookup("k", 0)})
		pipelines := sent(f.server)
		expect.Same(f, "the first and last pipelines across a failover", []string{pipelines[0], pipelines[len(pipelines)-1]}, []string{"evalsha get info", "get info"})
	})
}

func TestOneSenderServesOneCallerAfterAnother(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		for range 3 {
			f.lookUp("k")
			f.told()
		}
		bt := &f.link.only.lookups
		bt.mu.Lock()
		defer bt.mu.Unlock()
		expect.Same(f, "senders that are idle, and starting", []int{bt.idle, bt.starting}, []int{1, 0})
	})
}

func TestANilClientIsRefused(t *testing.T) {
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		_, err := New(rdb, Config{})
		expect.Same(t, "the error", fmt.Sprint(err), "the Redis client is nil")
	}
}

func TestAClientThatMayReadStaleEntriesIsRefused(t *testing.T) {
	for name, rdb := range map[string]redis.UniversalClient{
		"ReadOnly":       redis.NewClusterClient(&redis.ClusterOptions{ReadOnly: true}),
		"RouteByLatency": redis.NewClusterClient(&redis.ClusterOptions{RouteByLatency: true}),
		"RouteRandomly":  redis.NewClusterClient(&redis.ClusterOptions{RouteRandomly: true}),
		"a Ring":         redis.NewRing(&redis.RingOptions{}),
	} {
		_, err := New(rdb, Config{})
		expect.Same(t, name+" is refused", err != nil, true)
		_ = rdb.Close()
	}
}

func TestEveryCallIsInOneCommandWithAllThatMayShareIt(t *testing.T) {
	scripts := []*lua.Script{nil, lua.Mark, lua.Unmark, lua.Acquire, lua.Heartbeat, lua.BloomMerge}
	keys := []string{"{t}a", "{t}b", "{u}a", ""}
	random := rand.New(rand.NewPCG(1, 0))
	for round := range 1000 {
		perKey := round%2 == 0
		calls := make([]wire.Call, random.IntN(9))
		var want [][]int
		for i := range calls {
			call := wire.Call{Script: scripts[random.IntN(len(scripts))], Key: keys[random.IntN(len(keys))]}
			calls[i] = call
			at := slices.IndexFunc(want, func(indexes []int) bool {
				first := calls[indexes[0]]
				return first.Script == call.Script && (!perKey || first.Key == call.Key)
			})
			if at < 0 || call.Script == lua.Heartbeat || call.Script == lua.BloomMerge {
				want = append(want, []int{i})
			} else {
				want[at] = append(want[at], i)
			}
		}
		var got [][]int
		for _, c := range group(calls, perKey) {
			got = append(got, c.indexes)
			first := calls[c.indexes[0]]
			hasAnother := slices.ContainsFunc(c.indexes, func(i int) bool { return calls[i].Key != first.Key })
			expect.Same(t, "a command has its calls' script, and one key", []bool{c.script == first.Script, c.oneKey}, []bool{true, !hasAnother})
		}
		expect.Same(t, fmt.Sprint("the commands of round ", round), got, want)
	}
}

func TestEachCallGetsItsPartOfAReplyOrNoneDoes(t *testing.T) {
	const wrongType memredis.Refusal = "WRONGTYPE Operation against a key"
	type result struct {
		script *lua.Script
		cmd    redis.Cmder
		want   []string // nil if both calls fail
	}
	results := map[string]result{
		"a value":                       {nil, redis.NewCmdResult("v", nil), []string{"v", "v"}},
		"no value":                      {nil, redis.NewCmdResult(nil, redis.Nil), []string{"", ""}},
		"a key of another type":         {nil, redis.NewCmdResult(nil, wrongType), []string{"", ""}},
		"two values":                    {nil, redis.NewStringSliceResult([]string{"", "b"}, nil), []string{"", "b"}},
		"too few values":                {nil, redis.NewStringSliceResult([]string{"a"}, nil), nil},
		"no values":                     {nil, redis.NewStringSliceResult(nil, nil), nil},
		"a script's one text":           {lua.Mark, redis.NewCmdResult("S", nil), []string{"S", "S"}},
		"its two texts":                 {lua.Mark, redis.NewCmdResult([]any{"S", "F"}, nil), []string{"S", "F"}},
		"too few texts":                 {lua.Mark, redis.NewCmdResult([]any{"S"}, nil), nil},
		"too many texts":                {lua.Mark, redis.NewCmdResult([]any{"S", "S", "S"}, nil), nil},
		"an error among its texts":      {lua.Mark, redis.NewCmdResult([]any{"S", busy}, nil), nil},
		"a number":                      {lua.Mark, redis.NewCmdResult(int64(1), nil), nil},
		"nothing from a write":          {lua.Mark, redis.NewCmdResult(nil, redis.Nil), nil},
		"nothing from a read":           {lua.Acquire, redis.NewCmdResult(nil, redis.Nil), nil},
		"a read of a key of a new type": {lua.BloomCheck, redis.NewCmdResult(nil, wrongType), nil},
	}
	failures := slices.Clone(clientFailures)
	for _, refusal := range append([]memredis.Refusal{noScript, "MOVED 1 " + addrB}, serverRefusals...) {
		failures = append(failures, refusal)
	}
	for _, err := range failures {
		results[fmt.Sprint("a value and ", err)] = result{nil, redis.NewCmdResult("v", err), nil}
		results[fmt.Sprint("two values and ", err)] = result{nil, redis.NewStringSliceResult([]string{"a", "b"}, err), nil}
		results[fmt.Sprint("a write's text and ", err)] = result{lua.Mark, redis.NewCmdResult("S", err), nil}
		results[fmt.Sprint("a read's texts and ", err)] = result{lua.Acquire, redis.NewCmdResult([]any{"S", "S"}, err), nil}
	}
	view := &View{fenced: true}
	for name, r := range results {
		// A miss is as much the primary's word as a hit.
		for _, checkError := range []error{nil, errUnconfirmed} {
			c := &command{script: r.script, cmd: r.cmd, indexes: []int{1, 3}, view: view, err: checkError}
			replies := make([]Reply, 4)
			err := c.answer(replies)
			if r.want != nil && checkError == nil {
				expect.Is(t, name, err, nil)
				expect.Same(t, name, replies, []Reply{1: {Text: r.want[0], View: view}, 3: {Text: r.want[1], View: view}})
			} else {
				expect.Is(t, name, err, ErrUnavailable)
				expect.Same(t, name, replies, []Reply{1: {Err: err, Sent: true}, 3: {Err: err, Sent: true}})
			}
		}
	}
}

func TestEveryScriptIsToldOfTheViewThatItIsSentWith(t *testing.T) {
	calls := []wire.Call{{Script: lua.Mark, Key: "k"}}
	c := group(calls, false)[0]
	for i := range 4 {
		view := &View{fenced: i%2 == 0, channels: fmt.Sprint("channels", i)}
		view.record = wire.Record{Identity: fmt.Sprint("primary", i), YoungUntil: time.Duration(i) * ms}
		want := []any{"evalsha", lua.Mark.SHA, 1, "k", view.record.Identity, view.fenced, view.channels, int64(i)}
		withSource := i >= 2
		if withSource {
			want[0], want[1] = "eval", lua.Mark.Source
		}
		cmd := c.prepare(t.Context(), view, withSource)
		expect.Same(t, "the command", cmd.Args(), want)
		expect.Same(t, "what is left of the last attempt", []any{cmd.Err(), c.err, c.view == view}, []any{nil, nil, true})
		cmd.SetErr(errReset)
		c.err = errUnconfirmed
	}
}
