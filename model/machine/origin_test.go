package machine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

var (
	errOrigin     = errors.New("the origin failed")
	errRolledBack = errors.New("the transaction was rolled back")
)

// Where a loader, a write or a scan waits for the machine: around its access to the origin.
const pauseBefore, pauseAfter = 1, 2

// load is one call of a loader.
type load struct {
	name   string
	ctx    context.Context
	call   *call
	on     *instance
	keys   []string
	source source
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

func (w *world) loader(ctx context.Context, c *call, keys []string) (map[string]string, error) {
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	l := &load{name: fmt.Sprintf("loader of %s for %v", c.name, keys), ctx: ctx, call: c, on: c.on, keys: keys}
	l.source = l.chooseSource()
	l.nameTags()
	w.post(l.name, func() { w.checkLoad(l) })
	if isPage(keys[0]) {
		return w.loadPages(l)
	}
	var rows map[string]string
	if err := w.visitAs(l, c.step.pause, func() { rows = w.readRows(l) }); err != nil {
		return nil, err
	}
	return rows, nil
}

func (w *world) visitAs(l *load, pauseAt int, access func()) error {
	return w.visit(l.ctx, pause{name: l.name}, func() int { return pauseAt }, access, func(bool) { l.noteFailure() })
}

func (l *load) noteFailure() {
	for _, key := range l.keys {
		l.on.failedLoads[key] = true
	}
}

// scanner reads the replica, if there is one.
func (w *world) scanner(in *instance) func(context.Context) iter.Seq2[string, error] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			var present []string
			name := in.Name + "'s scan of the origin"
			scan := func() {
				present = slices.DeleteFunc(slices.Clone(keyNames), func(key string) bool { return w.onReplica(key).Absent })
				w.log("%s finds %v", name, present)
			}
			where := func() int { return map[bool]int{true: pauseAfter}[in.pauses] }
			if err := w.visit(ctx, pause{name: name}, where, scan, func(bool) {}); err != nil {
				yield("", err)
				return
			}
			for _, key := range present {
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
	changed := w.changed(c.step)
	ready := func() bool { return w.mayCommit(changed) }
	begin := func() int {
		c.wrote = !c.on.Crashed() // a crashed instance's goroutines run on, but a dead process begins no write
		return c.step.pause
	}
	commit := func() {
		if c.step.rollsBack || !c.wrote {
			return
		}
		marked := c.markedUntil.IsZero() || time.Now().Before(c.markedUntil)
		w.reach("commit after the mark was lost", !marked)
		w.reach("marked commit by a dead writer", marked && (c.on.Crashed() || c.step.dies && !w.healed))
		w.reach("marked commit after a renewal", marked && time.Since(c.began) > markTTL)
		var marker *call
		if marked {
			marker = c
		}
		w.commit(name, changed, !c.step.deletes, marker)
		w.beginWrites(c)
		if slot := slices.Index(w.instances, c.on); slot >= 0 && c.step.dies && !w.healed {
			w.disturbInstance("crash", slot)
		}
	}
	err := w.visit(w.ctx, pause{name: name, ready: ready}, begin, commit,
		func(committed bool) {
			if c.unrenewed(); !committed {
				w.pauses = append(w.pauses, &pause{name: name, ready: ready, resume: func() {
					w.reach("commit in doubt landed under the mark", time.Now().Before(c.markedUntil))
					commit()
				}})
			}
		})
	if err == nil && c.step.rollsBack {
		return resicache.RolledBack(errRolledBack)
	}
	return err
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

// commit takes the call whose marks are in place, if any.
func (w *world) commit(who string, keys []string, exists bool, marker *call) {
	for _, key := range keys {
		var marked []string
		if marker != nil {
			marked = w.covered(marker, key)
		}
		answer := w.keys[key].Commit(exists, marked...)
		w.committed[key] = append(w.committed[key], time.Now())
		w.log("%s commits %s: v%d, exists %t, marked %t", who, key, answer.Version, exists, marked != nil)
	}
	w.checkStored(keys...)
}
