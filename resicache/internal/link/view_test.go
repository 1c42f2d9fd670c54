package link

import (
	"fmt"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// everyKindOfView has each combination of what a probe can find, with one record.
func everyKindOfView(record wire.Record) (views []View) {
	for bits := range 1 << 6 {
		has := func(bit int) bool { return bits>>bit&1 == 1 }
		views = append(views, View{
			record: record, channels: "channels",
			fenced: has(0), named: has(1), byInfo: has(2), needsReplicas: has(3), perKey: has(4), routed: has(5),
		})
	}
	return views
}

func TestAFencedViewTrustsItsOwnIdentityAlone(t *testing.T) {
	for _, v := range everyKindOfView(wire.Record{Identity: "primary1", Token: "primary2AAA"}) {
		for _, identity := range []string{"primary1", "primary2", "Primary1", "primary", "primary12", wire.NoIdentity, ""} {
			expect.Same(t, fmt.Sprintf("a view that is %q trusts %q", kindOf(&v), identity), v.Trusts(identity), !v.fenced || identity == "primary1")
		}
	}
}

func TestAnAdoptedViewIsAFailoverExactlyIfItsIdentityIsAnother(t *testing.T) {
	var views []*View
	for _, identity := range []string{"primary1", "primary2", wire.NoIdentity} {
		for i, v := range []View{{}, {fenced: true}, {fenced: true, named: true, byInfo: true}, {unfit: errRouter, routed: true}, {recordKey: "moved"}} {
			v.record = wire.Record{Identity: identity, Token: fmt.Sprint(i)}
			views = append(views, &v)
		}
	}
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		f.link.Caching = func(error) {}
		for _, pair := range sequencesOf(views, 2) {
			old, view := pair[0], pair[1]
			s.view.Store(old)
			s.outdated.Store(true)
			s.adoptView(view)
			if old.record.Identity != view.record.Identity {
				f.told("failover certain: true")
			}
			f.told()
			expect.Same(f, "it is outdated, and the state", []any{s.outdated.Load(), f.link.State()}, []any{false, State{Routing: view.unfit}})
		}
	})
}

func TestAViewsTimesAreRightWheneverItsProbeFell(t *testing.T) {
	const since, youngUntil = time.Hour, time.Hour + time.Minute
	const sent, roundTrip = time.Second, 4 * ms
	for _, v := range everyKindOfView(wire.Record{Identity: "primary1", Since: since, YoungUntil: youngUntil}) {
		for _, clock := range []time.Duration{since - 1, since, youngUntil - 1, youngUntil, youngUntil + 1, youngUntil + time.Hour} {
			v.clock, v.sent, v.answered = clock, sent, sent+roundTrip
			what := fmt.Sprintf("a view that is %q from %v", kindOf(&v), clock)
			// A reply may be judged by a view that is later than its call.
			for _, passed := range []time.Duration{-time.Second, 0, 1, time.Hour} {
				now, earliest := v.answered+passed, clock+passed
				expect.Same(t, what+": its clock, age and youth", [3]time.Duration{v.Clock(now), v.PrimaryFor(now), v.YoungFor(now)},
					[3]time.Duration{earliest + roundTrip, max(earliest-since, 0), max(youngUntil-earliest, 0)})
			}
			for _, born := range []time.Duration{since - 1, since, youngUntil - 1, youngUntil} {
				expect.Same(t, what+": born young", v.BornYoung(born), v.fenced && born < youngUntil)
			}
			expect.Same(t, what+": what scripts are told", v.sharedArgs(),
				wire.SharedArgs{Identity: "primary1", Fenced: v.fenced, Channels: "channels", YoungUntil: youngUntil})
		}
	}
}
