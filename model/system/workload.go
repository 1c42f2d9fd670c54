package system

import (
	"time"
)

// step is the circumstances of a call or a fault.
type step struct {
	dice dice
	in   *instance
	key  *key
	call *call       // that a contest holds
	then func()      // if set, follows when the step is over
	load func(*load) // if set, stands in for the usual loader

	barrier *barrier // if set, holds the call's load or its commit
	ending  ending   // if set, that of its commit
}

func (s step) done() {
	if s.then != nil {
		s.then()
	}
}

// action is a kind of step. It calls the step's done, at once or when its call has returned.
type action func(*world, step)

// workload is the mix of one run. Each run leaves much out, so that what is left meets more often.
type workload struct {
	reading, writing, faults weighted[action]
	writeShare               float64
	hot                      []*key
	effects                  []effect // of the noise
	points                   []string // that contests hold
	plots                    []plot
	deaths                   bool

	bulkCalls        int
	contests, scenes int // under way
	lastFault        time.Time
}

// choice is an action with its weight, and the percentage of runs that have it.
type choice struct {
	action action
	weight int
	runs   float64
}

func (d dice) mix(choices []choice) (mix weighted[action]) {
	for _, c := range choices {
		if d.chance(c.runs) {
			mix.add(c.action, c.weight*d.oneOf(1, 1, 3))
		}
	}
	return mix
}

func (w *world) chooseWorkload(d dice) {
	w.reading = d.mix([]choice{
		{(*world).get, 20, 100}, {(*world).getMany, 4, 70}, {(*world).readAll, 2, 80}, {(*world).peek, 2, 50},
		{(*world).hurriedGet, 3, 50}, {(*world).refresh, 1, 50}, {(*world).setKey, 1, 40},
		{(*world).cancelCall, 3, 60}, {(*world).burst, 1, 50},
	})
	for len(w.writing) == 0 {
		w.writing = d.mix([]choice{
			{(*world).updateKeys, 8, 70}, {(*world).invalidateKeys, 8, 70}, {(*world).commitChanges, 8, 60},
			{(*world).invalidateChanges, 6, 60}, {(*world).commitNested, 3, 30}, {(*world).clearCache, 1, 50},
			{(*world).refreshAfterCommit, 2, 30}, {(*world).rebuildFilter, 1, 30}, {(*world).commitBadChanges, 1, 10},
		})
	}
	w.writeShare = d.oneOf(5., 15, 35)
	if w.deaths = d.chance(30); w.FaultGap > 0 {
		w.faults = d.mix(w.possibleFaults())
	}
	w.effects = append(d.someOf(40, allEffects...), d.oneOf(allEffects...))
	w.points = append(d.someOf(25, protocolSteps...), d.someOf(60, "load", "commit", "scan", "scan of the origin")...)
	w.plots = append(d.someOf(70, allPlots...), d.oneOf(allPlots...))
	for range w.HotKeys {
		w.hot = append(w.hot, w.anyKey(d))
	}
}

func (w *world) anyKey(d dice) *key { return w.keys[d.oneOf(allCaches...)][d.IntN(w.Keys)] }

// newStep is for any instance, and mostly for a hot key.
func (w *world) newStep(d dice) step {
	s := step{dice: d.fork(), in: d.oneOf(w.instances...), key: d.oneOf(w.hot...)}
	if d.chance(35) {
		s.key = w.anyKey(d)
	}
	return s
}

// work starts the instances, and takes steps until the run's time is over.
func (w *world) work() {
	for range w.Instances {
		w.start(w.dice.fork())
		w.pass(w.dice.between(ms, 30*ms))
	}
	w.repeat(w.dice.fork(), w.StepGap, w.anyCall)
	if w.FaultGap > 0 {
		w.repeat(w.dice.fork(), w.FaultGap, w.anyFault)
	}
	w.repeat(w.dice.fork(), 100*ms, w.audit)
	for range w.Stages {
		w.stage(w.dice.fork())
	}
	w.pass(w.Length)
}

// repeat takes steps at random times, until everything heals.
func (w *world) repeat(d dice, meanGap time.Duration, take func(step)) {
	w.after(d.between(0, 2*meanGap), func() {
		if !w.healed {
			take(w.newStep(d))
			w.repeat(d, meanGap, take)
		}
	})
}

func (w *world) anyCall(s step) {
	if s.dice.chance(w.writeShare) {
		w.take(w.writing, s)
	} else {
		w.take(w.reading, s)
	}
}

func (w *world) anyFault(s step) {
	w.lastFault = time.Now()
	w.take(w.faults, s)
}

// take does one of the actions of a mix.
func (w *world) take(mix weighted[action], s step) {
	if len(mix) == 0 {
		s.done()
		return
	}
	w.Steps++
	s.dice.oneOf(mix...)(w, s)
}

// audit makes the checks that no event calls for.
func (w *world) audit(s step) {
	w.settle()
	for _, c := range w.calls {
		w.checkWaiting(c)
	}
	for _, in := range w.instances {
		w.checkBreaker(in)
		w.auditCopies(in, w.keys[s.key.cache][:w.Keys])
	}
	for _, k := range w.hot {
		w.checkEverywhere([]*key{k})
	}
}

// burst makes many calls at once, mostly on one instance, so that they share batches and fill queues.
func (w *world) burst(s step) {
	mix := s.dice.oneOf(w.writing, weighted[action]{(*world).get}, weighted[action]{(*world).get, (*world).getMany, (*world).invalidateKeys})
	for range s.dice.oneOf(3, 8, 20) {
		one := w.newStep(s.dice)
		if s.dice.chance(80) {
			one.in = s.in
		}
		w.take(mix, one)
	}
	s.done()
}
