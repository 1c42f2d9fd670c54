package link

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// inTransit runs one function while each request is on its way, and another while its reply is.
// It applies to what is sent in the background.
func (f *fixture) inTransit(request, reply func()) {
	s := f.link.only
	f.link.keysUnchanged.Store(true)
	s.unhooked = func(ctx context.Context, cmds []redis.Cmder) error {
		request()
		defer reply()
		return pipeline(ctx, s.rdb, cmds)
	}
}

func TestRedissClockLiesBetweenAViewsTwoReadingsOfIt(t *testing.T) {
	const there, back = 3 * ms, 7 * ms
	for _, info := range []string{firstPrimary, noInfo, ""} {
		onPrimary(t, func(f *fixture) {
			f.server.SetInfo(info)
			f.inTransit(func() { time.Sleep(there) }, func() { time.Sleep(back) })
			for range 3 {
				time.Sleep(time.Minute)
				view, err := f.link.only.probe(background)
				if err != nil {
					f.Fatal(err)
				}
				now, actual := f.link.Now(), time.Duration(time.Now().UnixNano())
				expect.Same(f, "how early and how late it is with the INFO "+info,
					[]time.Duration{actual - view.earlyClock(now), view.Clock(now) - actual}, []time.Duration{back, there})
			}
		})
	}
}

func TestAReplyKeepsItsOwnPrimaryWhateverAnotherProbeFindsMeanwhile(t *testing.T) {
	expect.Long(t)
	const readOnly memredis.Refusal = "READONLY it is a replica"
	for name, c := range map[string]struct {
		info   string
		change func(*fixture)
		// The link cannot tell whether the change came before the reply.
		asksAgain bool
	}{
		"a failover": {info: firstPrimary, change: func(f *fixture) {
			f.server.SetInfo(secondPrimary)
			f.probe()
		}},
		"a failover without INFO": {info: noInfo, change: func(f *fixture) {
			f.server.Direct.ScriptFlush(f.Context())
			f.probe()
		}},
		"a demotion and a promotion": {info: noInfo, asksAgain: true, change: func(f *fixture) {
			f.server.SetFault(failing("eval", readOnly))
			_, _ = f.link.only.probe(f.Context())
			f.server.SetFault(nil)
		}},
	} {
		for _, script := range []*lua.Script{nil, echoRead} {
			for at, left := 1, 0; left <= 0; at++ {
				onPrimary(t, func(f *fixture) {
					f.server.SetInfo(c.info)
					old := f.probe().record.Identity
					left = at
					step := func() {
						left--
						if left == 0 {
							c.change(f)
						}
					}
					var oldAnswered bool
					f.inTransit(func() {
						step()
						oldAnswered = left > 0
					}, step)
					reply := f.link.Do(background, echo(script, "k"))
					if reply.Err != nil {
						f.Fatalf("%s at %d: %v", name, at, reply.Err)
					}
					expect.Same(f, fmt.Sprintf("%s at %d, and the old primary is trusted", name, at), reply.View.Trusts(old), oldAnswered)
					if c.asksAgain && left <= 0 {
						expect.Same(f, fmt.Sprintf("%s at %d, and it asked again", name, at), oldAnswered, false)
					}
				})
			}
		}
	}
}

func TestAProbeThatWasOvertakenChangesNothing(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		f.probe()
		var later *View
		replies := 0
		f.inTransit(func() {}, func() {
			replies++
			if replies != 2 { // its last
				return
			}
			time.Sleep(ms)
			f.server.SetInfo(secondPrimary)
			f.server.SetFault(failing(":probe", noScript))
			later = f.probe()
			s.onWriteRefused()
			f.told("caching: false", "failover certain: true", "failover certain: false")
			time.Sleep(ms)
		})
		_, err := s.probe(background)
		expect.Is(f, "the slow probe", err, nil)
		expect.Same(f, "the later view stays, and is outdated", []bool{s.view.Load() == later, s.outdated.Load()}, []bool{true, true})
		f.told()
	})
}

func TestEveryChangeOfPrimaryIsReportedHoweverSoonItFollowsAnother(t *testing.T) {
	for _, fence := range []bool{true, false} {
		onPrimary(t, func(f *fixture) {
			f.link.Fence = fence
			f.probe()
			for i, info := range []string{secondPrimary, firstPrimary, secondPrimary, firstPrimary} {
				if i >= 2 {
					f.link.only.onWriteRefused()
					f.told("failover certain: false")
				}
				hungUp := false
				f.link.beginConnection(func() { hungUp = true })
				f.server.SetInfo(info)
				f.probe()
				f.told("failover certain: true")
				expect.Same(f, "the subscription is replaced", hungUp, true)
			}
		})
	}
}

func TestAReplyAfterItsTimeoutReachesNobody(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		_, _ = f.server.Set("first", "1"), f.server.Set("second", "2")
		delays := make(chan time.Duration, 2)
		delays <- testTimeout + ms
		delays <- testTimeout - ms
		f.inTransit(func() {}, func() { time.Sleep(<-delays) })
		first := f.link.submit(background, wire.Lookup("first", 0), false, nil)
		expect.Is(f, "the first", first.wait(f.Context()).Err, ErrTimeout)
		expect.Same(f, "the second, under way when that reply comes", f.link.Do(background, wire.Lookup("second", 0)).Text, "2")
		expect.Is(f, "the first, for a caller who looks late", first.wait(f.Context()).Err, ErrTimeout)
	})
}

func TestABatchsTimeoutRunsFromWhenItIsSent(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		bt.queue = bt.aged(1, testTimeout)
		f.link.cpu.waited = testTimeout / 2
		expect.Same(f, "its start", bt.take(func() {}).start, f.link.instant())
	})
}

func TestEachPageOfASweepHasATimeoutOfItsOwnAndItsVisitHasNone(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		r := newResharding(c)
		c.a.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "scan" {
				Sleep(ctx, testTimeout-1)
			}
			return ctx.Err()
		})
		visited := 0
		err := r.sweep().Run(c.Context(), func(keys []string) error {
			time.Sleep(2 * testTimeout)
			visited += len(keys)
			return nil
		})
		expect.Same(c, "the error and the keys", []any{err, visited}, []any{nil, len(r.keys)})
	})
}
