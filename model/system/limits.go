package system

import (
	"slices"
	"time"
)

// mostLoadsOfKey is how many loads of one key an instance runs for its callers: three under leases, and one without.
const mostLoadsOfKey = 4

func (w *world) loadsOn(in *instance) []*load {
	return only(w.loads, func(l *load) bool { return l.call.in == in })
}

// isCrowded reports whether an instance may have a reason to queue or refuse a load.
func (w *world) isCrowded(in *instance) bool {
	loads := w.loadsOn(in)
	abandoned := only(loads, func(l *load) bool { return !l.live() })
	return len(loads) > 0 && len(loads) >= w.MaxLoads/4 || len(abandoned) >= mostLoadsOfKey
}

// checkLoad is P5's limit on loads, and P3 within an instance: it runs one load of a key for each grant, and one more.
func (w *world) checkLoad(l *load) {
	in := l.call.in
	loads := w.loadsOn(in)
	inSlots := len(only(loads, func(l *load) bool { return !l.nesting }))
	w.reach("load limit reached", inSlots == w.MaxLoads)
	if inSlots > w.MaxLoads {
		w.violate("P5", "", "%v runs %d loaders at once, over MaxLoads", in, inSlots)
	}
	ofCache := only(loads, func(other *load) bool { return !other.nesting && other.keys[0].cache == l.keys[0].cache })
	if len(ofCache) == w.MaxLoads && w.MaxLoads > 1 {
		w.violate("P5", "", "one cache of %v holds every slot, and so stops the others", in)
	}
	w.checkNotStuck(l, loads)
	if !l.call.hurried || len(loads) > 1 {
		in.heldUp = time.Now()
	}
	if in.noSharing || !l.live() {
		return
	}
	// A read inside a loader loads for itself after MaxWait.
	shared := only(loads, func(l *load) bool { return l.live() && l.call.within == nil })
	for _, k := range l.keys[:min(len(l.keys), w.Keys)] {
		w.checkLoadsOf(in, k, only(shared, func(l *load) bool { return slices.Contains(l.keys, k) }))
	}
}

// checkNotStuck checks that a loader does not wait for itself, and that a key whose loaders hang does not take ever more slots.
func (w *world) checkNotStuck(l *load, loads []*load) {
	c, k := l.call, l.keys[0]
	if c.within != nil && c.within.keys[0] == k && w.MaxLoads > 4 && time.Since(c.began) >= w.MaxWait && !c.mayFail() && !w.isCrowded(c.in) {
		w.violate("P5", k.id, "a loader of %v asked for that key, and %v waited for it", k, c)
	}
	hung := only(loads, func(l *load) bool { return !l.live() && len(l.keys) == 1 && l.keys[0] == k && l.call.kind == "Get" })
	if len(l.keys) == 1 && len(hung) > 3*mostLoadsOfKey && !c.in.noSharing {
		w.violate("P5", k.id, "%v starts a load of %v, though %d that were cancelled still run", c.in, k, len(hung))
	}
}

func (w *world) checkLoadsOf(in *instance, k *key, running []*load) {
	if len(running) < 2 {
		return
	}
	w.reach("two loads of a key on one instance", true)
	grants := 0
	for grant := range in.grants {
		if grant.id == k.id {
			grants++
		}
	}
	if in.sharesFlights() && len(running) > grants+1 {
		w.violate("P3", k.id, "%v runs %d loads of %v under %d grants", in, len(running), k, grants)
	}
	limit := mostLoadsOfKey
	if in.early != 0 {
		limit++ // a reload
	}
	if forCallers := only(running, func(l *load) bool { return l.call.kind != "Refresh" }); len(forCallers) > limit {
		w.violate("P5", k.id, "%v runs %d loads of %v at once", in, len(forCallers), k)
	}
}

// checkClosed is P7.
func (w *world) checkClosed(c *call, err error) {
	in := c.in
	w.log(nil, "%v returns %v", c, err)
	in.closed = true
	w.reach("Close abandoned work", err != nil)
	w.probeCopies(in, w.allKeys())
	if err == nil {
		in.closedAt = time.Now()
		w.checkNothingAbandoned(in)
	}
	for _, k := range w.allKeys() {
		if what, owner := w.leftBy(k.id, w.trustedEntry(k.id)); owner == in {
			w.violate("P7", k.id, "%v has closed, and left its %s on %v", in, what, k)
		}
	}
	listed := w.redis.Holder(rosterID).Get(rosterID).Fields["@"+in.member] != ""
	if listed && !in.harmedSince(c.began.Add(-readLease)) {
		w.violate("P7", rosterID, "%v has closed, and is still on the roster", in)
	}
}

// checkNothingAbandoned is for a Close that returned nil.
func (w *world) checkNothingAbandoned(in *instance) {
	if in.subscriptions() != nil {
		w.violate("P7", "", "%v has closed, and is still subscribed", in)
	}
	for _, x := range w.writes {
		if x.in == in && !x.settleFrom.IsZero() && x.failed.IsZero() {
			w.reach("promise kept by Close", true)
			w.keepPromise(x)
		}
	}
}
