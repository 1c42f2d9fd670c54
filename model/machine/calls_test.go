package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/resicache"
)

// call is one call of the public API.
type call struct {
	name, kind string
	on         *instance
	keys       []string
	step       step
	began      time.Time
	ctx        context.Context
	cancel     context.CancelFunc

	reads    map[string]model.Read
	writes   map[string]model.Write
	late     bool // its instance was loading one of its keys already
	loads    []*load
	returned chan result

	// For an Update or a Commit: until when its mark is sure to be in place; zero for "as long as it runs".
	markedUntil time.Time
	wrote       bool
}

// result is what a call returned.
type result struct {
	rows    map[string]string
	outcome resicache.Outcome
	err     error
}

type postponed struct {
	on    *instance
	write model.Write
}

func (c *call) isRead() bool { return c.kind == "Get" || c.kind == "GetMany" || c.kind == "Peek" }

func (c *call) runsWrite() bool { return c.kind == "Update" || c.kind == "Commit" }

func (c *call) marks() bool {
	return c.runsWrite() || c.kind == "Store.Invalidate" || c.kind == "InvalidateTags"
}

func (w *world) begin(kind string, in *instance, keys []string, s step) *call {
	w.begun++
	c := &call{kind: kind, on: in, keys: keys, step: s, began: time.Now(), reads: map[string]model.Read{}, returned: make(chan result, 1)}
	c.name = fmt.Sprintf("#%d %s.%s(%s)", w.begun, in.Name, kind, strings.Join(slices.Concat(keys, s.tags), ","))
	c.ctx, c.cancel = context.WithCancel(cmp.Or(s.within, w.ctx))
	row := ""
	for _, key := range keys {
		c.reads[key] = w.keys[key].BeginRead(in.id)
		row = in.textOf(w.keys[key].Origin(), nil)
	}
	if w.promisesOrigin(c) {
		w.beginWrites(c)
	}
	if c.marks() {
		w.updates = append(w.updates, c)
	}
	c.late = slices.ContainsFunc(w.loads, func(l *load) bool { return l.on == in && l.ctx.Err() == nil && overlap(l.keys, keys) })
	w.calls = append(w.calls, c)
	w.log("%s begins", c.name)
	w.running.Go(func() {
		r := w.invoke(c, row)
		w.post("return "+c.name, func() { w.finish(c, r) })
		c.returned <- r
	})
	return c
}

// promisesOrigin reports whether a call that succeeds binds later reads to what the origin has as it begins.
func (w *world) promisesOrigin(c *call) bool {
	if c.kind == "Set" || c.kind == "Refresh" { // neither tells a replica's readers, nor a page's row
		return w.setup.lag == 0 && !isPage(c.keys[0])
	}
	return !c.isRead() && !c.runsWrite()
}

func (w *world) beginWrites(c *call) {
	c.writes = map[string]model.Write{}
	for key, k := range w.keys {
		c.writes[key] = k.BeginWrite(w.covered(c, key)...)
	}
}

func (w *world) finish(c *call, r result) {
	w.calls = slices.DeleteFunc(w.calls, func(other *call) bool { return other == c })
	if c.on.Crashed() {
		return
	}
	w.log("%s returns %v", c.name, r)
	if c.isRead() || c.kind == "Refresh" {
		w.checkAnswers(c, r)
	}
	if c.isRead() {
		w.checkReadError(c, r.err)
		w.reachOutcome(c, r.outcome)
		w.checkShape(c, r)
	} else {
		w.finishWrite(c, r.err)
	}
}

func (r result) String() string {
	text := fmt.Sprint(r.err)
	if r.err == nil && r.rows != nil {
		text = strings.TrimPrefix(fmt.Sprint(r.rows), "map")
	}
	if o := r.outcome; o.Local {
		text += " (local copy)"
	} else if o.Status != resicache.Missed {
		text += fmt.Sprintf(" (%v, role %v, miss %v)", o.Status, o.Role, o.Miss)
	}
	return text
}

func (w *world) checkAnswers(c *call, r result) {
	for _, key := range c.keys {
		got := answerIn(r.rows[key])
		got.Tags = append(got.Tags, w.keyTags(c.on, key)...)
		if got.Absent && r.err != nil {
			continue
		}
		err := c.reads[key].Check(got)
		if err != nil && r.outcome.Status == resicache.Rejected {
			w.violate("P6", "%s was rejected: %v", c.name, err)
		} else if err != nil {
			w.violate("P1/P2", "%s, key %s: %v", c.name, key, err)
		}
	}
}

// checkReadError is P5: only its own context, or a loader, fails a read.
func (w *world) checkReadError(c *call, err error) {
	switch {
	case err == nil, c.kind == "Peek" && errors.Is(err, resicache.ErrMiss):
	case errors.Is(err, context.Canceled) && c.ctx.Err() != nil:
		w.reach("read cancelled", true)
	case errors.Is(err, errOrigin) && slices.ContainsFunc(c.keys, func(key string) bool { return c.on.failedLoads[key] }):
		w.reach("read failed by its loader", true)
	default:
		w.violate("P5", "%s failed: %v", c.name, err)
	}
}

func (w *world) finishWrite(c *call, err error) {
	notInvalidated := errors.Is(err, resicache.ErrNotInvalidated)
	if c.runsWrite() && c.wrote == errors.Is(err, resicache.ErrNotRun) {
		w.violate("Update's contract", "%s returned %v, and write ran: %t", c.name, err, c.wrote)
	}
	if errors.Is(err, errRolledBack) {
		w.checkRolledBack(c)
	} else if errors.Is(err, resicache.ErrWriteFailed) {
		w.lastDoubt = time.Now()
	}
	w.reach("Update not run", errors.Is(err, resicache.ErrNotRun))
	w.reach("Set or Refresh overtaken", errors.Is(err, resicache.ErrFenced) && c.kind != "RebuildBloom")
	w.reach("invalidation postponed", notInvalidated)
	w.reach("whole cache bypassed", c.on.Store.Health().BypassedCaches > 0)
	for _, write := range c.writes {
		if err == nil {
			write.Succeed()
		} else if notInvalidated {
			write.Postpone(c.on.id)
			w.postponed = append(w.postponed, postponed{c.on, write})
		}
	}
	w.checkStored(w.allKeys()...)
	if c.step.peeks && c.kind != "RebuildBloom" {
		w.peek(c.step.watched)
	}
}

func (w *world) reachOutcome(c *call, o resicache.Outcome) {
	w.reach("local hit", o.Local)
	w.reach("local hit after a write", o.Local && w.keys[c.keys[0]].Origin().Version > 0)
	w.reach("hit past its TTL", o.Stale)
	w.reach("follower", o.Role == resicache.Follower)
	w.reach("follower of a load without a lease", o.Role == resicache.Follower && o.Miss == resicache.MissMarked)
	w.reach("rejected by the filter", o.Status == resicache.Rejected)
	w.reach("revived entry refused", o.Miss == resicache.MissFailover)
	w.reach("revived entry refused without INFO", o.Miss == resicache.MissFailover && w.setup.noInfo)
	w.reach("Redis bypassed", o.Bypassed)
	w.reach("breaker open", o.Bypassed && c.on.Store.Health().OpenBreakers > 0)
	w.reach("wait ran out", c.on.rows.Stats().WaitTimeouts > 0)
	w.reach("early reload", c.on.rows.Stats().Reloads > 0)
	w.reach("other shape found", o.Miss == resicache.MissType)
	if c.on.tagging == untagged {
		return
	}
	w.reach("tag outdated", o.Miss == resicache.MissTag)
	w.reach("tagged local hit", o.Local)
	w.reach("tagged early reload", c.on.rows.Stats().Reloads > 0)
	joinedLate := c.late && o.Miss == resicache.MissLeased && o.Status == resicache.Loaded
	w.reach("late joiner took the answer", joinedLate && c.loads == nil)
	w.reach("late joiner loaded again", joinedLate && c.loads != nil)
}
