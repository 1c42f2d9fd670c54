package chaos

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// traffic is calls that begin at a steady rate, whether or not earlier ones have returned.
type traffic struct {
	perSecond int
	lasts     time.Duration
	deadline  time.Duration // of each call
}

// An ending is how one call of some traffic ended.
type ending struct {
	at   time.Duration // since the traffic began
	took time.Duration
	err  error
}

type endings []ending

func (tr traffic) calls() int { return tr.callsIn(tr.lasts) }

func (tr traffic) callsIn(d time.Duration) int {
	return int(time.Duration(tr.perSecond) * d / time.Second)
}

// offer starts the traffic. The function that it returns is for the script, and waits for the last call.
func (t *trial) offer(tr traffic, call func(ctx context.Context, i int) error) (finish func() endings) {
	all := make(endings, tr.calls())
	offering := t.start(func() {
		var calls sync.WaitGroup
		defer calls.Wait()
		start := time.Now()
		for i := range all {
			due := start.Add(time.Duration(i) * time.Second / time.Duration(tr.perSecond))
			if pause(t.ctx, time.Until(due)) != nil {
				return
			}
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.ctx, tr.deadline)
				defer cancel()
				began := time.Now()
				err := call(ctx, i)
				all[i] = ending{at: time.Since(start), took: time.Since(began), err: err}
			})
		}
	})
	return func() endings {
		t.await("the traffic to end", offering)
		t.must(context.Cause(t.ctx))
		return all
	}
}

// reading makes calls that each read the next of the keys.
func (in *instance) reading(keys []string) func(context.Context, int) error {
	return func(ctx context.Context, i int) error {
		_, err := in.get(ctx, keys[i])
		return err
	}
}

// with counts the calls whose error matches target, or for nil those that succeeded.
func (all endings) with(target error) (n int) {
	for _, e := range all {
		if errors.Is(e.err, target) {
			n++
		}
	}
	return n
}

// percentile returns the time that this percentage of the calls did not exceed.
func (all endings) percentile(percent int) time.Duration {
	times := make([]time.Duration, len(all))
	for i, e := range all {
		times[i] = e.took
	}
	slices.Sort(times)
	return times[(len(times)-1)*percent/100]
}
