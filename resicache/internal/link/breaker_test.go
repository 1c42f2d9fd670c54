package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestTheBreakerGoesByTheFailuresSinceTheLastSuccess(t *testing.T) {
	results := []error{nil, nil, errRefused, errReset, ErrTimeout, errUnconfirmed, errReplica, errMalformed, unavailable(busy)}
	onEachTopology(t, func(f *fixture, s *shard) {
		var told []error
		f.link.Breaker = func(err error) { told = append(told, err) }
		random := rand.New(rand.NewPCG(1, 0))
		var failures []error
		for step := range 300 {
			result := results[random.IntN(len(results))]
			var news []error
			switch {
			case result == nil:
				if len(failures) >= 3 {
					news = []error{nil}
				}
				failures = nil
			case !errors.Is(result, errRefused):
				failures = append(failures, result)
				if len(failures) == 3 {
					news = []error{result}
				}
			}
			var last error
			if failures != nil {
				last = failures[len(failures)-1]
			}

			told = nil
			s.silenceReported.Store(true)
			s.noteResult(result)
			what := fmt.Sprintf("step %d, with %v", step, result)
			expect.Same(f, what+", the store is told", told, news)
			expect.Same(f, what+", reads are refused", s.refusesReads(), len(failures) >= 3)
			expect.Same(f, what+", the last failure", f.link.State().Redis, last)
			expect.Same(f, what+", another silence would be reported", !s.silenceReported.Load(), result == nil)
		}
	})
}

func TestEveryFailureOfAnOutageHasAClustersMapLoadedAgain(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		for i, err := range []error{errReset, ErrTimeout, errReplica, ErrTimeout, errReset, unavailable(busy)} {
			time.Sleep(time.Second)
			split := []int64{1, allSlots / 2}[i%2]
			c.slotsOfA.Store(split)
			a.noteResult(err)
			time.Sleep(time.Second)
			expect.Same(c, fmt.Sprint("B has both keys after the failure ", i), c.link.SamePrimary(c.Context(), keyOfA, "a"), split == 1)
		}
	})
}

func TestOnlyCallsThatServeReadsAreHeldBackByAnOpenBreakerOrAnUnfitServer(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		for name, c := range map[string]struct {
			failures int
			lag      time.Duration
			unfit    error
			want     error
		}{
			"a breaker that is nearly open": {failures: breakerFailures - 1},
			"an open breaker":               {failures: breakerFailures, want: errBreakerOpen},
			"one that has long been open":   {failures: 10, want: errBreakerOpen},
			"one in a starved process":      {failures: breakerFailures, lag: testTimeout},
			"a proxy":                       {unfit: errRouter, want: errRouter},
			"a server with no identity":     {unfit: errNoIdentity, want: errNoIdentity},
		} {
			for script, kind := range callKinds {
				call := wire.Call{Script: script, Key: keyOfA}
				for way, send := range map[string]func() error{
					"Do":   func() error { return f.link.Do(background, call).Err },
					"Each": func() error { return f.repliesTo(background, []wire.Call{call})[0].Err },
					"Post": nil,
				} {
					pipelines := 0
					standIn(s, &View{unfit: c.unfit}, func(context.Context, []redis.Cmder) { pipelines++ })
					s.lastErr.Store(&errReset)
					s.failures.Store(int64(c.failures))
					f.link.cpu.last = c.lag
					var want error
					if kind.servesReads {
						want = c.want
					}
					what := fmt.Sprintf("%s by %s, with %s", callName(script), way, name)
					if send == nil {
						f.link.Post(call)
					} else {
						expect.Is(f, what, send(), want)
					}
					synctest.Wait()
					expect.Same(f, what+", is sent", pipelines == 1, want == nil)
					if want == nil {
						expect.Same(f, what+", leaves as failures", s.failures.Load(), 0)
					} else {
						expect.Same(f, what+", leaves as failures", s.failures.Load(), int64(c.failures))
					}
				}
			}
		}
	})
}

func TestEachCommandOfABatchFailsAloneAndAnyButARefusedScriptCountsAgainstThePrimary(t *testing.T) {
	type outcome struct {
		script *lua.Script
		err    error
		counts bool
	}
	outcomes := []outcome{
		{nil, nil, false}, {nil, busy, true}, {nil, errReset, true},
		{echoWrite, nil, false}, {echoWrite, busy, false}, {echoWrite, errReset, true}, {echoRead, busy, false},
	}
	var batches [][]outcome
	for _, first := range outcomes {
		batches = append(batches, []outcome{first})
		for _, second := range outcomes {
			for _, third := range outcomes {
				batches = append(batches, []outcome{first, second, third})
			}
		}
	}
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		for n, batch := range batches {
			var calls []wire.Call
			var answered, counts bool
			for i, o := range batch {
				calls = append(calls, echo(o.script, fmt.Sprint(i)))
				answered = answered || o.err == nil
				counts = counts || o.counts
			}
			pipelines := 0
			standIn(s, &View{perKey: true}, func(_ context.Context, cmds []redis.Cmder) {
				pipelines++
				for i, cmd := range cmds {
					cmd.SetErr(batch[i].err)
				}
			})
			replies, err := s.execute(background, &s.scripts, calls)
			what := fmt.Sprint("the batch ", n)
			expect.Same(f, what+" is sent once, is a failure, is no news",
				[]bool{pipelines == 1, errors.Is(err, ErrUnavailable), errors.Is(err, errRefused)}, []bool{true, counts, !counts && !answered})
			for i, o := range batch {
				want := Reply{Text: echoed(calls[i].Key), View: s.view.Load()}
				if o.err != nil {
					want = Reply{Err: unavailable(o.err), Sent: true}
				}
				expect.Same(f, what, replies[i], want)
			}
		}
	})
}
