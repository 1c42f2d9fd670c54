package write

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// How a commit ends if it does not return.
var (
	errNoReturn = errors.New("it does not return")
	errPanics   = fmt.Errorf("%w: it panics", errNoReturn)
	errExits    = fmt.Errorf("%w: it ends its goroutine", errNoReturn)
)

// A writer's methods.
const (
	invalidating         = "Invalidate"
	invalidatingTogether = "InvalidateTogether"
	publishing           = "Publish"
	publishingNothing    = "Publish with nothing stored"
	updating             = "Update"
	postponing           = "postpone"
)

// write is one call of a writer.
type write struct {
	method string
	store  int
	keys   []wire.Key
	terms  debt // of what is postponed; its doubt counts from the scenario's beginning

	// What an Update's commit does, in this order.
	nested []write
	takes  time.Duration
	ending error
}

func (w write) String() string {
	var names []string
	for _, key := range w.keys[:min(len(w.keys), 4)] {
		names = append(names, key.ID)
	}
	return fmt.Sprintf("%s of %.20q in store %d around %v, ending with %v", w.method, names, w.store, w.nested[:min(len(w.nested), 4)], w.ending)
}

// scenario is some writes in a row. Each store then retries its keys twice: at once, and when no commit is in doubt any more.
//
// For its transcript to be certain, the writes end within a MarkTTL of any commit that fails, and those that
// overlap have the same keys or none in common. Where steps take time, a store has at most three keys: the link has only so many senders.
type scenario struct {
	options
	arrears
	writes       []write
	callersLeave bool    // each one's context ends during its commit
	troubles     []event // steps with the answers that they get
}

// arrears are the state of each backlog at the beginning.
type arrears struct {
	wholeOwes steps // for the first cache, whose Clear is half done
	noRoom    bool  // for any key, so that each failure makes a whole cache owed
}

func someArrears(dice *rand.Rand) arrears {
	return arrears{wholeOwes: []steps{0, 0, allSteps, 1 << dice.IntN(4)}[dice.IntN(4)], noRoom: dice.IntN(5) == 0}
}

func (a arrears) applyTo(w *Writer) {
	if a.noRoom {
		w.backlog.limit = 0
	}
	w.backlog.edit(cache, func(d *debts) {
		d.whole.left = a.wholeOwes
		d.clearing = w.newClearing(cache)
	})
}

const doubtIsOver = time.Hour

func (c scenario) answer(step event) error {
	for _, trouble := range c.troubles {
		if trouble.at == step.at && trouble.store == step.store && trouble.what == step.what {
			return trouble.answer
		}
	}
	return nil
}

// newPlan takes the order in which the stores repeat a write.
func newPlan(o options, latency time.Duration, answer func(event) error, order ...int) *plan {
	p := &plan{transcript: newTranscript(answer), options: o, latency: latency}
	for _, store := range order {
		p.stores = append(p.stores, &reference{plan: p, store: store, owed: map[wire.Key]debt{}, owedWhole: map[string]debt{}})
	}
	return p
}

func (c scenario) planned(latency time.Duration, order ...int) []event {
	p := newPlan(c.options, latency, c.answer, order...)
	p.noRoom = c.noRoom
	for _, r := range p.stores {
		r.owedWhole[cache.Name] = debt{left: c.wholeOwes}
	}
	for _, w := range c.writes {
		_ = p.perform(w, nil) // it is in the transcript
	}
	p.retryAll()
	later := p.now + doubtIsOver
	for _, timer := range p.timers {
		timer()
	}
	p.now = later
	p.retryAll()
	return p.sorted()
}

func (p *plan) referenceOf(store int) *reference {
	return p.stores[slices.IndexFunc(p.stores, func(r *reference) bool { return r.store == store })]
}

func (p *plan) perform(w write, outer *heldMarks) (err error) {
	r := p.referenceOf(w.store)
	switch w.method {
	case invalidating:
		err = r.afterCommit(r.tasksOf(wire.Invalidate, w.keys))
	case invalidatingTogether:
		err = r.invalidateTogether(w.keys)
	case publishing, publishingNothing:
		err = r.publish(w.keys[0], w.method == publishing)
	case updating:
		err = r.update(w, outer)
	case postponing:
		err = r.postpone([]task{{key: w.keys[0], left: w.terms.left}}, w.terms)
	}
	p.noteReturn(p.now, w.store, err)
	return err
}

func (p *plan) retryAll() {
	for store := range markTTLs {
		r := p.referenceOf(store)
		r.noteDebts()
		r.retry()
		r.noteDebts()
	}
}

func (r *reference) noteDebts() {
	for key, d := range r.owed {
		r.noteDebt(r.now, r.store, key.ID, d)
	}
	for name, d := range r.owedWhole {
		if d.left != 0 {
			r.noteDebt(r.now, r.store, "all of "+name, d)
		}
	}
}

func (s *standIn) perform(ctx context.Context, w write, callerLeaves bool) (err error) {
	writer, keys := s.stores[w.store], slices.Clone(w.keys)
	switch w.method {
	case invalidating:
		err = writer.Invalidate(ctx, keys)
	case invalidatingTogether:
		err = writer.InvalidateTogether(ctx, keys)
	case publishing, publishingNothing:
		err = writer.Publish(ctx, keys[0], w.method == publishing)
	case updating:
		err = s.update(ctx, w, callerLeaves)
	case postponing:
		if w.terms.doubt != 0 {
			w.terms.doubt += writer.Link.At(s.began)
		}
		err = writer.postpone([]task{{key: keys[0], left: w.terms.left}}, w.terms, refused)
	}
	s.noteReturn(s.now(), w.store, err)
	return err
}

func (s *standIn) update(ctx context.Context, w write, callerLeaves bool) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	commit := func(inside context.Context) error {
		_ = s.note(event{at: s.now(), store: w.store, what: "commit"})
		for _, inner := range w.nested {
			_ = s.perform(inside, inner, callerLeaves) // it is in the transcript
		}
		if callerLeaves {
			leave()
		}
		time.Sleep(w.takes)
		expect.Same(s, "the end of the commit's context", inside.Err(), ctx.Err())
		if errors.Is(w.ending, errPanics) {
			panic(errPanics)
		}
		if errors.Is(w.ending, errExits) {
			runtime.Goexit()
		}
		return w.ending
	}
	err := errNoReturn
	var call sync.WaitGroup
	call.Go(func() {
		defer func() { expect.Same(s, "it panics", recover() != nil, errors.Is(w.ending, errPanics)) }()
		err = s.stores[w.store].Update(ctx, slices.Clone(w.keys), commit)
	})
	call.Wait()
	if errors.Is(err, errs.ErrWriteFailed) && errors.Is(w.ending, refused) {
		expect.Is(s, "the cause", err, refused)
	}
	return err
}

func (s *standIn) retryAll() {
	for store, w := range s.stores {
		s.noteDebts(store)
		w.RetryKeys(s.Context())
		s.noteDebts(store)
	}
}

func (s *standIn) noteDebts(store int) {
	w := s.stores[store]
	note := func(name string, d debt) {
		if d.doubt != 0 {
			d.doubt -= w.Link.At(s.began)
		}
		s.noteDebt(s.now(), store, name, d)
	}
	w.backlog.each(func(all *debts) {
		for id, d := range all.keys {
			note(id, d)
		}
		if all.whole.left != 0 {
			note("all of "+all.space.Name, all.whole)
		}
	})
}

// check ends the test unless the stores do just what is planned. It returns the steps of that.
func (s *standIn) check(c scenario) []event {
	s.Helper()
	s.restart(c.options, c.answer)
	for _, w := range s.stores {
		c.applyTo(w)
	}
	for _, w := range c.writes {
		_ = s.perform(s.Context(), w, c.callersLeave) // it is in the transcript
	}
	s.retryAll()
	time.Sleep(doubtIsOver)
	s.retryAll()
	s.settle()

	got, want := s.sorted(), c.planned(s.latency, 0, 1)
	if !slices.Equal(got, want) && !slices.Equal(got, c.planned(s.latency, 1, 0)) {
		s.Error(difference(got, want))
	}
	for _, w := range s.stores {
		w.Pool.Close()
		expect.Same(s, "work that Close would wait for", w.Pool.Wait(0), 0)
	}
	if s.Failed() {
		s.Fatalf("in %v\nwith %+v and %+v, callers who leave: %t, and the troubles %q", c.writes, c.options, c.arrears, c.callersLeave, c.troubles)
	}
	return slices.DeleteFunc(want, func(e event) bool { return !e.isStep })
}

// troublesOf returns a step as it fails in one of the ways that it can, and as it finds its mark lost, if it can.
func troublesOf(step event, dice *rand.Rand) []event {
	failures := []error{refused, context.DeadlineExceeded, io.EOF}
	if step.is("mark") {
		failures = append(failures, errKeyIsFull, errKeyIsFull)
	}
	failed, lost := step, step
	failed.answer = failures[dice.IntN(len(failures))]
	lost.answer = errMarkWasLost
	if step.is("mark", "unmark", "tag_renew") {
		return []event{failed, lost}
	}
	return []event{failed}
}

// checkWithTroubles checks a scenario as it is, and with each trouble at one in so many of its steps.
// Half of those it checks again with a second trouble, at a step that is no earlier.
func (s *standIn) checkWithTroubles(c scenario, oneIn int, dice *rand.Rand) {
	s.Helper()
	for _, step := range s.check(c) {
		if dice.IntN(oneIn) != 0 {
			continue
		}
		for _, first := range troublesOf(step, dice) {
			c.callersLeave = dice.IntN(2) == 0
			c.arrears = someArrears(dice)
			c.troubles = []event{first}
			later := slices.DeleteFunc(s.check(c), func(e event) bool { return e.at < first.at || e.answer != nil })
			if len(later) > 0 && dice.IntN(2) == 0 {
				second := troublesOf(later[dice.IntN(len(later))], dice)
				c.troubles = append(c.troubles, second[0])
				s.check(c)
			}
		}
	}
}
