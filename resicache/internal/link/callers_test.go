package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// crowd is many callers of servers that are slow, fail and hang at random.
type crowd struct {
	*fixture
	mu      sync.Mutex
	random  *rand.Rand
	reads   int             // by the servers so far; a lookup's reply has its number
	settled map[string]bool // the writes that can no longer run, by what their callers were told
	ran     map[string]bool
	met     map[string]int // how often each kind of reply came
}

func (c *crowd) pick(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(n)
}

func (c *crowd) fault(server *memredis.Server) memredis.Fault {
	return func(ctx context.Context, cmd redis.Cmder) error {
		keys := keysOf(cmd)
		delay := time.Duration(c.pick(3)) * ms
		switch n := c.pick(40); {
		case n == 0 && keys != nil:
			return errReset
		case n == 1 && keys != nil:
			delay = time.Hour
		case n < 5 && cmd.Name() == "info": // the replies are late
			delay = testTimeout / 5
		}
		Sleep(ctx, delay)
		c.mu.Lock()
		defer c.mu.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for _, key := range keys {
			c.reads++
			_ = server.Set(key, fmt.Sprintf("%s=%09d", key, c.reads))
			c.ran[key] = true
			if c.settled[key] {
				c.Errorf("%s runs after its caller was told that it is over", key)
			}
		}
		return nil
	}
}

// call makes some calls with one context, which may end meanwhile.
func (c *crowd) call(name string) {
	patience := []time.Duration{0, ms, 5 * ms, testTimeout / 2, time.Hour, time.Hour}[c.pick(6)]
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	calls := make([]wire.Call, 1+c.pick(2)*c.pick(6))
	for i := range calls {
		calls[i] = wire.Lookup(fmt.Sprint("hot", c.pick(4)), c.pick(2)*batchWeight/3)
		if c.pick(4) == 0 {
			calls[i] = echo(echoWrite, fmt.Sprint(name, "-", i))
		}
	}
	c.mu.Lock()
	readsBefore := c.reads
	c.mu.Unlock()

	next := 0
	took := expect.Timed(func() {
		c.link.Each(ctx, len(calls), func(i int) wire.Call { return calls[i] }, func(i int, reply Reply) {
			expect.Same(c, "the index of a reply", i, next)
			next++
			c.check(ctx, calls[i], reply, readsBefore)
		})
	})
	expect.Same(c, "the replies", next, len(calls))
	if took > min(patience, (queueTimeouts+1)*testTimeout) {
		c.Errorf("a caller with %v to spare waited for %v", patience, took)
	}
}

func (c *crowd) check(ctx context.Context, call wire.Call, reply Reply, readsBefore int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var kind string
	var right bool
	switch {
	case reply.Pending != nil:
		kind, right = "pending", reply.Sent && reply.Err != nil && errors.Is(reply.Err, ctx.Err())
	case reply.Err != nil:
		kind = fmt.Sprint("failed, sent: ", reply.Sent)
		right = errors.Is(reply.Err, ErrUnavailable) && (call.Script == nil || reply.Sent || !c.ran[call.Key])
	case call.Script != nil:
		kind, right = "written", reply.Text == echoed(call.Key)
	default:
		kind, right = "read", strings.HasPrefix(reply.Text, call.Key+"=") && reply.Text > fmt.Sprintf("%s=%09d", call.Key, readsBefore)
	}
	c.met[kind]++
	if !right {
		c.Errorf("%s, asked for after the read %d, got %+v", call.Key, readsBefore, reply)
	}
	c.settled[call.Key] = call.Script != nil && reply.Pending == nil
	if reply.Pending != nil {
		go func() { // the bubble does not end unless this does
			<-reply.Pending
			c.mu.Lock()
			defer c.mu.Unlock()
			c.settled[call.Key] = call.Script != nil
		}()
	}
}

// run closes the link while callers are still at it.
func (c *crowd) run(seed uint64, servers ...*memredis.Server) {
	c.random, c.settled, c.ran = rand.New(rand.NewPCG(seed, 0)), map[string]bool{}, map[string]bool{}
	c.link.running.Go(c.link.watch)
	synctest.Wait()
	for _, key := range []string{keyOfA, "a"} {
		c.link.Do(c.Context(), echo(echoWrite, key))
		c.lookUp(key)
	}
	for _, server := range servers {
		server.SetFault(c.fault(server))
	}
	var callers sync.WaitGroup
	for caller := range 200 {
		wait := time.Duration(c.pick(8))*Beat/2 + time.Duration(c.pick(8))*ms
		callers.Go(func() {
			time.Sleep(wait)
			c.call(fmt.Sprint("write", caller))
		})
	}
	time.Sleep(3*Beat + time.Duration(c.pick(8))*ms)
	expect.Is(c, "Close", c.link.Close(), nil)
	callers.Wait()
}

func TestEachOfManyCallersGetsAFreshReplyOfItsOwnOrATrueAccountInTime(t *testing.T) {
	expect.Long(t)
	met := map[string]int{}
	for seed := range uint64(3) {
		onPrimary(t, func(f *fixture) { (&crowd{fixture: f, met: met}).run(seed, f.server) })
		onCluster(t, func(c *cluster) { (&crowd{fixture: c.fixture, met: met}).run(seed, c.a, c.b) })
	}
	expect.Same(t, fmt.Sprint("the kinds of reply in ", met), len(met), 5)
}

func TestCloseSendsWhatIsQueuedForEveryPrimaryAndTakesNoMore(t *testing.T) {
	for _, dispatched := range []bool{true, false} {
		onCluster(t, func(c *cluster) {
			var sent atomic.Int64
			for addr, server := range map[string]*memredis.Server{addrA: c.a, addrB: c.b} {
				_, _ = c.shard(addr).probe(c.Context())
				server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
					Sleep(ctx, ms)
					if cmd.Name() == "get" && ctx.Err() == nil {
						sent.Add(1)
					}
					return ctx.Err()
				})
			}
			const batches = 2*maxSenders + 1
			for i := range 2 * batches {
				call := wire.Lookup(fmt.Sprint([]string{"{a}", "{b}"}[i%2], i), batchWeight)
				if dispatched {
					c.link.Post(call)
				} else {
					c.link.submit(c.Context(), call, true, nil)
				}
			}
			expect.Is(c, "Close", c.link.Close(), nil)
			expect.Same(c, "the calls that were sent", sent.Load(), 2*batches)
			expect.Same(c, "a later lookup", c.lookUp(keyOfA), Reply{Err: errRetired})
			expect.Same(c, "a later write", c.invalidate("a"), Reply{Err: errRetired})
		})
	}
}

func TestCloseLetsNoPrimaryBeAdded(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		expect.Is(c, "Close", c.link.Close(), nil)
		expect.Same(c, "a lookup", c.lookUp(keyOfA), Reply{Err: errRetired})
		expect.Same(c, "a sweep sends nothing", []bool{c.link.NewSweep("*").Run(c.Context(), nil) != nil, sent(c.a) == nil}, []bool{true, true})
	})
}

func TestEachOfSeveralBatchesOnAHungServerHasATimeoutOfItsOwn(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.lookUp("k")
		f.server.SetFault(hang)
		var callers sync.WaitGroup
		for i := range 5 {
			callers.Go(func() {
				took := expect.Timed(func() { expect.Is(f, "a lookup", f.lookUp("k").Err, ErrTimeout) })
				expect.Same(f, fmt.Sprint("the lookup ", i), took, testTimeout+time.Duration(min(i, 1))*overlapAfter)
			})
			time.Sleep(37 * ms)
		}
		callers.Wait()
	})
}

func TestAHungPrimaryCostsALongRunOneTimeoutAndOnlyItsOwnCalls(t *testing.T) {
	onCluster(t, func(c *cluster) {
		_, _ = c.shard(addrA).probe(c.Context())
		c.a.SetFault(hang)
		const calls, perWindow = 12, 4
		keys := []string{"a", keyOfA}
		took := expect.Timed(func() {
			c.link.Each(c.Context(), calls, func(i int) wire.Call { return wire.Lookup(keys[i%2], windowWeight/perWindow) }, func(i int, reply Reply) {
				expect.Is(c, fmt.Sprint("the call ", i), reply.Err, []error{nil, ErrTimeout}[i%2])
				expect.Same(c, fmt.Sprint("the call ", i, " failed, but was sent"), reply.Sent, i%2 == 1 && i < perWindow)
			})
		})
		expect.Same(c, "the run", took, testTimeout)
	})
}

func TestARunWhoseCallerLeavesAccountsForEveryCall(t *testing.T) {
	const calls, perWindow = 12, 4
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.TakeLog()
		for leavesAt := range calls {
			ctx, cancel := context.WithCancel(f.Context())
			replies, mayHaveRun := 0, 0
			f.link.Each(ctx, calls, func(i int) wire.Call { return wire.Lookup(fmt.Sprint(i), windowWeight/perWindow) }, func(i int, reply Reply) {
				if i == leavesAt {
					cancel()
				}
				if reply.Err == nil || reply.Sent {
					mayHaveRun++
				} else {
					expect.Is(f, "a call that was not sent", reply.Err, context.Canceled)
				}
				replies++
			})
			synctest.Wait()
			ran := strings.Count(fmt.Sprint(sent(f.server)), "get")
			want := (leavesAt/perWindow + 1) * perWindow
			expect.Same(f, "the replies, the calls that may have run, and those that did", []int{replies, mayHaveRun, ran}, []int{calls, want, want})
			cancel()
		}
	})
}

func TestACommandOutsideABatchEndsWithItsCallerTheLinkOrTheTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(*Link, context.CancelFunc)
		want  error
		takes time.Duration
	}{
		"its caller": {func(_ *Link, cancel context.CancelFunc) { cancel() }, context.Canceled, ms},
		"the link":   {func(l *Link, _ context.CancelFunc) { l.stop() }, ErrTimeout, ms},
		"neither":    {func(*Link, context.CancelFunc) {}, ErrTimeout, testTimeout},
	} {
		onPrimary(t, func(f *fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			time.AfterFunc(ms, func() { c.end(f.link, cancel) })
			took := expect.Timed(func() {
				_, err := withTimeout(ctx, f.link, func(ctx context.Context) (bool, error) {
					<-ctx.Done()
					time.Sleep(time.Nanosecond)
					return true, nil
				})
				expect.Is(f, name, err, c.want)
				f.link.running.Wait()
			})
			expect.Same(f, name, took, c.takes+time.Nanosecond)
		})
	}
}
