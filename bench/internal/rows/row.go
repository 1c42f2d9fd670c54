// Package rows defines the workloads, and runs their entrants in turn.
package rows

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/internal/speed"
)

const rowTimeout = 10 * time.Minute // and the length of its rounds

// Row is a workload.
type Row struct {
	speed.Spec
	// once is for a row that counts rather than races, and is too long to repeat.
	once bool
	// build sets up the entrants, with env.enter.
	build func(*env) error
}

// All returns every row, in the order of the page.
func All() []Row {
	return slices.Concat(goalRows(), valueRows(), writeRows(), tagRows(), transactionRows(), replicaRows(), deployRows(),
		protectionRows(), overloadRows(), networkRows(), memoryRows(), tierRows(), shopRows())
}

// Settings say how to run rows.
type Settings struct {
	speed.Run
	// Wanted selects entrants by name.
	Wanted func(string) bool
	// BeforeRounds is called when a row is set up.
	BeforeRounds func()
}

type entrant struct {
	name  string
	round func() (speed.Sample, error)
}

// env is one run of one row.
type env struct {
	Settings
	ctx      context.Context
	seed     uint64 // the same for all entrants of a round
	entrants []entrant
	caches   int // how many have been named
	audited  []contender.Audit
	closers  []func() error
}

func (e *env) enter(name string, round func() (speed.Sample, error)) {
	e.entrants = append(e.entrants, entrant{name, round})
}

// each calls f with each name that is wanted.
func (e *env) each(names []string, f func(name string) error) error {
	for _, name := range names {
		if e.Wanted(name) {
			if err := f(name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// variant names ours in some other setting or role.
func variant(text string) string { return contender.Ours + ", " + text }

// variants calls f with the index and name of each variant that is wanted.
func (e *env) variants(texts []string, f func(i int, name string) error) error {
	for i, text := range texts {
		if err := e.each([]string{variant(text)}, func(name string) error { return f(i, name) }); err != nil {
			return err
		}
	}
	return nil
}

func (e *env) atEnd(f func() error) { e.closers = append(e.closers, f) }

// scaled shrinks a count in a trial run.
func (e *env) scaled(n int) int { return max(int(float64(n)*e.Scale), min(n, 256)) }

// Measure sets the row up on servers of its own, and runs its rounds. Any wrong answer is an error.
func (r Row) Measure(ctx context.Context, s Settings) (row speed.Row, err error) {
	ctx, cancel := context.WithTimeout(ctx, rowTimeout+20*time.Duration(s.Rounds)*s.Round)
	defer cancel()
	e := &env{Settings: s, ctx: ctx}
	defer func() {
		for _, closer := range slices.Backward(e.closers) {
			err = errors.Join(err, closer())
		}
	}()
	if r.Section != speed.GoalSection {
		e.Round /= 2
	}
	if err := r.build(e); err != nil {
		return row, err
	}
	if err := e.ready(); err != nil {
		return row, err
	}
	s.BeforeRounds()
	row = speed.Row{Spec: r.Spec, Run: s.Run, Series: make([]speed.Series, len(e.entrants))}
	if r.once {
		s.Rounds = 1
	}
	for round := range s.Rounds {
		e.seed = uint64(round)
		for turn := range e.entrants {
			// Each round begins with another entrant, so that none always runs on a cold machine.
			at := (turn + round) % len(e.entrants)
			runtime.GC()
			sample, err := e.entrants[at].round()
			if err = errors.Join(err, e.audit()); err != nil {
				return row, fmt.Errorf("%s: %w", e.entrants[at].name, err)
			}
			row.Series[at].Name = e.entrants[at].name
			row.Series[at].Add(sample, r.Columns)
		}
	}
	return row, nil
}

func (e *env) ready() error {
	for _, cache := range e.audited {
		if err := cache.Ready(e.ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *env) audit() (err error) {
	for _, cache := range e.audited {
		err = errors.Join(err, cache.Check())
	}
	return err
}
