package system

import (
	"context"
	"fmt"
	"time"
)

// call is one call of the cache's API.
type call struct {
	step
	kind, name string
	keys       []*key
	ctx        context.Context
	cancel     context.CancelFunc
	began      time.Time

	within    *load // the loader that makes it, if any
	hurried   bool  // it has a short deadline, and its loads take no time
	stubborn  bool  // its loaders ignore their context
	contended bool  // another call on its instance wanted one of its keys meanwhile
}

func (c *call) String() string { return c.name }

func (w *world) newCall(s step, kind string, keys []*key) *call {
	w.Calls++
	c := &call{step: s, kind: kind, keys: keys, began: time.Now(), name: fmt.Sprintf("%v's %s #%d", s.in, kind, w.Calls)}
	c.dice = s.dice.fork()
	c.ctx, c.cancel = context.WithCancel(w.ctx)
	return c
}

// begin runs a call on a goroutine of its own. What that returns is the check of its result, for the root to run.
func (w *world) begin(c *call, run func(*call) (check func())) {
	for _, other := range w.calls {
		if other.in == c.in && len(other.keys)*len(c.keys) > 0 && (len(other.keys) > w.Keys || overlap(c.keys, other.keys)) {
			other.contended, c.contended = true, true
		}
	}
	if c.kind == "Set" || c.kind == "Refresh" {
		c.in.overwrote[c.keys[0]] = true
	}
	w.calls = append(w.calls, c)
	w.goroutines.Go(func() {
		check := run(c)
		w.post(callReturned, c.name, func() {
			w.calls = without(w.calls, c)
			if !c.in.crashed {
				check()
			}
			c.cancel()
			c.done()
		})
	})
}

// await has the root run begin, and waits until that calls its argument or ctx ends. Users' functions do all their work so.
func (w *world) await(ctx context.Context, name string, begin func(finish func(error))) error {
	finished := make(chan error, 1)
	finish := func(err error) {
		select {
		case finished <- err:
		default: // only the first counts
		}
	}
	w.post(userCodeCalled, name, func() { begin(finish) })
	select {
	case err := <-finished:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}

// pause is how long a user's function takes at some point: mostly no time, and at times longer than a lease.
func (w *world) pause(d dice, lease time.Duration) time.Duration {
	if w.healed || !d.chance(w.Slow) {
		return d.spread(ms/50, 5*ms)
	}
	return d.oneOf(d.between(5*ms, 100*ms), d.between(100*ms, lease), d.between(lease, 5*lease/2))
}
