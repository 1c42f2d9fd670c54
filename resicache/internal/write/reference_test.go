package write

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// plan works out the transcript that some writes call for. It has no goroutines:
// for what happens at the same time as something else, it sets its clock back.
type plan struct {
	*transcript
	options
	noRoom  bool // in the backlogs, for any key
	latency time.Duration
	now     time.Duration
	stores  []*reference // in the order in which they repeat a write
	timers  []func()
}

// reference is one store's part in a plan. Its debts go by the plan's clock.
type reference struct {
	*plan
	store     int
	owed      map[wire.Key]debt
	owedWhole map[string]debt // by cache
}

func (r *reference) tell(what, detail string) {
	_ = r.note(event{at: r.now, store: r.store, what: what, detail: detail})
}

func (r *reference) tasksOf(change *wire.Change, keys []wire.Key) (tasks []task) {
	for _, key := range keys {
		left := allSteps
		if !r.filters || key.Space == tags {
			left &^= addToFilter
		}
		if !r.replicas || key.Space == tags {
			left &^= changeSlot
		}
		if change == nil {
			left &^= changeEntry | changeSlot
		}
		tasks = append(tasks, task{key: key, change: change, left: left})
	}
	return tasks
}

func callOf(t task, step steps) wire.Call {
	switch step {
	case addToFilter:
		return wire.AddToFilter(t.key)
	case changeSlot:
		return t.change.Of(slotByLength(t.key.ID))
	}
	return t.change.Of(t.key)
}

// round serves either the tasks whose entries wait for their slots, or the others. Only a mark does not wait.
func (r *reference) round(tasks []task, waiting bool) (ok bool) {
	ok = true
	end := r.now
	for i, t := range tasks {
		if waits := t.left&changeSlot != 0 && !t.change.Marks(); waits != waiting {
			continue
		}
		for _, step := range []steps{addToFilter, changeSlot, changeEntry} {
			if t.left&step == 0 || waiting && step == changeEntry {
				continue
			}
			end = r.now + r.latency
			answer := r.noteCall(r.now, r.store, callOf(t, step))
			if fails(answer) {
				ok = false
			} else {
				tasks[i].left &^= step
			}
			tasks[i].unmarked = step == changeEntry && errors.Is(answer, errMarkWasLost)
		}
	}
	r.now = end
	return ok
}

func (r *reference) send(tasks []task) bool {
	slotsOK := r.round(tasks, true)
	return r.round(tasks, false) && slotsOK
}

// announce tells the tiers of the entries that have changed, all or none.
func (r *reference) announce(tasks []task) (ok bool) {
	ok = true
	var ready []*task
	for i, t := range tasks {
		if t.left&(changeEntry|announce) == announce {
			ready = append(ready, &tasks[i])
		}
	}
	if r.tiers && ready != nil {
		for _, t := range ready {
			ok = r.note(event{at: r.now, store: r.store, what: "announce " + t.key.ID, isStep: true}) == nil && ok
		}
		r.now += announcement
	}
	if ok {
		for _, t := range ready {
			t.left &^= announce
		}
	}
	return ok
}

func (r *reference) apply(tasks []task) bool {
	sent := r.send(tasks)
	return r.announce(tasks) && sent
}

func (r *reference) postpone(tasks []task, terms debt) error {
	terms.failed = uint64(r.now)
	overflows := map[string]bool{}
	for _, t := range tasks {
		name := t.key.Space.Name
		overflows[name] = overflows[name] || r.noRoom && t.left != 0
	}
	for _, t := range tasks {
		terms.left = t.left
		if name := t.key.Space.Name; overflows[name] {
			r.owedWhole[name] = sumOf(r.owedWhole[name], debt{left: t.left, doubt: terms.doubt})
			continue
		}
		if t.left != 0 {
			r.owed[t.key] = sumOf(r.owed[t.key], terms)
		}
		r.forget(t.key.ID)
	}
	for name, whole := range overflows {
		if whole {
			r.forget("all of " + name)
		}
		r.tell("postpone "+name, strconv.FormatBool(whole))
	}
	return errs.ErrNotInvalidated
}

func (r *reference) forget(name string) {
	if r.tiers {
		r.tell("forget "+name, "")
	}
}

// afterCommit pays the plain debts from before it, or else makes new ones.
func (r *reference) afterCommit(tasks []task) error {
	sent := uint64(r.now)
	if !r.apply(tasks) {
		return r.postpone(tasks, debt{})
	}
	for _, t := range tasks {
		if d := r.owed[t.key]; d.failed <= sent && d.doubt == 0 && !d.together {
			delete(r.owed, t.key)
		}
	}
	return nil
}

func (r *reference) publish(key wire.Key, stored bool) error {
	tasks := r.tasksOf(nil, []wire.Key{key})
	if r.apply(tasks) {
		return nil
	}
	if !stored {
		tasks[0].left |= changeEntry | announce
	}
	return r.postpone(tasks, debt{})
}

func (r *reference) invalidateTogether(keys []wire.Key) error {
	if m := r.mark(keys); m != nil {
		return m.unmark()
	}
	return r.postpone(r.tasksOf(wire.Invalidate, keys), debt{together: true})
}

func (r *reference) retry() {
	together := slices.DeleteFunc(slices.Collect(maps.Keys(r.owed)), func(key wire.Key) bool { return !r.owed[key].together })
	if m := r.mark(together); m != nil {
		for _, key := range together {
			d := r.owed[key]
			d.together = false
			r.owed[key] = d
		}
		_ = m.unmark()
	}
	var tasks []task
	for key, d := range r.owed {
		change := wire.Invalidate
		if d.doubt > r.now {
			change = wire.MarkInDoubt(d.doubt-r.now, "")
		}
		tasks = append(tasks, task{key: key, change: change, left: d.left})
	}
	r.apply(tasks)
	for _, t := range tasks {
		if d := r.owed[t.key]; !d.together {
			d.left = t.left
			r.owed[t.key] = d
		}
	}
	maps.DeleteFunc(r.owed, func(_ wire.Key, d debt) bool { return d.left == 0 })
}

// plannedMarks are those of one write.
type plannedMarks struct {
	*reference
	keys   []wire.Key
	token  string
	placed time.Duration
	lost   bool
	gone   bool // they were unmarked early, and only stand for their keys
}

// mark returns nil if it fails.
func (r *reference) mark(keys []wire.Key) *plannedMarks {
	m := &plannedMarks{reference: r, keys: keys, token: wire.NewToken(), placed: r.now}
	if tasks := m.placing(); r.send(tasks) && r.announce(tasks) {
		return m
	}
	for _, t := range r.tasksOf(wire.Unmark(m.token), keys) { // nobody waits for these
		if t.left&changeSlot != 0 {
			_ = r.noteCall(r.now, r.store, callOf(t, changeSlot))
		}
		_ = r.noteCall(r.now, r.store, callOf(t, changeEntry))
	}
	return nil
}

func (m *plannedMarks) placing() []task {
	return m.tasksOf(wire.Mark(m.token, markTTLs[m.store]*5/3), m.keys)
}

func (m *plannedMarks) noteLoss(tasks []task) {
	m.lost = m.lost || m.gone || slices.ContainsFunc(tasks, func(t task) bool { return t.unmarked })
}

// renewUntilNow fills in the renewals since the marks were placed, and waits for the last.
func (m *plannedMarks) renewUntilNow() {
	now, interval := m.now, markTTLs[m.store]/3
	for at := m.placed + interval; at < now && !m.gone; at += interval {
		m.now = at
		tasks := m.placing()
		if !m.send(tasks) {
			m.lost = true
		}
		m.noteLoss(tasks)
	}
	m.now = max(m.now, now)
}

func (m *plannedMarks) unmark() error {
	m.renewUntilNow()
	tasks := m.tasksOf(wire.Unmark(m.token), m.keys)
	defer m.noteLoss(tasks)
	return m.afterCommit(tasks)
}

func (m *plannedMarks) leaveInDoubt() error {
	until := m.now + markTTLs[m.store]
	m.renewUntilNow()
	if tasks := m.tasksOf(wire.MarkInDoubt(markTTLs[m.store], m.token), m.keys); !m.apply(tasks) {
		return m.postpone(tasks, debt{doubt: until})
	}
	return nil
}

// heldMarks end with one commit.
type heldMarks []*plannedMarks

func (held heldMarks) keysOf(r *reference) (keys []wire.Key) {
	for _, m := range held {
		if m.reference == r {
			keys = append(keys, m.keys...)
		}
	}
	return keys
}

// adopt reports false if there is no room for the marks, and then keeps only their keys.
func (held *heldMarks) adopt(inner heldMarks) bool {
	kept := slices.DeleteFunc(slices.Concat(*held, inner), func(m *plannedMarks) bool { return m.gone })
	if len(kept) <= 1+256 {
		*held = append(*held, inner...)
		return true
	}
	for _, m := range inner {
		i := slices.IndexFunc(*held, func(earlier *plannedMarks) bool { return earlier.gone && earlier.store == m.store })
		if i < 0 {
			i = len(*held)
			*held = append(*held, &plannedMarks{reference: m.reference, token: m.token, gone: true})
		}
		(*held)[i].keys = append((*held)[i].keys, m.keys...)
	}
	return false
}

func (p *plan) endAtOnce(held heldMarks, end func(*plannedMarks) error) (failure error) {
	began, last := p.now, p.now
	for _, m := range held {
		p.now = began
		failure = errors.Join(failure, end(m))
		last = max(last, p.now)
	}
	p.now = last
	return failure
}

func severalValues(keys []wire.Key) bool {
	return len(keys) > 1 || slices.ContainsFunc(keys, func(key wire.Key) bool { return key.Space == tags })
}

func (r *reference) update(w write, outer *heldMarks) error {
	own := r.mark(w.keys)
	if own == nil {
		return refused
	}
	r.tell("commit", "")
	held := heldMarks{own}
	for _, inner := range w.nested {
		_ = r.perform(inner, &held) // it is in the transcript
	}
	r.now += w.takes

	switch {
	case errors.Is(w.ending, errs.ErrRolledBack):
		_ = r.endAtOnce(held, (*plannedMarks).unmark)
		return errs.ErrWriteFailed
	case errors.Is(w.ending, errNoReturn):
		r.leaveAllInDoubt(held)
		return errNoReturn
	case w.ending != nil:
		r.leaveAllInDoubt(held)
		return errs.ErrWriteFailed
	case outer != nil:
		tasks := own.placing()
		_ = r.afterCommit(tasks)
		own.noteLoss(tasks)
		if outer.adopt(held) {
			return nil
		}
	}
	return r.unmarkAll(held)
}

// unmarkAll follows a commit. If any mark may have been lost, each store with several values goes over them again.
func (p *plan) unmarkAll(held heldMarks) error {
	unmarkErr := p.endAtOnce(held, (*plannedMarks).unmark)
	lost := slices.ContainsFunc(held, func(m *plannedMarks) bool { return m.lost })
	failure := unmarkErr
	for _, r := range p.stores {
		switch keys := held.keysOf(r); {
		case !severalValues(keys):
		case unmarkErr != nil:
			_ = r.postpone(r.tasksOf(wire.Invalidate, keys), debt{together: true})
		case lost:
			failure = errors.Join(failure, r.invalidateTogether(keys))
		}
	}
	return failure
}

func (p *plan) leaveAllInDoubt(held heldMarks) {
	for _, r := range p.stores {
		keys, until := held.keysOf(r), p.now+markTTLs[r.store]
		p.timers = append(p.timers, func() {
			p.now = until
			if severalValues(keys) {
				_ = r.invalidateTogether(keys)
			} else {
				_ = r.afterCommit(r.tasksOf(wire.Invalidate, keys))
			}
		})
	}
	_ = p.endAtOnce(held, (*plannedMarks).leaveInDoubt)
}
