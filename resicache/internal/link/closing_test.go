package link

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// queueBacklog leaves a primary with a batch that is too large to be answered, writes that hang, and more that wait for a sender.
func queueBacklog(s *shard, inClient *atomic.Int64) (calls []wire.Call, queued []queuedCall) {
	standIn(s, uncheckedView(s), func(ctx context.Context, cmds []redis.Cmder) {
		inClient.Add(1)
		defer inClient.Add(-1)
		latency := 10 * ms
		if len(keysOfPipeline(cmds)) > fewLookups || cmds[0].Name() == "evalsha" {
			latency = time.Hour
		}
		Sleep(ctx, latency)
		failPipeline(cmds, ctx.Err())
	})
	for i := range 2 * firstResent {
		calls = append(calls, echo(nil, fmt.Sprint("{b} lookup ", i)))
	}
	for i := range 2*maxSenders + 1 {
		write := echo(echoWrite, fmt.Sprint("{b} write ", i))
		write.Weight = batchWeight
		calls = append(calls, write)
	}
	for _, call := range calls {
		queued = append(queued, s.link.submit(background, call, true, nil))
	}
	dispatch(queued)
	return calls, queued
}

func TestEveryCallEndsWheneverItsLinkIsClosedOrItsPrimaryRetired(t *testing.T) {
	ends := map[string]func(*fixture, *shard){
		"Close": func(f *fixture, _ *shard) { expect.Is(f, "Close", f.link.Close(), nil) },
		"a Close that is held up after its first step": func(f *fixture, _ *shard) {
			f.link.stop()
			time.Sleep(testTimeout + 50*ms)
			expect.Is(f, "Close", f.link.Close(), nil)
		},
		"a retirement": func(f *fixture, s *shard) {
			s.retire()
			f.link.running.Wait()
		},
	}
	// Before the batches leave, before the probe, during it, after it, and during each window of the parts.
	moments := []time.Duration{0, ms, testTimeout/4 + ms, testTimeout - ms, testTimeout + ms, testTimeout + 11*ms}
	for name, end := range ends {
		for _, moment := range moments {
			onEachTopology(t, func(f *fixture, s *shard) {
				what := fmt.Sprint(name, " after ", moment)
				var inClient atomic.Int64
				calls, queued := queueBacklog(s, &inClient)
				time.Sleep(moment)
				expect.Same(f, what+" is soon over", expect.Timed(func() { end(f, s) }) <= testTimeout+50*ms, true)
				expect.Same(f, what+" leaves in the client", inClient.Load(), 0)
				synctest.Wait()
				for i, call := range queued {
					if !call.batch.finished.Load() {
						f.Fatalf("%s leaves %s waiting", what, calls[i].Key)
					}
					reply := call.wait(background)
					if reply.Text != echoed(calls[i].Key) && !errors.Is(reply.Err, ErrUnavailable) {
						f.Errorf("%s, %s got %+v", what, calls[i].Key, reply)
					}
				}
				for _, bt := range s.batchers() {
					expect.Is(f, what+", a later call", bt.add(background, wire.Call{}, false).err, errRetired)
				}
			})
		}
	}
}

func TestCloseWaitsForACommandOutsideABatchAndLetsNoOtherBegin(t *testing.T) {
	onEachTopology(t, func(f *fixture, _ *shard) {
		var runs atomic.Int64
		slow := func(context.Context) (bool, error) {
			time.Sleep(3 * testTimeout)
			runs.Add(1)
			return true, nil
		}
		_, err := withTimeout(f.Context(), f.link, slow)
		expect.Is(f, "a command that is too slow", err, ErrTimeout)
		expect.Same(f, "Close", expect.Timed(func() { expect.Is(f, "Close", f.link.Close(), nil) }), 2*testTimeout)

		expect.Same(f, "a later command", expect.Timed(func() { _, err = withTimeout(f.Context(), f.link, slow) }), 0)
		expect.Is(f, "a later command", err, ErrTimeout)
		time.Sleep(time.Minute)
		expect.Same(f, "the commands that ran", runs.Load(), 1)
	})
}

func TestCloseLeavesTheUsersClientAsItWas(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		before := s.node.Options().ReadTimeout
		s.view.Store(uncheckedView(s))
		expect.Is(f, "a lookup", f.lookUp(keyOfA).Err, nil)
		expect.Is(f, "Close", f.link.Close(), nil)
		expect.Is(f, "the user's own command", s.node.Ping(f.Context()).Err(), nil)
		expect.Same(f, "its timeout", s.node.Options().ReadTimeout, before)
	})
}
