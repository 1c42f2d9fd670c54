package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// serverEvents are what may happen between two probes that succeed.
var serverEvents = []struct {
	name   string
	happen func(*lineage)
	// Only INFO shows the first, and only INFO tells the second from a failover.
	needsInfo, losesProof bool
}{
	{name: "a failover", happen: (*lineage).failOver},
	{name: "a demotion and a promotion", happen: (*lineage).demoteAndPromote},
	{name: "a failover that loses the record", happen: func(l *lineage) {
		l.failOver()
		l.server.FlushAll()
	}},
	{name: "an outage", happen: func(l *lineage) { l.probeFails("a probe in an outage", failing("", errReset), errReset) }},
	{name: "a time without replicas", happen: func(l *lineage) {
		l.probeFails("a probe that may not write", failing("eval", lacksReplicas), ErrUnavailable)
	}},
	{name: "a time without replicas, and then as one", happen: func(l *lineage) {
		l.probeFails("a probe that may not write", failing("eval", lacksReplicas), ErrUnavailable)
		l.demoteAndPromote()
	}},
	{name: "a time as a replica that takes writes", happen: func(l *lineage) {
		l.replica = true
		l.probeFails("a probe of a replica that takes writes", nil, errReplica)
		l.replica = false
		l.promotions++
	}},
	{name: "a demotion and a promotion that no probe saw", needsInfo: true, happen: func(l *lineage) { l.promotions++ }},
	{name: "a failover whose first survey is lost", happen: func(l *lineage) {
		l.failOver()
		l.probeFails("a probe without its survey", failing(":probe", errReset), errReset)
	}},
	{name: "the loss of the scripts", losesProof: true, happen: (*lineage).flushScripts},
	{name: "the loss of the record", losesProof: true, happen: func(l *lineage) { l.server.FlushAll() }},
	{name: "a time as a proxy for several", happen: func(l *lineage) {
		l.proxy = true
		view := l.probe()
		l.proxy = false
		expect.Same(l, "a proxy is routed, per key, and unfit", []bool{view.routed, view.perKey, view.unfit != nil}, []bool{true, true, l.link.Fence})
	}},
}

func TestAnIdentityIsNewAfterEveryPromotionAndOnlyWhenItMustBe(t *testing.T) {
	events := slices.Clone(serverEvents)
	slices.Reverse(events)
	events = slices.Concat(serverEvents, events)
	onEachLineage(t, func(l *lineage) {
		reported := 0
		l.link.Failover = func(certain bool) {
			if certain {
				reported++
			}
		}
		used := map[string]bool{}
		old := l.probe()
		for i, event := range events {
			if event.needsInfo && l.access == infoForNone {
				continue
			}
			time.Sleep(time.Second)
			l.link.Fence = i < len(serverEvents)
			used[old.record.Identity] = true
			oldCopy, promotions := *old, l.promotions
			reported = 0
			event.happen(l)
			view := l.probe()

			what := fmt.Sprintf("after %s, fence %t: ", event.name, l.link.Fence)
			if l.promotions > promotions || (event.losesProof && l.access == infoForNone) {
				expect.Same(l, what+"an earlier identity, and the reports", []any{used[view.record.Identity], reported}, []any{false, 1})
				expect.Same(l, what+"its age and youth", []time.Duration{view.PrimaryFor(l.link.Now()), view.YoungFor(l.link.Now())}, []time.Duration{0, time.Minute})
			} else {
				expect.Same(l, what+"its identity, times and reports", []any{view.record.Identity, view.record.Since, view.record.YoungUntil, reported},
					[]any{old.record.Identity, old.record.Since, old.record.YoungUntil, 0})
			}
			expect.Same(l, what+"its record", view.record.Text, l.storedRecord())
			expect.Same(l, what+"fenced, per key, unfit, and when", []any{view.fenced, view.perKey, view.unfit, view.sent}, []any{l.link.Fence, false, nil, l.link.Now()})
			expect.Same(l, what+"the view that earlier replies hold", *old, oldCopy)
			expect.Same(l, what+"a lookup goes by the new view", l.lookUp("k").View == view, true)
			old = view
		}
	})
}

func TestALaterProbeThatFailsOutdatesTheViewOnlyIfAWriteWasRefused(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		s := l.link.only
		for i, command := range []string{"-- identify", "evalsha", ":probe"} {
			for failure, want := range map[error]error{errReset: errReset, busy: ErrUnavailable, isAReplica: errReplica, lacksReplicas: ErrUnavailable} {
				what := fmt.Sprintf("%v for %s", failure, command)
				l.link.Fence = i != 1
				old := l.probe()
				l.events = nil
				l.probeFails(what, failing(command, failure), want)

				l.setFault(failing("", errReset))
				view, err := s.current(l.Context())
				l.setFault(nil)
				if errors.Is(failure, isAReplica) || errors.Is(failure, lacksReplicas) {
					expect.Is(l, "a view after "+what, err, errReset)
					expect.Same(l, "it stays outdated after "+what, s.outdated.Load(), true)
					l.told("failover certain: false")
				} else {
					expect.Same(l, "the view stays in use after "+what, view == old, true)
					l.told()
				}
			}
		}
	})
}

func TestARecordIsKeptOnlyIfItsWitnessIsThereAndNothingSpeaksAgainstIt(t *testing.T) {
	recordOf := func(identity, token string) wire.Record {
		return wire.Record{Text: fmt.Sprintf("%s%s%013d%013d", identity, token, 0, 0), Identity: identity, Token: token}
	}
	own, foreign, earlier := recordOf("node0000", "ownAAAAAAAA"), recordOf("foreign0", "foreignAAAA"), recordOf("earlier0", "earlierAAAA")
	key := wire.RecordKey("rc", 0)
	onEachLineage(t, func(l *lineage) {
		s := l.link.only
		for _, record := range []wire.Record{own, foreign, earlier} {
			l.server.Direct.ScriptLoad(l.Context(), lua.Witness(record.Token).Source)
		}
		for name, c := range map[string]struct {
			stored, demoted wire.Record
			kept            bool
		}{
			"a damaged one":              {stored: wire.Record{Text: own.Text[:44]}},
			"one without its witness":    {stored: recordOf("node0000", "lostAAAAAAA")},
			"its own":                    {stored: own, demoted: earlier, kept: true},
			"one from before a demotion": {stored: own, demoted: own, kept: l.access == infoForAll},
			"one that INFO could belie":  {stored: foreign, kept: l.access == infoForNone},
			"one that is both":           {stored: foreign, demoted: foreign},
		} {
			for known, old := range map[string]*View{"nothing": nil, "it": {record: c.stored}, "another": {record: earlier}} {
				what := fmt.Sprintf("%s, for a store that knew %s", name, known)
				_ = l.server.Set(key, c.stored.Text)
				s.demoted.Store(&View{record: c.demoted})
				view, err := s.identify(l.Context(), key, old)
				if err != nil || view.witness == nil {
					l.Fatalf("%s: no identity: %v", what, err)
				}
				expect.Same(l, what+", is kept", view.record == c.stored, c.kept)
				expect.Same(l, what+": the record and its witness", []string{view.record.Text, view.witness.SHA}, []string{l.storedRecord(), lua.Witness(view.record.Token).SHA})
			}
		}
	})
}

func TestAWitnessVouchesOnlyForTheRecordThatItSaw(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		old := l.probe()
		l.setFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "evalsha" {
				return l.server.Set(old.recordKey, "another")
			}
			return nil
		})
		view, err := l.link.only.readRecord(l.Context(), wire.Identify{Key: old.recordKey, Expected: old.record})
		expect.Same(l, "the error, and it has a witness", []any{err, view.witness != nil}, []any{nil, false})
	})
}

func TestNoIdentityOutlivesAPromotionWhateverHappensAtAnyCommandOfAProbe(t *testing.T) {
	expect.Long(t)
	key := wire.RecordKey("rc", 0)
	onEachLineage(t, func(l *lineage) {
		var inherited []string
		failOver := func() error {
			inherited = append(inherited, l.storedRecord()[:len(wire.NoIdentity)])
			l.failOver()
			return nil
		}
		demoteAndPromote := func() error {
			inherited = append(inherited, l.storedRecord()[:len(wire.NoIdentity)])
			l.demoteAndPromote()
			return nil
		}
		rival := l.link.newShard(l.server.Direct)
		l.probe()
		for name, c := range map[string]struct{ before, strike func() error }{
			"a second failover": {failOver, failOver},
			"another store's record, and a second failover": {failOver, func() error {
				_, _ = rival.identify(l.Context(), key, nil) // it may find ours
				return failOver()
			}},
			"a lost command after a demotion": {demoteAndPromote, func() error { return errReset }},
			"a demotion":                      {func() error { return nil }, demoteAndPromote},
		} {
			for at, left := 1, 0; left <= 0; at++ {
				_ = c.before()
				left = at
				l.setFault(func(_ context.Context, cmd redis.Cmder) error {
					if cmd.Name() == "evalsha" && cmd.Args()[3] != key { // samples are all alike
						return nil
					}
					left--
					if left != 0 {
						return nil
					}
					return c.strike()
				})
				_, _ = l.link.only.probe(l.Context()) // it may fail
				l.setFault(nil)
				reply := l.lookUp("k")
				if reply.Err != nil || slices.ContainsFunc(inherited, reply.View.Trusts) {
					l.Fatalf("%s at command %d: the next lookup fails or trusts an earlier primary: %v", name, at, reply.Err)
				}
			}
		}
	})
}

func TestWhatIsMadeOfTheINFOThatAScriptAndTheClientGet(t *testing.T) {
	const ofMiniredis memredis.Refusal = "ERR " + miniredisRefusal
	onPrimary(t, func(f *fixture) {
		for _, c := range []struct {
			script, client string
			refusal        error
			kind           string
		}{
			{script: firstPrimary, client: firstPrimary, kind: "byInfo named"},
			{script: firstPrimary, client: secondPrimary, kind: "named"},
			{script: firstPrimary, client: "role:slave master_replid:primary1", kind: "named"},
			{script: firstPrimary, refusal: errReset, kind: "named"},
			{script: firstPrimary, refusal: ofMiniredis, kind: "named"},
			{script: noInfo, client: firstPrimary},
			{script: noInfo, client: "role:master master_replid:" + wire.NoIdentity},
			{script: noInfo, refusal: errReset},
			{script: noInfo, refusal: memredis.Refusal("ERR unknown command 'info'")},
			{script: noInfo, refusal: memredis.Refusal("ERR command 'info replication' is not supported")},
			{script: noInfo, refusal: memredis.Refusal("ERR unsupported section")},
			{script: noInfo, refusal: ofMiniredis, kind: "embedded"},
		} {
			f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() != "info" {
					f.server.SetInfo(c.script)
					return nil
				}
				f.server.SetInfo(c.client)
				return c.refusal
			})
			view, err := f.link.only.readRecord(f.Context(), wire.Identify{Key: "record"})
			expect.Same(f, fmt.Sprintf("%+v", c), []any{err, kindOf(view)}, []any{nil, c.kind})
		}
	})
}

func TestAViewsTimesAreThoseOfTheRoundTripThatReadRedissClock(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		var read time.Duration
		l.setFault(func(_ context.Context, cmd redis.Cmder) error {
			time.Sleep(ms)
			if cmd.Name() == "eval" && cmd.Args()[1] == lua.Identify.Source {
				read = l.link.Now()
			}
			return nil
		})
		// The first has the witness to load. INFO and the witness follow the reading.
		for _, before := range []time.Duration{2 * ms, ms} {
			view := l.probe()
			expect.Same(l, "when it was sent and answered", []time.Duration{view.sent, view.answered}, []time.Duration{read - before, read + 2*ms})
			expect.Same(l, "Redis's clock", view.clock, time.Duration(l.link.epoch.Add(read).UnixNano()))
		}
	})
}

func TestOnlyALoneMiniredisIsProbedByItsClock(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetInfo("")
		f.server.SetFault(failing(":probe", noScript))
		expect.Same(f, "behind a proxy", kindOf(f.probe()), "anonymous embedded perKey routed unfit")
		f.server.SetFault(nil)
		old := f.probe()
		expect.Same(f, "alone", kindOf(old), "anonymous embedded")

		oldCopy := *old
		time.Sleep(time.Second)
		f.server.SetFault(failing("time", errReset))
		_, err := f.link.only.probe(f.Context())
		expect.Is(f, "a probe without its clock", err, errReset)
		expect.Same(f, "the view after that", *f.link.only.view.Load(), oldCopy)
	})
}

func TestAViewIsNeverLostToAnEarlierOneThatIsAdoptedAtOnce(t *testing.T) {
	s := &shard{link: &Link{}}
	var clock, lost atomic.Int64
	var probes sync.WaitGroup
	for range 4 {
		probes.Go(func() {
			for range 20_000 {
				view := &View{sent: time.Duration(clock.Add(1))}
				s.adoptView(view)
				if s.view.Load().sent < view.sent {
					lost.Add(1)
				}
			}
		})
	}
	probes.Wait()
	expect.Same(t, "the views that were lost", lost.Load(), 0)
}

// Probes overlap: the watch, each sender and each sweep has its own.
func TestADemotionEndsTheLatestIdentityWhicheverProbeSeesIt(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		s := l.link.only
		for _, known := range []bool{false, true} {
			for _, failsOver := range []bool{false, true} {
				l.probe()
				if !known {
					s.view.Store(nil)
				}
				var latest *View
				l.setFault(func(context.Context, redis.Cmder) error {
					if latest == nil {
						l.setFault(nil)
						if failsOver {
							l.failOver()
						}
						latest = l.probe()
					}
					return isAReplica
				})
				what := fmt.Sprintf("known %t, after a failover %t", known, failsOver)
				_, err := s.probe(l.Context())
				expect.Is(l, what, err, errReplica)
				l.promotions++
				expect.Same(l, what+": it is still trusted", l.probe().Trusts(latest.record.Identity), false)
			}
		}
	})
}
