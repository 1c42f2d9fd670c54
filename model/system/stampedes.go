package system

import (
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// stampede is many callers who miss one key at once, with no fault.
type stampede struct {
	name         string
	loadTime     time.Duration
	storeNothing bool // no load does
	losesTag     bool // a tag of the key goes during each load
	leaderLeaves bool // the callers of the first instance are cancelled in the middle of its load
	// What it may cost.
	loads, loadTimes int
}

// checkStampedes is P3 across instances, and that caching has resumed.
func (w *world) checkStampedes(k *key) {
	crowd := only(w.instances, func(in *instance) bool { return in.sharesFlights() })
	crowd = only(crowd, func(in *instance) bool { return in.shape == crowd[0].shape && in.lacksKeyTags == crowd[0].lacksKeyTags })
	if crowd == nil {
		return
	}
	w.outdate(crowd[0], k)
	w.complete(w.get, crowd[0], k) // a tag that a loader names must be older than the load
	w.pass(50 * ms)
	w.require("P5", "every primary to be past its youth", w.calm) // which begins when a store first uses it
	w.outdate(crowd[0], k)
	s := stampede{name: "a stampede", loadTime: 50 * ms, loads: 1, loadTimes: 1}
	if patient := w.MaxWait > time.Second; patient {
		const pastAPoll = 280 * ms
		w.checkStampede(crowd, k, stampede{name: "a stampede whose first callers leave", loadTime: 100 * ms, leaderLeaves: true, loads: 2, loadTimes: 2})
		w.outdate(crowd[0], k)
		if len(w.keyTags(crowd[0], k)) > 0 {
			w.checkStampede(crowd, k, stampede{name: "a stampede whose tag keeps changing", loadTime: pastAPoll, losesTag: true, loads: len(crowd), loadTimes: 2})
			w.outdate(crowd[0], k)
		}
		w.checkStampede(crowd, k, stampede{name: "a stampede whose loads store nothing", loadTime: pastAPoll, storeNothing: true, loads: len(crowd), loadTimes: 2})
		s.loadTime = w.dice.oneOf(pastAPoll, w.LeaseTTL+pastAPoll)
	}
	w.checkStampede(crowd, k, s)
	w.checkCached(crowd, k)
}

func (w *world) outdate(in *instance, k *key) {
	w.complete(func(s step) { w.invalidate(s, []*key{k}) }, in, k)
}

func (w *world) checkStampede(crowd []*instance, k *key, s stampede) {
	w.reach(s.name, len(crowd) > 1)
	w.log(nil, "%s begins", s.name)
	began, loads, trips := time.Now(), 0, 20*w.Latency
	slowly := func(l *load) {
		loads++
		if s.storeNothing {
			resicache.DoNotCache(l.ctx)
		}
		if s.losesTag {
			w.evict(tagID(k.tags[0]))
		}
		w.access(l, func() { w.after(s.loadTime, func() { l.finish(nil) }) })
	}
	for i, in := range crowd {
		for range 3 {
			c := w.newCall(step{dice: w.dice, in: in, load: slowly}, "Get", []*key{k})
			w.read(c, ignore)
			if i == 0 && s.leaderLeaves {
				w.after(s.loadTime/2, c.cancel)
			}
		}
		if i == 0 {
			w.pass(trips / 2)
		}
	}
	limit := time.Duration(s.loadTimes)*(s.loadTime+trips) + trips
	returned := w.passUntil(limit-time.Since(began), func() bool { return len(w.calls) == 0 })
	switch {
	case loads > s.loads:
		w.violate("P3", k.id, "%s on %d instances ran %d loads of %v", s.name, len(crowd), loads, k)
	case !returned:
		w.violate("P5", k.id, "%s, with loads of %v, still holds %v after %v", s.name, s.loadTime, w.calls, limit)
	}
}

// checkCached is for a key that has just been loaded.
func (w *world) checkCached(crowd []*instance, k *key) {
	for _, in := range crowd {
		w.read(w.newCall(step{dice: w.dice, in: in}, "Peek", []*key{k}), func(r result) {
			if r.outcome.Status != resicache.Hit {
				w.violate("P3", k.id, "after healing and a load, %v is not cached for %v: %v", k, in, outcome(r.outcome))
			}
		})
	}
	w.require("P5", "a Peek to return", func() bool { return len(w.calls) == 0 })
}
