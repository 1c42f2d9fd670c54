package machine

import (
	"context"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"
)

// step is one move. What it means does not depend on the steps before it, and one
// that finds nothing to act on does nothing, so a run shrinks by losing steps.
type step struct {
	kind          string
	slot, pick    int
	keys          []string
	pause         int
	deletes       bool
	dies          bool   // an Update's process, right after its commit
	peeks         bool   // every instance peeks after the step, and as soon as its call returns
	command, fate string // a trap to set first, if any
	duration      time.Duration

	watched   string   // the key that is peeked at, or evicted
	tags      []string // that a write changes
	names     []string // the tags that a loader names
	rollsBack bool
	neverAsks bool            // a loader does not call MustReadPrimary
	within    context.Context // of the loader that makes the call, if any
	parts     []step          // of a contest
}

func (s step) GoString() string { return s.kind }

// commandsOf lists the commands that each kind of step may set a trap for.
var commandsOf = map[string][]string{
	"Get":              {"lookup", "acquire", "acquire", "fill", "fill", "release", "shorten", "bloom_check"},
	"GetMany":          {"lookup", "acquire", "fill"},
	"Peek":             {"lookup"},
	"Set":              {"acquire", "fill", "bloom_add"},
	"Refresh":          {"acquire", "fill", "release"},
	"Update":           {"mark", "mark", "unmark", "unmark", "announce"},
	"Invalidate":       {"invalidate", "invalidate", "announce"},
	"Clear":            {"scan", "invalidate", "bloom_discard"},
	"Commit":           {"mark", "unmark", "unmark", "tag_renew", "announce"},
	"Store.Invalidate": {"mark", "mark", "unmark", "tag_renew", "announce"},
	"InvalidateTags":   {"mark", "tag_renew", "announce"},
	"RebuildBloom":     {"bloom_begin", "bloom_merge", "bloom_finish"},
	"trap":             {"heartbeat", "heartbeat", "acknowledge", "info", "identify", "renew", "mark", "release", "shorten", "invalidate"},
}

// steps leaves out some kinds of step and favours others, since a run that has
// a little of everything seldom gets deep into anything.
func (m machine) steps(d dice) *rapid.Generator[step] {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(m.weights)) {
		factor := oneOf(d, 0, 0, 1, 1, 3)
		if kind == "Get" || kind == "contest" || kind == "resume" || kind == "pass" {
			factor = max(factor, 1)
		}
		kinds = append(kinds, slices.Repeat([]string{kind}, factor*m.weights[kind])...)
	}
	return rapid.Custom(func(t *rapid.T) step {
		d := newDice(t)
		kind := oneOf(d, kinds...)
		if kind == "contest" {
			return m.contest(d)
		}
		return m.step(d, kind)
	})
}

func (m machine) step(d dice, kind string) step {
	s := step{kind: kind, slot: d.IntN(6), pick: d.IntN(60), keys: keyNames[:1], deletes: d.chance(m.absent)}
	s.duration, s.peeks, s.dies = oneOf(d, m.durations...)*time.Millisecond, d.extra(m.peeks), d.extra(m.deaths)
	switch both, other := d.extra(15), d.extra(15); {
	case s.kind == "GetMany", s.kind == "Clear", both && (s.kind == "Update" || s.kind == "Invalidate"):
		s.keys = keyNames
	case other:
		s.keys = keyNames[1:]
	}
	if pause := oneOf(d, pauseAfter, pauseAfter, pauseBefore, pauseBefore|pauseAfter); d.extra(50) {
		s.pause = pause
	}
	if commands := commandsOf[s.kind]; commands != nil && (d.extra(m.traps) || s.kind == "trap") {
		s.command, s.fate = oneOf(d, commands...), oneOf(d, fates...)
	}
	s.watched = s.keys[0]
	if m.tags+m.lags+m.shapes > 0 {
		m.addTags(d, &s)
	}
	return s
}

// addTags gives a step its tags and pages, and may move its trap to a tag's script.
func (m machine) addTags(d dice, s *step) {
	if d.chance(m.names) {
		s.names = oneOf(d, []string{"n"}, []string{"n"}, []string{"b"}, []string{"a", "n"})
	}
	s.neverAsks = d.extra(m.neverAsks)
	s.rollsBack = d.extra(10)
	tags := oneOf(d, []string{"a"}, []string{"a"}, []string{"n"}, []string{"n"}, []string{"b"}, []string{"b", "n"}, tagNames)
	pages := each(s.keys, pageOf)
	onPages := d.chance(m.pages)
	if onPages {
		s.watched = pages[0]
	}
	tagScript := "tag_renew"
	switch s.kind {
	case "Get", "GetMany", "Peek", "Refresh", "read all":
		tagScript = "tag_pin"
		if onPages {
			s.keys = pages
		}
	case "InvalidateTags":
		s.keys, s.tags = nil, tags
	case "Commit", "Store.Invalidate":
		s.keys = oneOf(d, nil, s.keys, s.keys)
		if s.keys == nil || d.chance(60) {
			s.tags = tags
		}
		if onPages && (s.tags == nil || d.chance(30)) {
			s.keys = slices.Concat(s.keys, pages)
		}
	}
	if s.command != "" && d.chance(25) {
		s.command = tagScript
	}
	if s.command != "" && d.chance(25) {
		s.fate = heldAlone
	}
}

func (w *world) apply(s step) {
	if s.tags != nil && w.setup.anyBloom() { // a tag adds no key to the filter
		return
	}
	slot := s.slot % len(w.instances)
	in := w.instances[slot]
	if s.command != "" {
		w.traps = append(w.traps, trap{in, s.command, s.fate})
	}
	switch s.kind {
	case "Invalidate", "Clear", "Store.Invalidate", "InvalidateTags":
		if changed := w.changed(s); w.mayCommit(changed) {
			w.commit("the origin", changed, !s.deletes, nil)
		}
		w.begin(s.kind, in, s.keys, s)
	case "Set":
		if !w.keys[s.keys[0]].Origin().Absent {
			w.begin(s.kind, in, s.keys, s)
		}
	case "RebuildBloom":
		if in.bloom {
			in.pauses = s.pause != 0
			w.begin(s.kind, in, nil, s)
		}
	case "Get", "GetMany", "Peek", "Refresh", "Update", "Commit":
		w.begin(s.kind, in, s.keys, s)
	case "read all": // twice, since only a hit leaves a local copy
		w.readEverywhere(s, 0)
		w.readEverywhere(s, 0)
	case "read once":
		w.readEverywhere(s, slot)
	case "contest":
		for _, part := range s.parts {
			w.apply(part)
		}
	case "outlast the lag":
		w.outlastLag()
	case "resume all":
		w.traps = nil
		for w.resume(0, func(*pause) bool { return true }) {
			w.net.Pass(0)
		}
	case "resume last":
		if last := len(w.pauses) - 1; last >= 0 {
			w.resume(0, func(p *pause) bool { return p == w.pauses[last] })
		}
	case "resume":
		w.resume(s.pick, func(*pause) bool { return true })
	case "fail":
		if p := w.take(s.pick, func(p *pause) bool { return p.fail != nil }); p != nil {
			p.fail()
		}
	case "cancel":
		w.cancel(s.pick)
	case "pass":
		w.net.Pass(s.duration)
	default:
		w.disturb(s, slot)
	}
	w.net.Pass(tick)
	if s.peeks {
		w.peek(s.watched)
		w.net.Pass(tick)
	}
}

func (w *world) readEverywhere(s step, first int) {
	for _, in := range slices.Concat(w.instances[first:], w.instances[:first]) {
		w.begin("Get", in, s.keys, step{names: s.names, neverAsks: s.neverAsks})
		w.net.Pass(tick)
	}
}

func (w *world) peek(key string) {
	for _, in := range w.instances {
		w.begin("Peek", in, []string{key}, step{})
	}
}

func (w *world) cancel(pick int) {
	c, ok := choose(w.calls, pick, func(c *call) bool { return c.ctx.Err() == nil })
	if !ok {
		return
	}
	w.log("%s is cancelled", c.name)
	c.cancel()
	if !c.isRead() {
		w.fault(c.on) // it may leave an invalidation to the backlog
	} else if w.net.Pass(tick); slices.Contains(w.calls, c) {
		w.violate("P5", "%s outlasts its context", c.name)
	}
}

// disturb is the faults of Redis, of the network and of processes.
func (w *world) disturb(s step, slot int) {
	switch s.kind {
	case "trap":
		return
	case "evict":
		w.evict(idOf(s.watched), s.watched)
		return
	case "evict tag":
		tag := tagNames[s.pick%len(tagNames)]
		w.evict(tagID(tag), tag)
		return
	case "evict slot":
		w.evictSlot(s.pick)
	case "evict filter":
		w.net.Do("del", "rc:{c}:bloom")
	case "evict roster":
		w.net.Do("del", "rc:{#}:roster")
	case "replicate":
		w.rollBack = w.redis.Snapshot()
	case "fail over":
		w.failOver()
	default:
		w.disturbInstance(s.kind, slot)
		return
	}
	w.log("Redis: %s", s.kind)
}

func (w *world) disturbInstance(kind string, slot int) {
	in := w.instances[slot]
	w.log("%s: %s", in.Name, kind)
	w.fault(in)
	switch kind {
	case "crash":
		in.Crash()
		w.calls = slices.DeleteFunc(w.calls, func(c *call) bool { return c.on == in })
		w.instances[slot] = w.start(slot)
	case "cut off":
		in.cutOff = true
		in.Deafen(true)
	case "deafen":
		in.Deafen(true)
	case "lose probes":
		in.losesProbes = true
	case "reconnect":
		in.cutOff, in.losesProbes = false, false
		in.Deafen(false)
	case "reset connections":
		in.Disconnect()
	case "lose a message":
		in.losesNext = true
	default:
		panic("no such step: " + kind)
	}
}

func (w *world) failOver() {
	w.rollBack()
	w.redis.Promote()
	clear(w.witnessed)
	w.net.Disconnect()
	w.failedOver = time.Now()
	w.loseAllMarks()
	for _, in := range w.instances {
		w.fault(in)
	}
	for _, k := range w.keys {
		if w.setup.unfenced {
			k.Forget()
		}
	}
}

// evict takes the name of a key or a tag.
func (w *world) evict(id, name string) {
	w.net.Do("del", id)
	w.log("%s is evicted", name)
	for _, c := range w.updates {
		if slices.Contains(c.keys, name) || slices.Contains(c.step.tags, name) {
			c.markedUntil = time.Now()
		}
	}
}

func (w *world) loseAllMarks() {
	for _, c := range w.updates {
		c.markedUntil = time.Now()
	}
}
