package resicache

import (
	"context"
	"time"
)

// A waiter is woken when its key changes. It also polls, for a lease that runs
// out or a wake-up that is lost, and faster when nothing can wake it.
const slowPoll, fastPoll = 200 * time.Millisecond, 20 * time.Millisecond

// launch starts a crew. Whatever ends it, every flight lands.
func (c *Cache[K, V]) launch(cr *crew[K, V]) {
	landRest := func(err error) {
		rest := only(cr.flights, func(f *flight[K, V]) bool { return !f.over })
		for _, f := range rest {
			f.item.fail(LoadFailed, err)
		}
		if len(rest) > 0 {
			c.land(rest)
		}
	}
	if !c.space.work.enter() {
		landRest(ErrClosed)
		return
	}
	c.space.spawn(func() error { return c.fly(cr) }, func(err error) {
		landRest(err)
		c.space.work.leave()
	})
}

// fly loads and fills the keys that it can before it waits for any other: so two
// batches that each hold a lease that the other wants both go on.
func (c *Cache[K, V]) fly(cr *crew[K, V]) error {
	// A crew waits out its Redis calls even when cancelled, to release what they granted.
	cr.call.patience, cr.call.followed = context.WithoutCancel(cr.ctx), nil
	cr.call.leading = make([]string, len(cr.flights))
	for i, f := range cr.flights {
		cr.call.leading[i] = f.item.id
	}
	giveUp := c.space.link.Now() + c.options.MaxWait
	var woken chan struct{}
	for pending := cr.flights; ; {
		leasing := itemsOf(only(pending, func(f *flight[K, V]) bool { return !f.unleased }))
		lease := c.acquire(&cr.call, leasing, cr.token, modeLoad)
		if !isClosed(cr.asked) {
			close(cr.asked)
		}
		var ready, done []*flight[K, V]
		ready, done, pending = c.sort(pending, c.space.link.Now() >= giveUp)
		if len(done) > 0 {
			c.land(done)
		}
		if len(ready) > 0 {
			c.hold(cr.ctx, &cr.call, OrderSingleFlight, itemsOf(ready), lease)
			c.land(ready)
		}
		if len(pending) == 0 || cr.ctx.Err() != nil {
			return cr.ctx.Err()
		}
		if woken == nil {
			// Ask once more after signing up, or a wake-up in between would be lost.
			woken = make(chan struct{}, 1)
			defer c.space.wakes.watch(cr.call.leading, woken)()
		} else if err := c.sleep(cr, woken, giveUp); err != nil {
			return err
		}
	}
}

// sort decides which flights load now, which land without a load, and which wait.
func (c *Cache[K, V]) sort(pending []*flight[K, V], impatient bool) (ready, done, waiting []*flight[K, V]) {
	all := &c.flights
	alone := c.options.Disable&SingleFlight != 0
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range pending {
		it, list := &f.item, &waiting
		busy := func(test func(*flight[K, V]) bool) bool { return it.seen != "" && all.sibling(f, test) }
		switch {
		case f.unleased:
			// Loads without a lease take turns, and each begins only when its turn comes.
			if !all.sibling(f, func(other *flight[K, V]) bool { return other.unleased && other.began != queued }) {
				f.began, list = all.clock.Add(1), &ready
			}
		case it.answered:
			list = &done
		case it.grant != "":
			f.grant, list = it.grant, &ready
		case alone:
			list = &ready
		case it.unleased, f.grant != it.seen && busy(func(other *flight[K, V]) bool { return other.joinable(queued, it) }):
			f.again, list = true, &done
		case c.options.ProcessOnly && it.seen != "" && !busy(func(other *flight[K, V]) bool { return other.crew.token == tokenOf(it.seen) }):
			f.grant, list = it.seen, &ready
		case impatient:
			c.counters.waitTimeouts.Add(1)
			it.unleased, it.seen, f.again, list = true, "", true, &done
		default:
			f.grant = it.seen
		}
		*list = append(*list, f)
	}
	return ready, done, waiting
}

func (c *Cache[K, V]) sleep(cr *crew[K, V], woken <-chan struct{}, giveUp time.Duration) error {
	poll := slowPoll
	if c.space.link.Listening(wakeChannel) != nil {
		poll = fastPoll
	}
	if left := giveUp - c.space.link.Now(); left > 0 {
		poll = min(poll, left)
	}
	select {
	case <-woken:
	case <-time.After(poll):
	case <-cr.ctx.Done():
		return cr.ctx.Err()
	case <-cr.call.stop:
		return ErrClosed
	}
	return nil
}

func itemsOf[K comparable, V any](flights []*flight[K, V]) []*item[K, V] {
	items := make([]*item[K, V], len(flights))
	for i, f := range flights {
		items[i] = &f.item
	}
	return items
}
