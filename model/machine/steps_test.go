package machine

import (
	"context"
	"slices"
	"time"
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
	case "await the traps":
		w.net.PassUntil(time.Second, func() bool { return len(w.traps) == 0 })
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
