package machine

import (
	"slices"
	"time"
)

// recover heals everything. Then every call must return, every failed
// invalidation land, and a stampede cost one load and leave the key cached.
func (w *world) recover(slowLoad bool) {
	w.log("everything heals")
	w.healed, w.traps = true, nil
	for _, in := range w.instances {
		in.cutOff, in.losesProbes, in.losesNext = false, false, false
		in.Deafen(false)
	}
	idle := func() bool { return len(w.calls)+len(w.pauses) == 0 }
	key := keyNames[0]
	w.net.Pass(tick)
	w.await("calls to return, and health", func() bool {
		return idle() && w.healthy() && time.Since(w.failedOver) > switchTime && time.Since(w.lastFault) > timeout+tick
	})
	w.await("marks to run out", func() bool { return !slices.ContainsFunc(w.stampedeNeeds(key), w.isMarked) })
	w.await("failed writes to be invalidated", func() bool { return time.Since(w.lastDoubt) > markTTL+tick && w.healthy() })
	for _, p := range w.postponed {
		if !p.on.Crashed() {
			p.write.Succeed()
		}
	}
	for _, in := range w.instances {
		w.begin("GetMany", in, keyNames, step{})
		w.await("a read", idle)
		if w.setup.pages {
			w.begin("GetMany", in, each(keyNames, pageOf), step{})
			w.await("a read", idle)
		}
	}

	w.commit("the origin", w.withPages([]string{key}), true, nil)
	w.begin("Invalidate", w.instances[0], []string{key}, step{})
	w.await("an invalidation", idle)
	w.stampede(key, slowLoad)
	w.await("a stampede", idle)
}

// stampedeNeeds lists the entries whose marks would keep a key from being cached.
func (w *world) stampedeNeeds(key string) []string {
	return append(each(w.setup.keyTags[key], tagID), idOf(key))
}

func (w *world) isMarked(id string) bool { return w.net.Entry(id).Kind == "mark" }

func (w *world) stampede(key string, slowLoad bool) {
	w.healed = false
	callers := 0
	for _, in := range slices.Repeat(w.instances, 2) {
		if in.flight == shared {
			callers++
			w.begin("Get", in, []string{key}, step{pause: pauseAfter})
			w.net.Pass(tick)
		}
	}
	if slowLoad && w.setup.maxWait > 2*leaseTTL {
		w.net.Pass(leaseTTL + 210*time.Millisecond) // the lease would run out, and a waiter poll
	}
	loads := slices.DeleteFunc(slices.Clone(w.loads), func(l *load) bool { return l.ctx.Err() != nil || l.on.Crashed() })
	if len(loads) != min(callers, 1) {
		w.violate("P3", "after healing, %d callers made %d loads", callers, len(loads))
	}
	w.healed = true
	w.net.Pass(tick)
	if len(w.calls) > 0 {
		w.violate("recovery", "%s was not woken by the fill", w.calls[0].name)
	}
	if kind := w.net.Entry(idOf(key)).Kind; callers > 0 && kind != "value" {
		w.violate("recovery", "after a quiet load, the entry is %s", kind)
	}
}
