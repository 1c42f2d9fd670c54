package link

import (
	"cmp"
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

const (
	movedToB    memredis.Refusal = "MOVED 1 " + addrB
	askB        memredis.Refusal = "ASK 1 " + addrB
	acrossSlots memredis.Refusal = "CROSSSLOT Keys in request don't hash to the same slot"
)

// answerInPlace has a function answer what is sent in the background, in place of the server.
func (s *shard) answerInPlace(answer func([]redis.Cmder)) {
	s.link.keysUnchanged.Store(true)
	s.unhooked = func(_ context.Context, cmds []redis.Cmder) error {
		answer(cmds)
		return nil
	}
}

var someWitness = lua.Witness("token")

// witnessedView is a view before its survey.
func witnessedView() *View {
	return &View{record: wire.Record{Identity: "primary1", Token: "token"}, recordKey: "record", witness: someWitness}
}

// routingReplies are the errors that the commands of a routing test get.
type routingReplies struct {
	sample, together, stillLoaded error
	sampleAt                      int // 0, 1 or 2, for the first, one in the middle or the last
}

func everyRoutingReplies() (all []routingReplies) {
	for _, sample := range []error{nil, noScript, movedToB, askB, busy, notYours, errReset} {
		for _, together := range []error{nil, acrossSlots, noScript, errReset} {
			for sampleAt := range 3 {
				all = append(all, routingReplies{sample: sample, together: together, sampleAt: sampleAt})
			}
		}
		for _, stillLoaded := range []error{noScript, busy, errReset} {
			all = append(all, routingReplies{sample: sample, stillLoaded: stillLoaded})
		}
	}
	return all
}

func (r routingReplies) verdict() (routed, perKey bool, _ error) {
	routed = slices.Contains([]error{noScript, movedToB, askB}, r.sample)
	switch {
	case errors.Is(r.stillLoaded, noScript):
		return false, false, errUnconfirmed
	case routed:
		return true, true, r.stillLoaded
	case errors.Is(r.together, acrossSlots):
		return false, true, r.sample
	}
	return false, false, cmp.Or(r.stillLoaded, r.sample, r.together)
}

func TestWhatTheRoutingTestMakesOfEveryReplyAfterEveryEarlierView(t *testing.T) {
	same, other := wire.Record{Identity: "primary1", Token: "token"}, wire.Record{Identity: "primary1", Token: "other"}
	onPrimary(t, func(f *fixture) {
		for name, c := range map[string]struct {
			old         *View
			samples     int
			staysPerKey bool
		}{
			"none":                    {nil, routingSamples, false},
			"the same server":         {&View{record: same}, 1, false},
			"the same, in one slot":   {&View{record: same, perKey: true}, 1, true},
			"the same, as a proxy":    {&View{record: same, perKey: true, routed: true}, routingSamples, false},
			"one of another witness":  {&View{record: other, perKey: true}, routingSamples, false},
			"one that kept no script": {&View{record: wire.Record{Identity: wire.NoIdentity}, perKey: true}, routingSamples, false},
		} {
			for _, replies := range everyRoutingReplies() {
				for _, fence := range []bool{true, false} {
					what := fmt.Sprintf("%+v after %s, fence %t", replies, name, fence)
					f.link.Fence = fence
					f.link.only.answerInPlace(func(cmds []redis.Cmder) {
						samples := len(cmds) - 2
						expect.Same(f, what+": its samples", samples, c.samples)
						cmds[(samples-1)*replies.sampleAt/2].SetErr(replies.sample)
						cmds[samples].SetErr(replies.together)
						cmds[samples+1].SetErr(replies.stillLoaded)
					})
					view := witnessedView()
					view.named, view.byInfo = fence, fence
					routed, perKey, want := replies.verdict()
					expect.Is(f, what, f.link.only.testRouting(background, view, c.old), want)
					if want == nil {
						expect.Same(f, what+": routed, and per key", []bool{view.routed, view.perKey}, []bool{routed, perKey || c.staysPerKey})
					}
				}
			}
		}
	})
}

// Samples that repeat, or keep to a few slots, could all miss a proxy's other server.
func TestRoutingSamplesCallTheWitnessAllOverTheSlots(t *testing.T) {
	const samples = 8 * routingSamples
	onPrimary(t, func(f *fixture) {
		for _, old := range []*View{nil, witnessedView()} {
			var slots []int
			f.link.only.answerInPlace(func(cmds []redis.Cmder) {
				var keys []any
				for _, sample := range cmds[:len(cmds)-2] {
					key := sample.Args()[3].(string)
					keys = append(keys, key)
					slots = append(slots, slotOf(key))
					expect.Same(f, "a sample", sample.Args(), []any{"evalsha", someWitness.SHA, 1, key})
					expect.Same(f, key+" is in the namespace", strings.HasPrefix(key, "rc:"), true)
				}
				expect.Same(f, "the call with all keys", cmds[len(keys)].Args(), append([]any{"evalsha", someWitness.SHA, len(keys)}, keys...))
				expect.Same(f, "the last call", cmds[len(keys)+1].Args(), []any{"evalsha", someWitness.SHA, 1, "record"})
			})
			for probes := 0; probes < samples && len(slots) < samples; probes++ {
				expect.Is(f, "a routing test", f.link.only.testRouting(background, witnessedView(), old), nil)
			}
			slices.Sort(slots)
			// Two of them are expected to repeat a slot.
			expect.Same(f, "most samples have a slot of their own", len(slices.Compact(slots)) > samples*3/4, true)
		}
	})
}

func TestASurveyFencesAndRefusesAsTheServerAndTheOptionsRequire(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		for bits := range 1 << 6 {
			has := func(bit int) bool { return bits>>bit&1 == 1 }
			fence, named, embedded, keepsScripts, proxy, later := has(0), has(1), has(2), has(3), has(4), has(5)
			what := fmt.Sprintf("fence %t, named %t, embedded %t, keeps scripts %t, proxy %t, later %t", fence, named, embedded, keepsScripts, proxy, later)
			askedRole := false
			f.link.Fence = fence
			f.link.only.answerInPlace(func(cmds []redis.Cmder) {
				if cmds[0].Name() == "hello" {
					askedRole = true
				} else if proxy {
					cmds[0].SetErr(noScript)
				}
			})
			view := witnessedView()
			view.named, view.embedded = named, embedded
			if !keepsScripts {
				view.witness, view.unfit = nil, errNoIdentity
			}

			want := *view
			want.channels = "rc:{#}:0:"
			want.fenced = fence && !embedded
			want.routed = proxy && keepsScripts
			want.perKey = proxy || !keepsScripts
			if want.routed {
				want.unfit = errRouter
			}
			if !fence {
				want.unfit = nil
			}
			if embedded || !keepsScripts {
				want.record = wire.Record{Identity: wire.NoIdentity}
			}
			var old *View
			if later {
				old = &View{record: view.record, channels: want.channels}
			}
			expect.Is(f, what, f.link.only.survey(background, view, old), nil)
			expect.Same(f, what, *view, want)
			expect.Same(f, what+": it asked for the role", askedRole, !named)
		}
	})
}

func TestChannelsAreThoseOfTheDatabaseInUse(t *testing.T) {
	selects := func(context.Context, *redis.Conn) error { return nil }
	for name, c := range map[string]struct {
		onConnect    func(context.Context, *redis.Conn) error
		reply        string
		refusal, err error
		channels     string
	}{
		"by the options alone":  {reply: "id=1 db=7", channels: "rc:{#}:3:"},
		"one that was selected": {onConnect: selects, reply: "id=1 name=mydb=5 db=12 sub=0", channels: "rc:{#}:12:"},
		"the first, selected":   {onConnect: selects, reply: "id=1 db=0 sub=0", channels: "rc:{#}:0:"},
		"an odd reply":          {onConnect: selects, reply: "id=1", channels: "rc:{#}:3:"},
		"a denial":              {onConnect: selects, refusal: notYours, channels: "rc:{#}:3:"},
		"a lost reply":          {onConnect: selects, refusal: errReset, err: errReset},
	} {
		onPrimary(t, func(f *fixture) {
			options := f.link.only.rdb.Options()
			options.DB, options.OnConnect = 3, c.onConnect
			f.link.only.answerInPlace(func(cmds []redis.Cmder) {
				cmds[0].(*redis.StringCmd).SetVal(c.reply)
				cmds[0].SetErr(c.refusal)
			})
			view := &View{named: true}
			expect.Is(f, name, f.link.only.survey(background, view, nil), c.err)
			expect.Same(f, name, view.channels, c.channels)
		})
	}
}
