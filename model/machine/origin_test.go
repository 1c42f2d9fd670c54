package machine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

var errOrigin = errors.New("the origin failed")

// Where a loader, a write or a scan waits for the machine: around its access to the origin.
const pauseBefore, pauseAfter = 1, 2

type load struct {
	ctx  context.Context
	on   *instance
	keys []string
}

// visit is the one way to the origin. The root asks where to pause, and later runs
// access or failed. Meanwhile the caller blocks.
func (w *world) visit(ctx context.Context, p pause, where func() int, access func(), failed func(accessed bool)) error {
	done := make(chan error, 1)
	p.gone = func() bool { return ctx.Err() != nil }
	stage := func(p pause, accessed, eager bool, resume func()) {
		p.eager, p.resume = eager, resume
		p.fail = func() { w.log("%s fails", p.name); failed(accessed); done <- errOrigin }
		w.pauses = append(w.pauses, &p)
	}
	w.post(p.name, func() {
		at := where()
		if at&pauseBefore != 0 && !p.gone() {
			w.log("%s is held", p.name)
		}
		stage(p, false, at&pauseBefore == 0, func() {
			access()
			p.ready = nil
			stage(p, true, at&pauseAfter == 0, func() {
				if at&pauseAfter != 0 {
					w.log("%s returns", p.name)
				}
				done <- nil
			})
		})
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}

func (w *world) readRows(who string, keys []string) map[string]string {
	rows := map[string]string{}
	for _, key := range keys {
		origin := w.keys[key].Origin()
		if !origin.Absent {
			rows[key] = sim.Row(int(origin.Version))
		}
		w.log("%s reads %s: %v", who, key, origin)
	}
	return rows
}

func (w *world) loader(ctx context.Context, c *call, keys []string) (map[string]string, error) {
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	var rows map[string]string
	name := fmt.Sprintf("loader of %s for %v", c.name, keys)
	err := w.visit(ctx, pause{name: name},
		func() int { w.checkLoad(c, &load{ctx, c.on, keys}); return c.step.pause },
		func() { rows = w.readRows(name, keys) },
		func(bool) {
			for _, key := range keys {
				c.on.failedLoads[key] = true
			}
		})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (w *world) scanner(in *instance) func(context.Context) iter.Seq2[string, error] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			var rows map[string]string
			name := in.Name + "'s scan of the origin"
			where := func() int { return map[bool]int{true: pauseAfter}[in.pauses] }
			if err := w.visit(ctx, pause{name: name}, where, func() { rows = w.readRows(name, keyNames) }, func(bool) {}); err != nil {
				yield("", err)
				return
			}
			for key := range rows {
				if !yield(key, nil) {
					return
				}
			}
		}
	}
}

// writer ignores its context. If it fails before its commit, that may still land.
func (w *world) writer(c *call) error {
	name := "write of " + c.name
	ready := func() bool { return w.mayCommit(c.keys) }
	commit := func() {
		marked := c.markedUntil.IsZero() || time.Now().Before(c.markedUntil)
		w.reach("commit after the mark was lost", !marked)
		w.reach("marked commit by a dead writer", marked && (c.on.Crashed() || c.step.dies && !w.healed))
		w.reach("marked commit after a renewal", marked && time.Since(c.began) > markTTL)
		w.commit(name, c.keys, !c.step.deletes, marked)
		for _, key := range c.keys {
			c.writes = append(c.writes, w.keys[key].BeginWrite())
		}
		if slot := slices.Index(w.instances, c.on); slot >= 0 && c.step.dies && !w.healed {
			w.disturbInstance("crash", slot)
		}
	}
	return w.visit(w.ctx, pause{name: name, ready: ready},
		func() int { c.wrote = true; return c.step.pause },
		commit,
		func(committed bool) {
			if c.unrenewed(); !committed {
				w.pauses = append(w.pauses, &pause{name: name, ready: ready, resume: func() {
					w.reach("commit in doubt landed under the mark", time.Now().Before(c.markedUntil))
					commit()
				}})
			}
		})
}

// unrenewed notes that an Update's renewals may stop now. Its commit is covered for one MarkTTL.
func (c *call) unrenewed() {
	if c.markedUntil.IsZero() {
		c.markedUntil = time.Now().Add(markTTL)
	}
}

// mayCommit keeps each Set's value current, as the promise assumes.
func (w *world) mayCommit(keys []string) bool {
	return !slices.ContainsFunc(w.calls, func(c *call) bool { return c.kind == "Set" && slices.Contains(keys, c.keys[0]) })
}

func (w *world) commit(who string, keys []string, exists, marked bool) {
	for _, key := range keys {
		answer := w.keys[key].Commit(exists, marked)
		w.log("%s commits %s: v%d, exists %t, marked %t", who, key, answer.Version, exists, marked)
	}
	w.checkStored(keys...)
}
