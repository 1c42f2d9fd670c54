package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// plant stores n values of one size, each of which begins with its key, and returns the keys.
func (p *process) plant(t *testing.T, n, size int) []string {
	value := strings.Repeat("v", size)
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(size, ":", i)
		if err := p.redis.Set(keys[i], keys[i]+value[len(keys[i]):]); err != nil {
			t.Fatal(err)
		}
	}
	return keys
}

// burst looks up keys as concurrent callers do who all come before a sender runs.
func (p *process) burst(keys []string, weight int) (hits int) {
	var queued []queuedCall
	for _, key := range keys {
		queued = append(queued, p.submit(context.Background(), wire.Lookup(key, weight), true, nil))
	}
	dispatch(queued)
	for i, call := range queued {
		if strings.HasPrefix(call.wait(context.Background()).Text, keys[i]+"v") {
			hits++
		}
	}
	return hits
}

// These take 640 ms to arrive, which is more than the timeout.
const largeValues, largeSize = 400, 200_000

func TestBurstOfLargeLookupsHits(t *testing.T) {
	expect.Long(t)
	for name, weight := range map[string]int{"of unknown size": 0, "thought small": 100, "of known size": largeSize} {
		t.Run(name, func(t *testing.T) {
			inProcess(t, func(t *testing.T, p *process) {
				hits := p.burst(p.plant(t, largeValues, largeSize), weight)
				if hits != largeValues || p.State().Redis != nil {
					t.Fatalf("%d lookups hit, and left %+v", hits, p.State())
				}
			})
		})
	}
}

// A Redis that is busy with a huge reply answers no probe, and so looks hung.
func TestBatchesStaySmallAfterATimeoutUntilRepliesAre(t *testing.T) {
	expect.Long(t)
	inProcess(t, func(t *testing.T, p *process) {
		large := p.plant(t, largeValues, largeSize)
		small := p.plant(t, 100, 10)
		p.hung.Store(true)
		start := time.Now()
		hits := p.burst(large, 0)
		if took := time.Since(start); hits != 0 || took != testTimeout {
			t.Fatalf("a hung Redis gave %d hits after %v", hits, took)
		}

		p.hung.Store(false)
		time.Sleep(time.Second)
		start = time.Now()
		hits = p.burst(large, 0)
		if took := time.Since(start); hits != largeValues || took > 700*time.Millisecond {
			t.Fatalf("the second burst had %d hits after %v", hits, took)
		}

		p.burst(small[:1], 0)
		p.takesOneRequest(t, small)
	})
}

func TestHundredSmallLookupsTakeOneRequest(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) { p.takesOneRequest(t, p.plant(t, 100, 10)) })
}

func (p *process) takesOneRequest(t *testing.T, keys []string) {
	before := p.requests.Load()
	p.Each(t.Context(), len(keys),
		func(i int) wire.Call { return wire.Lookup(keys[i], 10) },
		func(i int, reply Reply) {
			if reply.Text == "" {
				t.Errorf("lookup %d got %+v", i, reply)
			}
		})
	if requests := p.requests.Load() - before; requests != 1 {
		t.Fatalf("the lookups took %d requests", requests)
	}
}

func TestEachLookupOfAnOversizeBatchGetsWhatItsPartGets(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		const lookups, lost, hung = 3 * firstResent, "5", "47"
		f.probe()
		for i := range lookups {
			_ = f.server.Set(fmt.Sprint(i), echoed(fmt.Sprint(i)))
		}
		var mu sync.Mutex
		failure := map[string]error{}
		f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			keys := keysOf(cmd)
			var err error
			switch {
			case len(keys) > fewLookups:
				return hang(ctx, cmd)
			case slices.Contains(keys, lost):
				err = errReset
			case slices.Contains(keys, hung):
				err = ErrTimeout
			}
			mu.Lock()
			for _, key := range keys {
				failure[key] = err
			}
			mu.Unlock()
			if errors.Is(err, ErrTimeout) {
				return hang(ctx, cmd)
			}
			return err
		})
		took := expect.Timed(func() {
			f.link.Each(f.Context(), lookups, func(i int) wire.Call { return wire.Lookup(fmt.Sprint(i), 0) }, func(i int, reply Reply) {
				mu.Lock()
				defer mu.Unlock()
				key := fmt.Sprint(i)
				expect.Is(f, key, reply.Err, failure[key])
				expect.Same(f, key+" has its own text", reply.Text == echoed(key), failure[key] == nil)
			})
		})
		expect.Same(f, "the time and the lookups that were sent again", []any{took, len(failure)}, []any{2 * testTimeout, lookups})
	})
}

// A write that is sent again could overtake the one that undoes it, and a read would wait for another timeout.
func TestOnlyManyLookupsThatALaterProbeOvertakesAreSentAgain(t *testing.T) {
	const many = 4 * firstResent
	for name, c := range map[string]struct {
		script     *lua.Script
		calls      int
		probesHang bool
		partsHang  bool

		err      error
		timeouts time.Duration
		resent   int
		cautious bool // the next batch
	}{
		"many lookups":                {calls: many, timeouts: 1, resent: many},
		"just too many":               {calls: fewLookups + 1, timeouts: 1, resent: fewLookups + 1},
		"many whose parts hang too":   {calls: many, partsHang: true, err: ErrTimeout, timeouts: 2, resent: firstResent, cautious: true},
		"many on a server that hangs": {calls: many, probesHang: true, err: ErrTimeout, timeouts: 1, cautious: true},
		"few lookups":                 {calls: fewLookups, err: ErrTimeout, timeouts: 1},
		"many writes":                 {script: echoWrite, calls: many, err: ErrTimeout, timeouts: 1},
		"many scripts that read":      {script: echoRead, calls: many, err: ErrTimeout, timeouts: 1},
	} {
		onEachTopology(t, func(f *fixture, s *shard) {
			var resent atomic.Int64
			standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
				keys := len(keysOfPipeline(cmds))
				isPart := keys > 0 && keys < c.calls
				if isPart {
					resent.Add(int64(keys))
				}
				if keys == c.calls || (isPart && c.partsHang) || (keys == 0 && c.probesHang) {
					failPipeline(cmds, hang(ctx, nil))
				}
			})
			var calls []wire.Call
			for i := range c.calls {
				calls = append(calls, echo(c.script, fmt.Sprint("{b}", i)))
			}
			if c.script == nil {
				calls = append(calls, calls[0], calls[c.calls-1]) // more callers than calls
			}
			for _, timeout := range testTimeouts {
				f.link.Timeout = timeout
				time.AfterFunc(timeout/2, s.queueProbe) // as the watch does
				var replies []Reply
				took := expect.Timed(func() { replies = f.repliesTo(background, calls) })
				for i, reply := range replies {
					expect.Is(f, name, reply.Err, c.err)
					expect.Same(f, name+" have their own texts", reply.Text == echoed(calls[i].Key), c.err == nil)
				}
				time.Sleep(time.Minute)
				synctest.Wait()
				cautious := []bool{s.lookups.minWeight > 0, s.scripts.minWeight > 0}
				expect.Same(f, name+": the time, the calls that are sent again, and the caution with lookups and scripts",
					[]any{took, int(resent.Swap(0)), cautious}, []any{c.timeouts * timeout, c.resent, []bool{c.cautious, false}})
				s.lookups.minWeight = 0
				s.noteSuccess()
			}
		})
	}
}

func TestEachLateBatchIsProbedForAndJudgedOnItsOwn(t *testing.T) {
	onBatcher(t, func(f *fixture, bt *batcher) {
		ages := []time.Duration{testTimeout, testTimeout, testTimeout / 2, testTimeout / 4, testTimeout/4 - 1}
		for i, age := range ages {
			b := bt.aged(1, age)[0]
			b.calls = make([]wire.Call, fewLookups+min(i, 1))
			bt.sending = append(bt.sending, b)
		}
		expect.Same(f, "a probe is wanted", bt.markProbed(f.link.instant()), true)
		// It was sent before the fourth batch, and answered after the last.
		bt.shard.view.Store(&View{sent: f.link.Now() - testTimeout/3, answered: f.link.Now()})
		var probed, oversize []bool
		for _, b := range bt.sending {
			probed, oversize = append(probed, b.probed), append(oversize, b.isOversize())
		}
		expect.Same(f, "probed for", probed, []bool{false, true, true, true, false})
		expect.Same(f, "oversize", oversize, []bool{false, true, true, false, false})
	})
}

func TestThePartsOfABatchKeepTheirOwnPrimariesAndArePendingUntilTheLastIsOver(t *testing.T) {
	const lookups, latency = 2 * firstResent, 10 * ms
	onEachTopology(t, func(f *fixture, s *shard) {
		viewOf := func(identity string) *View {
			return &View{embedded: true, record: wire.Record{Identity: identity}, sent: f.link.Now()}
		}
		standIn(s, viewOf("primary1"), func(ctx context.Context, cmds []redis.Cmder) {
			keys := len(keysOfPipeline(cmds))
			if keys == lookups {
				<-ctx.Done()
			} else if keys > 0 {
				time.Sleep(latency)
			}
		})
		var queued []queuedCall
		for i := range lookups {
			queued = append(queued, f.link.submit(background, echo(nil, fmt.Sprint("{b}", i)), true, nil))
		}
		dispatch(queued)
		gone, cancel := context.WithCancel(background)
		cancel()
		pending := queued[0].wait(gone).Pending

		time.Sleep(testTimeout + latency/2)
		s.view.Store(viewOf("primary2"))
		expect.Same(f, "the wait for the rest of both windows", expect.Timed(func() { <-pending }), latency/2+latency)
		for i, call := range queued {
			reply := call.wait(background)
			expect.Same(f, fmt.Sprint("the lookup ", i), []string{reply.Text, reply.View.record.Identity},
				[]string{echoed(fmt.Sprint("{b}", i)), []string{"primary1", "primary2"}[i/firstResent]})
		}
	})
}
