package system

import (
	"time"
)

// scene is a plot with its blanks filled in: the instances, the key, the kinds of call and fault.
// Its methods add moves, which are taken one after another while the rest of the run goes on.
type scene struct {
	w           *world
	dice        dice
	lead, other *instance
	key         *key // of the moves that are added next
	moves       []move
	barriers    []*barrier // that the next release opens
	last        *call      // that a move has begun, once it is taken
}

// stage performs one scene after another, until everything heals.
func (w *world) stage(d dice) {
	if w.healed {
		return
	}
	next := func() { w.after(d.between(0, w.SceneGap), func() { w.stage(d) }) }
	p, s := d.oneOf(w.plots...), w.newStep(d)
	suited := only(w.instances, p.suits)
	if suited == nil {
		w.after(d.between(0, 20*ms), func() { w.stage(d) })
		return
	}
	sc := &scene{w: w, dice: s.dice, lead: d.oneOf(suited...), key: d.oneOf(s.key, w.anyKey(d))}
	sc.other = d.oneOf(without(w.instances, sc.lead)...)
	p.fill(sc)
	sc.release()
	w.reach("scene of "+p.name, true)
	w.log(nil, "a scene of %s begins, with %v in the lead", p.name, sc.lead)
	w.scenes++
	w.takeMoves(s, &sc.moves, func() {
		w.scenes--
		next()
	})
}

// trip is long enough for a call that nothing holds up.
func (sc *scene) trip() time.Duration { return 30 * sc.w.Latency }

// add goes on when the step is over, or patience has run out.
func (sc *scene) add(in *instance, patience time.Duration, take func(step)) {
	k := sc.key
	sc.moves = append(sc.moves, move{patience: patience, take: func(s step) {
		if in.closing || in.crashed {
			s.done()
			return
		}
		s.in, s.key = in, k
		open := len(sc.w.calls)
		take(s)
		if len(sc.w.calls) > open {
			sc.last = sc.w.calls[open]
		}
	}})
}

// do waits for each step in turn.
func (sc *scene) do(in *instance, steps ...func(step)) {
	for _, take := range steps {
		sc.add(in, readLease+2*beat, take)
	}
}

func (sc *scene) then(act func()) {
	sc.do(sc.lead, func(s step) {
		act()
		s.done()
	})
}

func (sc *scene) wait(d time.Duration) { sc.add(sc.lead, d, func(step) {}) }

// warm leaves the key in Redis and in local tiers. The first load may only make the tags that it names.
func (sc *scene) warm(instances ...*instance) {
	for _, in := range instances {
		sc.do(in, sc.w.get, sc.w.get)
	}
}

// warmAll is warm for all of the key's cache.
func (sc *scene) warmAll() {
	sc.do(sc.other, sc.w.readAll, sc.w.readAll)
	sc.do(sc.lead, sc.w.readAll)
}

func (sc *scene) anyWrite() func(step) {
	w := sc.w
	return sc.dice.oneOf(w.updateKeys, w.invalidateKeys, w.commitChanges, w.invalidateChanges, w.invalidateTag, w.invalidateTag)
}

// holdCall begins a call, and goes on once its loader has read the origin, or its commit is about to be made.
func (sc *scene) holdCall(in *instance, take func(step)) {
	b := &barrier{}
	sc.barriers = append(sc.barriers, b)
	sc.add(in, 2*sc.trip(), func(s step) {
		b.reached = s.done
		s.barrier = b
		take(s)
	})
}

// holdCommand takes a step on the lead, and goes on once the trap has caught a request.
func (sc *scene) holdCommand(t *trap, take func(step)) {
	sc.barriers = append(sc.barriers, &t.barrier)
	sc.add(sc.lead, 3*readLease, func(s step) {
		t.reached = s.done
		s.in.trap = t
		goOn := s.then
		s.then = func() { sc.w.after(sc.trip(), goOn) } // a call may leave its command to the background
		take(s)
	})
}

// release lets go on all that is held, even once everything has healed.
func (sc *scene) release() {
	barriers := sc.barriers
	sc.barriers = nil
	sc.moves = append(sc.moves, move{always: true, patience: sc.trip(), take: func(step) {
		for _, b := range barriers {
			b.open()
		}
	}})
}

// disturb has an effect on some of the lead's commands or channels.
func (sc *scene) disturb(e effect, lasts time.Duration, names ...string) {
	r := &rule{in: sc.lead, names: names, effect: e, delay: harmless}
	sc.then(func() { sc.w.addRule("traffic of a scene disturbed", r, lasts) })
}
