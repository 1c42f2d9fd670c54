package system

import (
	"runtime"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// recover ends all faults. Then every call must return, every backlog drain and caching resume, and Close leave nothing.
func (w *world) recover() {
	w.log(nil, "everything heals")
	w.healed = true
	for _, in := range only(w.instances, func(in *instance) bool { return in.blindScans }) {
		w.start(w.dice.fork())
		w.kill(in)
	}
	var newcomer *instance
	if w.MaxLoads <= 8 {
		newcomer = w.start(w.dice.fork())
	}
	w.require("P5", "every call to return", w.idle)
	w.require("P5", "every store to be healthy", func() bool {
		w.settle()
		return w.calm() && !slices.ContainsFunc(w.instances, unhealthy)
	})
	w.require("P7", "the last mark to run out", w.nothingIsMarked)
	w.checkEverywhere(w.allKeys())
	if newcomer != nil {
		w.checkFloods(newcomer)
	}
	for _, cache := range allCaches {
		w.complete(w.readAll, w.dice.oneOf(w.instances...), w.keys[cache][0])
	}
	w.checkStampedes(w.keys[w.dice.oneOf(rows, items)][w.dice.IntN(w.Keys)])
	w.closeAll()
}

// require waits for longer than all leases and timeouts together.
func (w *world) require(promise, what string, done func() bool) {
	const limit, every = 20 * time.Second, 50 * ms
	for began := time.Now(); !done(); w.pass(every) {
		if time.Since(began) > limit {
			health := each(w.instances, func(in *instance) resicache.Health { return in.store.Health() })
			w.violate(promise, "", "%v after healing, still waiting for %s; open calls: %v; health: %+v", limit, what, w.calls, health)
		}
	}
}

func (w *world) idle() bool { return len(w.calls)+len(w.loads)+w.contests+w.scenes == 0 }

func (w *world) calm() bool {
	return time.Now().After(later(w.calmFrom, w.youngUntil.Add(youngLife))) && !w.mayBeStale(time.Now()) && len(w.writes) == 0
}

func unhealthy(in *instance) bool {
	health := in.store.Health()
	health.FailoverFence = nil
	return health != resicache.Health{}
}

// nothingIsMarked also waits for the leases of dead instances.
func (w *world) nothingIsMarked() bool {
	for _, s := range w.redis.Shards {
		for _, id := range s.Primary.Keys() {
			if w.holdsEntry(id) && !isCanary(id) {
				if kind := w.parseEntry(id, s.Primary.Get(id)).Kind; kind == "mark" || kind == "lease" {
					return false
				}
			}
		}
	}
	return true
}

// complete takes one step, and waits for it.
func (w *world) complete(take func(step), in *instance, k *key) {
	done := false
	take(step{dice: w.dice.fork(), in: in, key: k, then: func() { done = true }})
	if !w.passUntil(10*time.Second, func() bool { return done }) {
		w.violate("P5", k.id, "after healing, a call on %v does not return", in)
	}
}

// closeAll closes each store in the middle of a load, and all but the first while its announcement is on its way to them.
func (w *world) closeAll() {
	for _, in := range w.instances {
		k := w.anyKey(w.dice)
		w.evict(k.id)
		w.get(step{dice: w.dice.fork(), in: in, key: k, load: func(*load) {}})
	}
	w.pass(w.dice.between(0, 20*w.Latency))
	w.messageLag = harmless + 4*w.Latency
	writer := w.instances[0]
	w.after(w.dice.between(0, 8*w.Latency), func() {
		for _, in := range without(w.instances, writer) {
			w.closeStore(in, nil)
		}
	})
	w.outdate(writer, w.anyKey(w.dice))
	w.pass(8 * w.Latency)
	w.closeStore(writer, nil)
	w.require("P7", "Close to return", func() bool { return len(w.calls) == 0 })
	w.end()
	for _, in := range w.started {
		_ = in.client.Close()
	}
	w.require("P7", "the stores' goroutines to end", func() bool { return runtime.NumGoroutine() <= w.goroutinesBefore })
}
