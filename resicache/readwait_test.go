package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

const (
	waitTimeout = 40 * time.Millisecond
	waitLeadUp  = 7 * time.Millisecond // for the steps that come late in a read
)

// callerStep is a round trip that a read waits for on its own goroutine.
type callerStep struct {
	command string
	nth     int64 // of the read's round trips with that command
	after   time.Duration
	options options
	guarded bool
	prepare func(*instance)
	gives   string // if nothing goes wrong; the read's own loader gives "new"
}

func cacheOldRow(tags ...string) func(*instance) {
	return func(c *instance) {
		load := giving[string]("old")
		if tags != nil {
			load = naming(load, tags...)
		}
		_, err := c.Refresh(c.w.ctx, "k", load)
		ok(c.w, err)
	}
}

func beginOldLoad(c *instance) {
	c.begin(c.w.ctx, "k", func(context.Context, string) (string, error) {
		time.Sleep(waitLeadUp)
		return "old", nil
	})
	synctest.Wait()
}

var callerSteps = map[string]callerStep{
	"the lookup":        {command: "lookup", nth: 1, prepare: cacheOldRow(), gives: "old"},
	"a tagged lookup":   {command: "lookup", nth: 1, options: withTags(options{}, "t"), prepare: cacheOldRow(), gives: "old"},
	"the listed tags":   {command: "lookup", nth: 2, options: withTags(options{}), prepare: cacheOldRow("t"), gives: "old"},
	"a late one's tags": {command: "lookup", nth: 2, after: waitLeadUp, options: withTags(options{}, "t"), prepare: beginOldLoad, gives: "old"},
	"the Bloom check": {
		command: "bloom_check", nth: 1, after: waitLeadUp, guarded: true, prepare: func(*instance) {}, gives: "new",
		options: handlers(handler(1, func(context.Context, *request) resicache.Verdict {
			time.Sleep(waitLeadUp)
			return resicache.Continue
		})),
	},
}

func TestTroubleAtAnyStepOfACallerCostsItABoundedTimeAndNeverItsAnswer(t *testing.T) {
	t.Parallel()
	for name, step := range callerSteps {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				w.put("k", "new")
				o := step.options
				if step.guarded {
					o.Bloom = w.bloom()
				}
				c := w.store(storeOptions{Timeout: waitTimeout, LeaseTTL: 30 * time.Millisecond, MarkTTL: 30 * time.Millisecond, NoLocalTiers: true}).cache(o)
				if step.guarded {
					ok(w, c.RebuildBloom(w.ctx))
				}
				read := step.on(c)
				callerThatLeavesGetsItsOwnErrorAndLoadsNothing(w, step, read)
				refusalCostsNoTime(w, read)
				slowStepIsWaitedForAndLeavesNoTimer(w, step, read)
				hangCostsOneTimeoutOrHalfOfWhatIsLeft(w, step, read)
			})
		})
	}
}

type stepSender = func(cmds []redis.Cmder, send func() error) error

// stepRead is a read at whose step a function does the sending. Its time counts from that step.
type stepRead = func(ctx context.Context, atStep stepSender) (got result, took time.Duration)

func (step callerStep) on(c *instance) stepRead {
	return func(ctx context.Context, atStep stepSender) (got result, took time.Duration) {
		c.w.evict(id("k"))
		step.prepare(c)
		var seen atomic.Int64
		c.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
			if commandName(cmds[0]) == step.command && seen.Add(1) == step.nth {
				return atStep(cmds, send)
			}
			return send()
		})
		defer c.tap.around.Store(nil)
		took = expect.Timed(func() { got = c.fetch(ctx, "k", c.w.load) })
		return got, took - step.after
	}
}

func hangingForAWhile(_ []redis.Cmder, send func() error) error {
	time.Sleep(2 * waitTimeout)
	return send()
}

// wentOnWithoutRedis also checks that the caller cannot take the cause for the end of its own context.
func (r result) wentOnWithoutRedis(t checker) {
	t.Helper()
	got := r.gives(t, "new")
	check(t, got.Status == resicache.Loaded && got.Bypassed && !got.Stored, "got %+v, want a bypass", got)
	is(t, got.Err, resicache.ErrUnavailable)
	check(t, !errors.Is(got.Err, context.DeadlineExceeded), "the cause is %v", got.Err)
}

func hangCostsOneTimeoutOrHalfOfWhatIsLeft(w *world, step callerStep, read stepRead) {
	const never = 0
	for _, left := range []time.Duration{
		2 * time.Microsecond, waitTimeout, 2*waitTimeout - 2, 3 * waitTimeout, never,
	} {
		deadline := left
		if left != never {
			deadline += step.after
		}
		ctx, cancel := endingAsNotFound(w.ctx, deadline)
		got, took := read(ctx, hangingForAWhile)
		cancel()
		got.wentOnWithoutRedis(w)
		half := cmp.Or(left, time.Hour) / 2
		between(w, took, min(half, waitTimeout), min(half, waitTimeout+5*time.Millisecond))

		time.Sleep(2 * waitTimeout)
		got, _ = read(w.ctx, func(_ []redis.Cmder, send func() error) error { return send() })
		check(w, !got.gives(w, step.gives).Bypassed, "the next read bypassed Redis too")
	}
}

func refusalCostsNoTime(w *world, read stepRead) {
	got, took := read(w.ctx, func(cmds []redis.Cmder, _ func() error) error { return refuseForMemory(cmds) })
	got.wentOnWithoutRedis(w)
	equal(w, took, 0)
}

func callerThatLeavesGetsItsOwnErrorAndLoadsNothing(w *world, step callerStep, read stepRead) {
	for _, deadline := range []time.Duration{0, waitTimeout} {
		ctx, cancel := endingAsNotFound(w.ctx, deadline)
		got, took := read(ctx, func(_ []redis.Cmder, send func() error) error {
			cancel()
			time.Sleep(time.Millisecond)
			return send()
		})
		is(w, got.err, context.Canceled)
		equal(w, got.value, "")
		equal(w, took, 0)
		if step.guarded {
			equal(w, got.outcome, outcome{Miss: resicache.MissEmpty})
		}
		synctest.Sleep(time.Millisecond)
		equal(w, w.loads(), 0)
	}
}

// countedContext counts the contexts that were derived from it, and are not cancelled yet.
type countedContext struct {
	context.Context
	derived atomic.Int64
}

// Value hides the parent from package context, which would go past AfterFunc.
func (*countedContext) Value(any) any { return nil }

func (c *countedContext) AfterFunc(run func()) (stop func() bool) {
	c.derived.Add(1)
	stopParent := context.AfterFunc(c.Context, run)
	return func() bool {
		c.derived.Add(-1)
		return stopParent()
	}
}

func slowStepIsWaitedForAndLeavesNoTimer(w *world, step callerStep, read stepRead) {
	const slow = waitTimeout/2 - time.Millisecond
	ctx, cancel := context.WithTimeout(w.ctx, step.after+waitTimeout)
	defer cancel()
	counted := &countedContext{Context: ctx}
	got, took := read(counted, func(_ []redis.Cmder, send func() error) error {
		time.Sleep(slow)
		return send()
	})
	check(w, !got.gives(w, step.gives).Bypassed, "it bypassed Redis")
	equal(w, took, slow)
	equal(w, counted.derived.Load(), 0)
}

// The timeout is far over its default and over every other time of the store. A loader's read is no exception.
func TestHalfOfADeadlineIsKeptUnderALongTimeoutToo(t *testing.T) {
	inBubble(t, func(w *world) {
		const deadline = 1200 * time.Millisecond
		c := w.store(storeOptions{Timeout: time.Minute, LeaseTTL: deadline / 3, MarkTTL: deadline / 3, NoLocalTiers: true}).cache(options{})
		w.put("k", "new")
		w.plantMark(id("outer"))
		var nested result
		took := expect.Timed(func() {
			c.fetch(w.ctx, "outer", func(ctx context.Context, _ string) (string, error) {
				ctx, cancel := context.WithTimeout(ctx, deadline)
				defer cancel()
				reply := c.holdReply("k")
				defer reply.open()
				nested = c.fetch(ctx, "k", w.load)
				return "v", nil
			})
		})
		nested.wentOnWithoutRedis(w)
		equal(w, took, deadline/2)
	})
}
