package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const noInfo = "# Nothing"

// kindOf lists what a view says of its server.
func kindOf(v *View) string {
	var words []string
	for word, holds := range map[string]bool{
		"named": v.named, "byInfo": v.byInfo, "needsReplicas": v.needsReplicas, "embedded": v.embedded, "fenced": v.fenced,
		"perKey": v.perKey, "routed": v.routed, "unfit": v.unfit != nil, "anonymous": v.record.Identity == wire.NoIdentity,
	} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// ofSeveralKeys fails the scripts that name more than one key.
func ofSeveralKeys(err error) memredis.Fault {
	return func(_ context.Context, cmd redis.Cmder) error {
		if args := cmd.Args(); cmd.Name() == "evalsha" && args[2] != 1 {
			return err
		}
		return nil
	}
}

var servers = map[string]struct {
	info  string
	fault memredis.Fault
	kind  string
	// What two lookups are sent as, and then a later probe.
	lookups, probe []string
}{
	"a primary": {
		info: firstPrimary, kind: "byInfo fenced named",
		lookups: []string{"mget info"}, probe: []string{"eval info evalsha", "evalsha evalsha evalsha"},
	},
	"one that needs replicas": {info: firstPrimary + " min_slaves_good_slaves:1", kind: "byInfo fenced named needsReplicas", lookups: []string{"mget pexpire info"}},
	"one that denies INFO":    {info: noInfo, fault: failing("info replication", notYours), kind: "fenced", lookups: []string{"mget evalsha"}},
	"one with an empty INFO":  {info: noInfo, kind: "fenced", lookups: []string{"mget evalsha"}},
	"a proxy that hides INFO": {info: firstPrimary, fault: failing("info replication", notYours), kind: "fenced named", lookups: []string{"mget evalsha"}},
	"miniredis":               {kind: "anonymous embedded", lookups: []string{"mget"}, probe: []string{"time"}},
	"one in cluster mode": {
		info: firstPrimary, fault: ofSeveralKeys(memredis.Refusal("CROSSSLOT Keys")), kind: "byInfo fenced named perKey", lookups: []string{"get get info"},
	},
	"a proxy for several":      {info: firstPrimary, fault: failing(":probe", noScript), kind: "byInfo fenced named perKey routed unfit"},
	"a node with some slots":   {info: firstPrimary, fault: failing(":probe", memredis.Refusal("MOVED 1 127.0.0.1:1")), kind: "byInfo fenced named perKey routed unfit"},
	"one that keeps no script": {info: firstPrimary, fault: failing("evalsha", noScript), kind: "anonymous byInfo fenced named perKey unfit"},
}

func TestWhatAProbeFindsOfEachKindOfServer(t *testing.T) {
	for name, c := range servers {
		onPrimary(t, func(f *fixture) {
			f.server.SetInfo(c.info)
			f.server.SetFault(c.fault)
			expect.Same(f, name, kindOf(f.probe()), c.kind)
			f.server.TakeLog()
			unfit := strings.Contains(c.kind, "unfit")
			f.link.Each(f.Context(), 2, func(i int) wire.Call { return wire.Lookup(fmt.Sprint(i), 0) }, func(_ int, reply Reply) {
				expect.Same(f, name+" fails a lookup, and has it sent", []bool{reply.Err != nil, reply.Sent}, []bool{unfit, false})
			})
			expect.Same(f, "lookups on "+name, sent(f.server), c.lookups)
			expect.Same(f, name+", at the next probe", kindOf(f.probe()), c.kind)
			if c.probe != nil {
				expect.Same(f, "the next probe of "+name, sent(f.server), c.probe)
			}
			expect.Is(f, "a write on "+name, f.invalidate("k").Err, nil)
			state := f.link.State()
			expect.Same(f, "the state of "+name, []bool{state.Routing != nil, state.Identity != nil, state.Redis != nil},
				[]bool{strings.Contains(c.kind, "routed"), unfit && strings.Contains(c.kind, "anonymous"), false})

			f.link.Fence = false
			unfenced := f.probe()
			expect.Same(f, name+" with no fence", unfenced.fenced || unfenced.unfit != nil, false)
		})
	}
}

func TestAProbeFailsIfAnyCommandThatItGoesByDoes(t *testing.T) {
	for lost, failed := 0, true; failed; lost++ {
		onPrimary(t, func(f *fixture) {
			f.server.SetInfo(noInfo)
			f.link.only.rdb.Options().OnConnect = func(context.Context, *redis.Conn) error { return nil }
			n, samples := 0, 0
			failed = false
			f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				// It does without INFO, and loads another witness if that was lost.
				if _, loads := cmd.(neverResent); loads || cmd.Name() == "info" {
					return nil
				}
				if strings.Contains(fmt.Sprint(cmd.Args()...), ":probe") {
					samples++
					if samples > 1 && samples < routingSamples { // the first and the last stand for these
						return nil
					}
				}
				if n++; n-1 != lost {
					return nil
				}
				failed = true
				return errReset
			})
			_, err := f.link.only.probe(f.Context())
			expect.Same(f, fmt.Sprint("the probe fails with its command ", lost), err != nil, failed)
			expect.Same(f, "it leaves no view", f.link.only.view.Load() == nil, failed)
		})
	}
}

func TestAProbeSaysWhyItFailed(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		fails := func(what string, want error) {
			_, err := f.link.only.probe(f.Context())
			expect.Is(f, what, err, want)
		}
		f.server.SetFault(failing("eval", notYours))
		fails("a denial", ErrUnavailable)
		f.told("caching: false")

		f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			if strings.Contains(fmt.Sprint(cmd.Args()...), ":probe") {
				f.server.Direct.ScriptFlush(ctx)
			}
			return nil
		})
		fails("a restart among its samples, which is no proxy", errUnconfirmed)

		f.server.SetFault(nil)
		f.server.SetReply("EVAL", fixed("junk"))
		fails("a reply of another form", errMalformed)
	})
}

func TestAProbeDoesWithoutTheCommandsThatAServerMayRefuse(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetInfo(noInfo)
		f.link.only.rdb.Options().OnConnect = func(context.Context, *redis.Conn) error { return nil }
		f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "hello" || cmd.Name() == "client" {
				return notYours
			}
			return nil
		})
		_, _ = f.server.Push(wire.RecordKey("rc", 0), "of another type")
		expect.Same(f, "its channels", f.probe().channels, "rc:{#}:0:")
	})
}

func TestAViewIsReplacedOnlyByThatOfALaterProbe(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		for i, step := range []struct {
			sent    time.Duration
			adopted bool
		}{{5, true}, {4, false}, {5, true}, {6, true}} {
			view := &View{sent: step.sent}
			s.adoptView(view)
			expect.Same(f, fmt.Sprint("the view ", i), s.view.Load() == view, step.adopted)
		}
	})
}

func TestARepliesPrimaryIsTheOneThatGaveIt(t *testing.T) {
	for name, failOver := range map[string]func(*fixture){
		"by INFO": func(f *fixture) { f.server.SetInfo(secondPrimary) },
		"by the witness": func(f *fixture) {
			f.server.SetInfo(noInfo)
			f.server.Direct.ScriptFlush(f.Context())
		},
	} {
		onPrimary(t, func(f *fixture) {
			before := f.lookUp("k").View
			f.told()
			failOver(f)
			reply := f.lookUp("k")
			expect.Is(f, name, reply.Err, nil)
			expect.Same(f, name+", the old identity is trusted", reply.View.Trusts(before.record.Identity), false)
			f.told("failover certain: true")
		})
	}
}

func TestStoresOfOnePrimaryAgreeOnItsRecord(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetInfo(noInfo)
		record := f.probe().record
		f.link.only.view.Store(nil)
		expect.Same(f, "the record that a new store finds", f.probe().record, record)
	})
}

func TestAWitnessOfADemotedPrimaryVouchesNoMore(t *testing.T) {
	for _, info := range []string{noInfo, firstPrimary} {
		onPrimary(t, func(f *fixture) {
			f.server.SetInfo(info)
			before := f.probe().record
			f.server.SetFault(failing("eval", memredis.Refusal("READONLY You can't write against a read only replica.")))
			for range 2 {
				_, err := f.link.only.probe(f.Context())
				expect.Is(f, "a probe of a replica", err, errReplica)
			}
			f.told("failover certain: false")
			f.server.SetFault(nil)
			expect.Same(f, info+" keeps its record", f.lookUp("k").View.record == before, info == firstPrimary)
		})
	}
}

func TestAPlainClientOfAClusterNodeCachesNothing(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetFault(failing("eval", memredis.Refusal("MOVED 1 127.0.0.1:1")))
		expect.Is(f, "a lookup", f.lookUp("k").Err, errSharded)
		f.told("caching: false")
	})
}

func TestWhatMovesTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		call  wire.Call
		opens bool
	}{
		"a lost lookup":    {errReset, wire.Lookup("key", 0), true},
		"a refused lookup": {busy, wire.Lookup("key", 0), true},
		"a lost script":    {errReset, wire.Invalidate.OfEntry("key"), true},
		"a refused script": {busy, wire.Invalidate.OfEntry("key"), false},
	} {
		onPrimary(t, func(f *fixture) {
			f.probe()
			f.server.SetFault(failing(" key", c.err))
			for range breakerFailures {
				f.told()
				expect.Same(f, name+" was sent", f.link.Do(f.Context(), c.call).Sent, true)
			}
			state := f.link.State()
			expect.Same(f, name+" opens it", []bool{state.OpenBreakers == 1, state.Redis != nil}, []bool{c.opens, c.opens})
			f.server.SetFault(failing(" key", busy))
			f.invalidate("key")
			expect.Same(f, "the open breakers after "+name+" and a refusal", f.link.State().OpenBreakers, state.OpenBreakers)
			f.server.SetFault(nil)
			expect.Is(f, "a write after "+name, f.invalidate("key").Err, nil)
			if c.opens {
				f.told("breaker open: true", "breaker open: false")
			}
			f.told()
		})
	}
}

func TestADenialIsReportedUntilEveryDeniedCommandHasRun(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetFault(failing(" key", notYours))
		f.invalidate("key")
		f.invalidate("key")
		f.told("caching: false")
		expect.Same(f, "it names the script", strings.Contains(fmt.Sprint(f.link.State().Permissions), "the script invalidate"), true)
		f.lookUp("key")
		f.told("caching: false")

		f.server.SetFault(failing(" key", busy))
		f.invalidate("key")
		f.server.SetFault(nil)
		f.lookUp("key")
		f.told()
		f.invalidate("key")
		f.invalidate("key")
		f.told("caching: true")
		expect.Same(f, "the state", f.link.State(), State{})
		expect.Same(f, "batches take the lock", f.link.only.anyDenied.Load(), false)
	})
}

func TestErrorsQuoteNoKey(t *testing.T) {
	for refusal, want := range map[memredis.Refusal]string{
		"NOPERM no permissions to run the 'get' command on 'secret'": "NOPERM no permissions to run the 'get' command",
		"ERR it can't read 'secret'":                                 "ERR it can't read",
	} {
		expect.Same(t, "the error", unavailable(refusal).Error(), ErrUnavailable.Error()+": "+want)
	}
	expect.Same(t, "denials", []bool{denied(notYours), denied(busy), denied(errors.New(string(notYours)))}, []bool{true, false, false})
	expect.Same(t, "an error that is wrapped already", unavailable(errBacklogged), errBacklogged)
}
