package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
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

	reads  map[string]model.Read
	writes []model.Write

	// For an Update: until when its mark is sure to be in place; zero for "as long as it runs".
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

func (w *world) begin(kind string, in *instance, keys []string, s step) *call {
	w.begun++
	c := &call{kind: kind, on: in, keys: keys, step: s, began: time.Now(), reads: map[string]model.Read{}}
	c.name = fmt.Sprintf("#%d %s.%s(%s)", w.begun, in.Name, kind, strings.Join(keys, ","))
	c.ctx, c.cancel = context.WithCancel(w.ctx)
	row := ""
	for _, key := range keys {
		k := w.keys[key]
		c.reads[key], row = k.BeginRead(in.id), sim.Row(int(k.Origin().Version))
		if !c.isRead() && kind != "Update" {
			c.writes = append(c.writes, k.BeginWrite())
		}
	}
	if kind == "Update" {
		w.updates = append(w.updates, c)
	}
	w.calls = append(w.calls, c)
	w.log("%s begins", c.name)
	w.running.Go(func() {
		r := w.invoke(c, row)
		w.post("return "+c.name, func() { w.finish(c, r) })
	})
	return c
}

func (w *world) invoke(c *call, row string) (r result) {
	cache := c.on.Cache
	loadAll := func(ctx context.Context, keys []string) (map[string]string, error) { return w.loader(ctx, c, keys) }
	load := func(ctx context.Context, key string) (string, error) {
		rows, err := loadAll(ctx, []string{key})
		if err == nil && rows[key] == "" {
			err = resicache.ErrNotFound
		}
		return rows[key], err
	}
	switch c.kind {
	case "Get":
		row, r.outcome, r.err = cache.Fetch(c.ctx, c.keys[0], load)
	case "Peek":
		row, r.outcome, r.err = cache.Peek(c.ctx, c.keys[0])
	case "Refresh":
		row, r.err = cache.Refresh(c.ctx, c.keys[0], load)
	case "GetMany":
		r.rows, r.err = cache.GetMany(c.ctx, c.keys, loadAll)
		return r
	case "Set":
		return result{err: cache.Set(c.ctx, c.keys[0], row)}
	case "Update":
		return result{err: cache.UpdateMany(c.ctx, c.keys, func(context.Context) error { return w.writer(c) })}
	case "Invalidate":
		return result{err: cache.Invalidate(c.ctx, c.keys...)}
	case "Clear":
		return result{err: cache.Clear(c.ctx)}
	default:
		return result{err: cache.RebuildBloom(c.ctx)}
	}
	if r.err == nil || errors.Is(r.err, resicache.ErrNotFound) && c.isRead() {
		r.rows, r.err = map[string]string{c.keys[0]: row}, nil
	}
	return r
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
		got := model.Answer{Version: model.Version(sim.VersionIn(r.rows[key])), Absent: r.rows[key] == ""}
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
	if c.kind == "Update" && c.wrote == errors.Is(err, resicache.ErrNotRun) {
		w.violate("Update's contract", "%s returned %v, and write ran: %t", c.name, err, c.wrote)
	}
	if errors.Is(err, resicache.ErrWriteFailed) {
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
	w.checkStored(c.keys...)
	if c.step.peeks && c.keys != nil {
		w.peek(c.keys[0])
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
	w.reach("wait ran out", c.on.Cache.Stats().WaitTimeouts > 0)
	w.reach("early reload", c.on.Cache.Stats().Reloads > 0)
}
