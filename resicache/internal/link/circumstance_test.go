package link

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// serverKinds each turn a view before its survey into that of one kind of server.
var serverKinds = map[string]func(*View){
	"a primary with INFO":      func(v *View) { v.fenced, v.named, v.byInfo = true, true, true },
	"one that needs replicas":  func(v *View) { v.fenced, v.named, v.byInfo, v.needsReplicas = true, true, true, true },
	"one without INFO":         func(v *View) { v.fenced = true },
	"one with no fence":        func(v *View) { v.named, v.byInfo = true, true },
	"a proxy":                  func(v *View) { v.fenced, v.routed, v.perKey, v.unfit = true, true, true, errRouter },
	"a proxy with no fence":    func(v *View) { v.routed, v.perKey = true, true },
	"one that keeps no script": func(v *View) { v.fenced, v.perKey, v.witness, v.unfit = true, true, nil, errNoIdentity },
}

// inEachCircumstance runs a test for each kind of server, topology and circumstance of an open link. The view is not yet in use.
func inEachCircumstance(t *testing.T, test func(f *fixture, s *shard, view *View, what string)) {
	for _, circumstance := range circumstances {
		onEachTopology(t, func(f *fixture, s *shard) {
			f.link.Breaker, f.link.Caching = func(error) {}, func(error) {}
			time.Sleep(time.Hour)
			common := witnessedView()
			standIn(s, common, func(context.Context, []redis.Cmder) {})
			circumstance.bring(s, common)
			if f.link.ctx.Err() != nil {
				return
			}
			s.lastErr.Store(&errReset)
			failures, silent := s.failures.Load(), s.silenceReported.Load()
			for kind, become := range serverKinds {
				view := new(*common)
				become(view)
				f.link.Fence = view.fenced
				s.setUnfit(view.unfit)
				s.failures.Store(failures)
				s.silenceReported.Store(silent)
				s.outdated.Store(false)
				test(f, s, view, fmt.Sprintf("%s when %s, on a Cluster: %t", kind, circumstance.name, f.link.IsCluster()))
				synctest.Wait()
			}
		})
	}
}

// takeEvents returns what the store was told since the last call.
func (f *fixture) takeEvents() (events []string) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	events, f.events = f.events, nil
	return events
}

// Only a probe ends a state in which nothing is cached, and only the report of a silence ends local copies.
func TestNothingKeepsABeatFromProbingOrFromReportingASilence(t *testing.T) {
	inEachCircumstance(t, func(f *fixture, s *shard, kind *View, what string) {
		reported := s.silenceReported.Load()
		for _, outdated := range []bool{false, true} {
			for _, age := range []time.Duration{0, maxSilence - Beat, maxSilence - Beat + 1} {
				view := new(*kind)
				view.sent, view.answered = f.link.Now()-age, f.link.Now()
				var probes atomic.Int64
				standIn(s, view, func(_ context.Context, cmds []redis.Cmder) {
					probes.Add(1)
					failPipeline(cmds, errReset)
				})
				s.outdated.Store(outdated)
				s.silenceReported.Store(reported)
				f.link.watchShard(s)
				var want []string
				if age > maxSilence-Beat && !reported {
					want = []string{"failover certain: false"}
				}
				events := f.takeEvents()
				expect.Same(f, fmt.Sprintf("%s, outdated: %t, after %v", what, outdated, age), []any{probes.Load(), events}, []any{int64(1), want})
			}
		}
	})
}

func TestNothingKeepsARefusedWriteOrANewPrimaryFromBeingReported(t *testing.T) {
	inEachCircumstance(t, func(f *fixture, s *shard, view *View, what string) {
		for _, refusal := range []error{nil, lacksReplicas, isAReplica} {
			standIn(s, view, func(_ context.Context, cmds []redis.Cmder) { failPipeline(cmds, refusal) })
			s.demoted.Store(nil)
			if refusal != nil {
				_, err := s.probe(background)
				expect.Is(f, what, err, ErrUnavailable)
				expect.Same(f, fmt.Sprintf("%s, after %v: outdated, demoted, and the events", what, refusal),
					[]any{s.outdated.Load(), s.demoted.Load() == view, f.takeEvents()},
					[]any{true, redis.IsReadOnlyError(refusal), []string{"failover certain: false"}})
			}

			hungUp := false
			f.link.beginConnection(func() { hungUp = true })
			successor := new(*view)
			successor.record.Identity = "primary2"
			s.adoptView(successor)
			expect.Same(f, what+", a successor: in use, subscribed to, and the events",
				[]any{s.view.Load() == successor && !s.outdated.Load(), hungUp, f.takeEvents()}, []any{true, true, []string{"failover certain: true"}})
		}
	})
}

func TestNothingKeepsAWriteFromBeingSentOrACallFromTimingOut(t *testing.T) {
	inEachCircumstance(t, func(f *fixture, s *shard, view *View, what string) {
		var tally keyTally
		standIn(s, view, func(ctx context.Context, cmds []redis.Cmder) {
			tally.add(cmds)
			failPipeline(cmds, hang(ctx, nil))
		})
		_, lag := f.link.cpu.read(f.link.Now())
		longest := testTimeout + min(lag, f.link.cpu.period)
		for _, script := range []*lua.Script{nil, echoRead, echoWrite} {
			var reply Reply
			refused := script != echoWrite && (view.unfit != nil || s.refusesReads())
			took := expect.Timed(func() { reply = f.link.Do(background, echo(script, keyOfA)) })
			synctest.Wait()
			what := fmt.Sprintf("%s on %s, after %v", callName(script), what, took)
			expect.Is(f, what, reply.Err, ErrUnavailable)
			if refused {
				expect.Same(f, what+": its wait, and what is sent", []any{took, tally.take()}, []any{time.Duration(0), map[string]int{}})
			} else {
				expect.Same(f, what+": it waits for one timeout, and is sent once",
					[]any{testTimeout <= took && took <= longest, reply.Sent, tally.take()}, []any{true, true, map[string]int{keyOfA: 1}})
			}
		}
	})
}

// A page from another server, or from a replica, could end a scan that has missed keys.
func TestNothingMakesTheCheckOfAScansPageNeedless(t *testing.T) {
	inEachCircumstance(t, func(f *fixture, s *shard, view *View, what string) {
		if view.witness == nil {
			return
		}
		for bits := range uint64(1 << 3) {
			cursor, next, keys := bits&1, bits&2, []string{"key"}[:bits>>2]
			standIn(s, view, func(_ context.Context, cmds []redis.Cmder) {
				for _, cmd := range cmds {
					switch cmd := cmd.(type) {
					case *redis.ScanCmd:
						cmd.SetVal(keys, next)
					case *redis.StringCmd:
						cmd.SetVal("another server")
					}
				}
			})
			_, err := s.scanPage(background, view, "*", cursor)
			expect.Is(f, fmt.Sprintf("%s, %q from %d to %d", what, keys, cursor, next), err, errUnconfirmed)
		}
	})
}

func TestAProbeThatHangsKeepsNoLaterBeatFromProbing(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		f.link.Timeout = time.Minute
		var probes atomic.Int64
		standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
			if probes.Add(1) <= 2 {
				failPipeline(cmds, hang(ctx, nil))
			}
		})
		f.link.running.Go(f.link.watch)
		time.Sleep(3*Beat + ms)
		expect.Same(f, "the probes, and when the last was sent", []any{probes.Load(), s.view.Load().sent}, []any{int64(3), 3 * Beat})
	})
}

func TestAPrimaryThatLosesItsSlotsIsAFailoverWhateverElseIsWrongWithIt(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		c.link.Fence, c.link.Breaker = false, func(error) {}
		a.view.Store(&View{recordKey: wire.RecordKey("rc", 0), record: wire.Record{Identity: wire.NoIdentity}, unfit: errNoIdentity})
		a.outdated.Store(true)
		a.silenceReported.Store(true)
		a.failures.Store(breakerFailures)
		hungUp := false
		c.link.beginConnection(func() { hungUp = true })
		c.slotsOfA.Store(0)
		c.link.Remap(c.Context())
		c.link.watchShard(a)
		c.told("failover certain: true")
		expect.Same(c, "the subscription is replaced", hungUp, true)
	})
}
