package system

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

const (
	floodLoadTime = 50 * ms
	floodDeadline = 6 * floodLoadTime
)

// flood sends an instance more loads than it has slots for, with no fault. They are those of Refresh, which no other caller shares.
type flood struct {
	w  *world
	in *instance
}

// floodCall is one call of a flood.
type floodCall struct {
	*call
	loadBegan, returned time.Time
	refused             bool
}

// checkFloods is P5 under overload. The instance must be new, so that no earlier load has taught it how long they take.
func (w *world) checkFloods(in *instance) {
	f := flood{w, in}
	w.reach("a flood", true)
	f.checkHungCache()
	f.ask(1, rows, 0, nil)
	f.ebb()
	if w.MaxQueuedLoads > 100 {
		f.checkFairShares()
		f.checkSustainedOverload()
	}
	f.checkHopelessCaller()
}

// ask makes some calls. Their loads first wait at the barrier, if there is one. With a deadline of 0 they have none.
func (f flood) ask(calls int, cache cacheName, deadline time.Duration, b *barrier) (asked []*floodCall) {
	w := f.w
	for range calls {
		d := &floodCall{}
		slowly := func(l *load) {
			d.loadBegan = time.Now()
			finish := func() { w.after(floodLoadTime, func() { l.finish(nil) }) }
			w.access(l, func() {
				if b == nil {
					finish()
				} else {
					b.wait(finish)
				}
			})
		}
		d.call = w.newCall(step{dice: w.dice, in: f.in, load: slowly}, "Refresh", []*key{w.keys[cache][w.Calls%w.Keys]})
		if deadline > 0 {
			d.ctx, d.cancel = context.WithTimeout(w.ctx, deadline)
		}
		w.read(d.call, func(r result) {
			d.returned = time.Now()
			d.refused = errors.Is(r.err, resicache.ErrOverloaded)
		})
		asked = append(asked, d)
	}
	return asked
}

func (f flood) running(cache cacheName) int {
	return len(only(f.w.loadsOn(f.in), func(l *load) bool { return l.keys[0].cache == cache }))
}

func (f flood) ebb() { f.w.require("P5", "a flood to end", f.w.idle) }

// checkHungCache has one cache's origin hang. Another must still get slots, and a place in the queue.
func (f flood) checkHungCache() {
	w, hung := f.w, &barrier{}
	first := f.ask(w.MaxLoads+4, rows, 0, hung)
	w.pass(30 * w.Latency)
	if held := f.running(rows); held > max(w.MaxLoads/2, 1) {
		w.violate("P5", "", "a cache of %v, none of whose loads has finished, holds %d slots", f.in, held)
	}
	others := f.ask(w.MaxLoads, items, 0, hung)
	w.pass(30 * w.Latency)
	if admitted := only(others, func(d *floodCall) bool { return !d.refused }); len(admitted) <= f.running(items) {
		w.violate("P5", "", "one cache of %v fills the queue, and none of another's loads may wait", f.in)
	}
	for _, d := range slices.Concat(first, others) {
		d.cancel() // a load that is cancelled teaches nothing
	}
	f.ebb()
}

// checkHopelessCaller has every slot held. A caller must be refused, and not left to wait out its deadline.
func (f flood) checkHopelessCaller() {
	w, hung := f.w, &barrier{}
	f.ask(w.MaxLoads, rows, 0, hung)
	w.pass(30 * w.Latency)
	late := f.ask(1, rows, floodDeadline, hung)[0]
	w.pass(floodDeadline + ms)
	if !late.refused && late.loadBegan.IsZero() {
		w.violate("P5", "", "%v could not get a slot in time, and was not refused", late)
	}
	hung.open()
	f.ebb()
}

// checkFairShares has a second cache begin to wait while the first holds all the slots that it may.
func (f flood) checkFairShares() {
	w := f.w
	if w.MaxLoads < 8 {
		return
	}
	f.ask(7*w.MaxLoads, rows, 0, nil)
	w.pass(floodLoadTime * 3 / 2)
	f.ask(3*w.MaxLoads, items, 0, nil)
	w.pass(30*w.Latency + 2*floodLoadTime)
	if held := f.running(items); held < w.MaxLoads/4 {
		w.violate("P5", "", "two caches of %v wait for slots, and one holds %d to the other's %d", f.in, held, f.running(rows))
	}
	f.ebb()
}

// checkSustainedOverload has callers come three times as fast as they can be served. Those
// who cannot be must hear so early, and those who are must not all have waited until it is nearly too late.
func (f flood) checkSustainedOverload() {
	const rounds = 12
	w := f.w
	if w.MaxLoads > 4 || w.Latency > ms {
		return
	}
	var all []*floodCall
	for range rounds {
		all = append(all, f.ask(3*w.MaxLoads, rows, floodDeadline, nil)...)
		w.pass(floodLoadTime)
	}
	f.ebb()
	late := all[len(all)/2 : len(all)*5/6]
	if !slices.ContainsFunc(late, func(d *floodCall) bool { return !d.loadBegan.IsZero() && d.loadBegan.Sub(d.began) < floodDeadline/3 }) {
		w.violate("P5", "", "under overload, %v gives its slots only to loads that have waited long", f.in)
	}
	if !slices.ContainsFunc(all, func(d *floodCall) bool { return d.refused && d.returned.Sub(d.began) < floodDeadline*2/3 }) {
		w.violate("P5", "", "under overload, %v refuses no load until its time is nearly up", f.in)
	}
}
