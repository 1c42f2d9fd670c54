package link

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// callKinds has every script that goes through a batch, and with nil a lookup.
var callKinds = map[*lua.Script]struct{ servesReads, checked bool }{
	nil:              {true, true},
	lua.Acquire:      {true, true},
	lua.TagPin:       {true, true},
	lua.BloomCheck:   {true, true},
	lua.BloomBegin:   {true, true},
	lua.Heartbeat:    {checked: true},
	lua.Announce:     {checked: true},
	lua.Fill:         {servesReads: true},
	lua.Renew:        {servesReads: true},
	lua.Shorten:      {servesReads: true},
	lua.Release:      {},
	lua.Invalidate:   {},
	lua.Mark:         {},
	lua.Unmark:       {},
	lua.TagRenew:     {},
	lua.BloomAdd:     {},
	lua.BloomMerge:   {},
	lua.BloomFinish:  {},
	lua.BloomDiscard: {},
	lua.Acknowledge:  {},
	lua.Leave:        {},
}

func callName(script *lua.Script) string {
	if script == nil {
		return "a lookup"
	}
	return script.Name
}

// serverRefusals are errors that a server may reply to any command.
var serverRefusals = []memredis.Refusal{
	notYours, busy, "ERR unknown command 'x'", "LOADING Redis is loading the dataset in memory", "READONLY You can't write against a read only replica",
	"NOREPLICAS Not enough good replicas to write", "OOM command not allowed", "MASTERDOWN Link with MASTER is down", "MISCONF Errors writing to the AOF file",
	"CLUSTERDOWN The cluster is down", "TRYAGAIN Multiple keys request during rehashing of slot", "NOAUTH Authentication required", "ERR max number of clients reached",
}

func argsOfEach(cmds []redis.Cmder) (args [][]any) {
	for _, cmd := range cmds {
		args = append(args, cmd.Args())
	}
	return args
}

// checkOf is the commands that must end a pipeline.
func checkOf(view *View) [][]any {
	switch {
	case !view.byInfo:
		return [][]any{{"evalsha", view.witness.SHA, 1, view.recordKey}}
	case view.needsReplicas:
		return [][]any{{"pexpire", view.recordKey, "0", "gt"}, {"info", "replication"}}
	}
	return [][]any{{"info", "replication"}}
}

func TestEveryCallThatDependsOnThePrimaryIsFollowedByItsCheckOnEveryKindOfServer(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		for name, view := range fencedViews() {
			for script, kind := range callKinds {
				for _, checkError := range []error{nil, errReset} {
					var check [][]any
					standIn(s, view, func(_ context.Context, cmds []redis.Cmder) {
						check = argsOfEach(cmds[1:])
						failPipeline(cmds[1:], checkError)
					})
					replies, _ := s.execute(background, &s.scripts, []wire.Call{{Script: script, Key: keyOfA}})
					what := callName(script) + ", " + name
					if kind.checked {
						expect.Same(f, what, check, checkOf(view))
						expect.Is(f, what, replies[0].Err, checkError)
					} else {
						expect.Same(f, what+": the length of its check, and its reply", []any{len(check), replies[0].Text}, []any{0, "S"})
					}
				}
			}
		}
	})
}

// probedAgo returns a circumstance in which a view is of this age.
func probedAgo(age time.Duration) func(*shard, *View) {
	return func(s *shard, v *View) {
		v.answered = s.link.Now() - age
		v.sent = v.answered - ms
	}
}

// Each of the circumstances stays in force for those that follow it, unless it is of the view.
var circumstances = []struct {
	name  string
	bring func(*shard, *View)
}{
	{"it is probed this moment", probedAgo(0)},
	{"it was just probed", probedAgo(1)},
	{"it was probed within a beat", probedAgo(Beat / 2)},
	{"it was probed long ago", probedAgo(time.Minute)},
	{"it is young", func(_ *shard, v *View) { v.record.YoungUntil = 1000 * time.Hour }},
	{"it was young once", func(_ *shard, v *View) { v.clock, v.record.YoungUntil = 1000*time.Hour, time.Hour }},
	{"it was just promoted", func(s *shard, v *View) { v.record.Since = s.link.Now() }},
	{"failovers take long", func(s *shard, _ *View) { s.link.SwitchTime = time.Minute }},
	{"it is far away", func(s *shard, _ *View) { s.lookups.roundTrip, s.scripts.roundTrip = time.Second, time.Second }},
	{"it is near", func(s *shard, _ *View) { s.lookups.roundTrip, s.scripts.roundTrip = 0, 0 }},
	{"its values may be large", func(s *shard, _ *View) { s.lookups.minWeight = cautiousWeight }},
	{"the link listens to it", func(s *shard, _ *View) {
		s.link.Listen(wire.ChangesChannel, Listener{})
		s.link.running.Go(s.link.listen)
		synctest.Wait()
	}},
	{"it has been silent", func(s *shard, _ *View) { s.silenceReported.Store(true) }},
	{"it denies a script", func(s *shard, _ *View) { s.notePermission(lua.Fill, notYours) }},
	{"its breaker is open", func(s *shard, _ *View) { s.failures.Store(breakerFailures) }},
	{"the process is starved", func(s *shard, _ *View) { s.link.cpu.last = time.Minute }},
	{"the link is closing", func(s *shard, _ *View) { _ = s.link.Close() }},
}

// batchesThatRead have a call whose reply needs a check in each place, and of each kind.
func batchesThatRead() map[string][]wire.Call {
	write := echo(echoWrite, "write")
	var many []wire.Call
	for i := range 2 * firstResent {
		many = append(many, echo(nil, fmt.Sprint(i)))
	}
	return map[string][]wire.Call{
		"a lookup":              {echo(nil, "read")},
		"a lookup of a tag":     {wire.LookupTag("read")},
		"a heavy lookup":        {wire.Lookup("read", windowWeight)},
		"a lookup that misses":  {echo(nil, "missing")},
		"many lookups":          many,
		"a full batch":          slices.Repeat(many[:1], batchCalls),
		"a read before a write": {echo(echoRead, "read"), write},
		"a read after a write":  {write, echo(echoRead, "read")},
		"a read among writes":   {write, echo(echoRead, "read"), {Script: lua.Mark, Key: "write"}},
	}
}

// expectCheck sends a batch, and wants its reads to count only if the check is left unspoiled. No probe succeeds.
func (f *fixture) expectCheck(what string, s *shard, view *View, calls []wire.Call, spoil func(*redis.StringCmd)) {
	standIn(s, view, func(_ context.Context, cmds []redis.Cmder) {
		if cmds[0].Name() == "eval" {
			failPipeline(cmds, errReset)
			return
		}
		if calls[0].Key == "missing" {
			cmds[0].SetErr(redis.Nil)
		}
		want := checkOf(view)
		expect.Same(f, what, argsOfEach(cmds[max(len(cmds)-len(want), 0):]), want)
		if identity, checked := cmds[len(cmds)-1].(*redis.StringCmd); checked && spoil != nil {
			spoil(identity)
		}
	})
	bt := &s.scripts
	if calls[0].Script == nil {
		bt = &s.lookups
	}
	replies, _ := s.execute(background, bt, calls)
	for i, call := range calls {
		if counts := replies[i].Err == nil; counts != (spoil == nil || call.Key == "write") {
			f.Fatalf("%s: %s got %+v", what, call.Key, replies[i])
		}
	}
}

func TestNothingAboutThePrimaryTheLinkOrTheBatchMakesACheckNeedless(t *testing.T) {
	batches := batchesThatRead()
	checks := map[string]func(*redis.StringCmd){
		"passes":     nil,
		"is lost":    func(cmd *redis.StringCmd) { cmd.SetErr(errReset) },
		"is refused": func(cmd *redis.StringCmd) { cmd.SetErr(busy) },
		"fails":      func(cmd *redis.StringCmd) { cmd.SetVal(replicationSection("master", "primary2", "primary1", true)) },
	}
	onEachTopology(t, func(f *fixture, s *shard) {
		time.Sleep(time.Hour)
		for _, circumstance := range circumstances {
			view := fencedViews()[fmt.Sprint("by INFO, needs replicas: true, per key: ", f.link.IsCluster())]
			circumstance.bring(s, view)
			for _, byInfo := range []bool{true, false} {
				view := new(*view) // a view that is in use never changes
				view.byInfo = byInfo
				for batch, calls := range batches {
					for check, spoil := range checks {
						f.expectCheck(fmt.Sprintf("%s when %s, and the check %s", batch, circumstance.name, check), s, view, calls, spoil)
					}
				}
			}
		}
	})
}

func TestACheckPassesOnlyIfEachOfItsCommandsDoes(t *testing.T) {
	verdicts := map[error]error{errReset: errReset, context.Canceled: ErrTimeout}
	for _, refusal := range append([]memredis.Refusal{noScript, "WRONGTYPE Operation", "MOVED 1 " + addrB, "ASK 1 " + addrB}, serverRefusals...) {
		verdicts[refusal] = errUnconfirmed
	}
	onEachTopology(t, func(f *fixture, s *shard) {
		for name, view := range fencedViews() {
			for failure, want := range verdicts {
				for at := range checkOf(view) {
					standIn(s, view, func(_ context.Context, cmds []redis.Cmder) { cmds[1+at].SetErr(failure) })
					err := s.sendChecked(background, view, []redis.Cmder{redis.NewCmd(background, "get", keyOfA)})
					expect.Is(f, fmt.Sprintf("%s, %v at %d", name, failure, at), err, want)
				}
			}
		}
	})
}

// impostors are replies to a view's check that its own primary would not give while it takes writes.
func impostors(view *View) map[string]string {
	if !view.byInfo {
		return map[string]string{
			"no record": "", "another identity": "primary2 token times", "another token": "primary1 other times",
			"other times": "primary1 token later", "a longer record": view.record.Text + "0", "a shorter one": view.record.Identity,
		}
	}
	needs := view.needsReplicas
	return map[string]string{
		"nothing":                  "",
		"no id":                    "role:master",
		"its successor":            replicationSection("master", "primary2", "primary1", needs),
		"a stranger":               replicationSection("master", "qrimary1", "00000000", needs),
		"its replica":              replicationSection("slave", "primary1", "00000000", needs),
		"no role":                  replicationSection("", "primary1", "00000000", needs),
		"another rule on replicas": replicationSection("master", "primary1", "00000000", !needs),
	}
}

func TestACheckGoesByTheViewThatTheCommandsWentBy(t *testing.T) {
	successor := &View{fenced: true, byInfo: true, record: wire.Record{Text: "primary2 token times", Identity: "primary2"}}
	onEachTopology(t, func(f *fixture, s *shard) {
		for name, view := range fencedViews() {
			for _, byInfo := range []bool{false, true} {
				successor.byInfo, successor.needsReplicas = byInfo, view.needsReplicas
				for _, latest := range []*View{view, successor} {
					check := func(answer func(*redis.StringCmd)) error {
						standIn(s, view, func(_ context.Context, cmds []redis.Cmder) {
							s.view.Store(latest)
							answer(cmds[len(cmds)-1].(*redis.StringCmd))
						})
						return s.sendChecked(background, view, nil)
					}
					expect.Is(f, name, check(func(*redis.StringCmd) {}), nil)
					for impostor, reply := range impostors(view) {
						expect.Is(f, name+", "+impostor, check(func(cmd *redis.StringCmd) { cmd.SetVal(reply) }), errUnconfirmed)
					}
				}
			}
		}
	})
}

func TestACheckByTheWitnessFailsForADemotionThatIsSeenAtAnyTimeBeforeItsReply(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		for name, view := range fencedViews() {
			for when, seen := range map[string]struct{ inFlight, probedSince bool }{
				"before it": {}, "in flight": {inFlight: true}, "in flight, and before a later probe": {true, true},
			} {
				seeDemotion := func() {
					s.demoted.Store(new(*view)) // each probe makes its own view of one record
					if seen.probedSince {
						s.adoptView(&View{record: wire.Record{Identity: "primary2", Token: "another"}})
					}
				}
				standIn(s, view, func(context.Context, []redis.Cmder) {
					if seen.inFlight {
						seeDemotion()
					}
				})
				s.demoted.Store(nil)
				if !seen.inFlight {
					seeDemotion()
				}
				var want error
				if !view.byInfo {
					want = errUnconfirmed
				}
				expect.Is(f, name+", "+when, s.sendChecked(background, view, nil), want)
			}
		}
	})
}
