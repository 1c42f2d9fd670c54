package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/seed"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

// history is what the runs so far know of a mutant.
type history struct {
	// Code is the hash of the core and the tests that it was last tried with, and Budget what it got then.
	Code   string
	Budget time.Duration
	Broken bool
	Kill   *results.Kill
	Binary string            // the hash of the test binary that made the kill
	Missed map[string]string // the versions of the tests that did not kill it, by their names
}

// search looks for the tests that kill mutants.
type search struct {
	options
	code      string
	reasons   map[string]string
	bench     *seed.Bench
	profiles  []*trial.Profile
	ranker    *trial.Ranker
	histories *trial.Journal[history]
	killers   map[string]trial.Test // in an earlier run
}

func newSearch(ctx context.Context, o options, edits []seed.Edit, code string, reasons map[string]string) (_ *search, err error) {
	s := &search{options: o, code: code, reasons: reasons, killers: map[string]trial.Test{}}
	if s.bench, err = seed.NewBench(ctx, ".", edits); err != nil {
		return nil, err
	}
	if s.profiles, err = survey(ctx, s.bench, o); err == nil {
		s.histories, err = trial.OpenJournal[history](stateDir + "mutants.jsonl")
	}
	if err != nil {
		return nil, errors.Join(err, s.bench.Close())
	}
	s.ranker = trial.NewRanker(s.profiles, edits)
	return s, nil
}

func (s *search) close() {
	_ = s.histories.Close() // every line is written
	_ = s.bench.Close()
}

// remember takes the earlier kills from the journal, or else from the record.
func (s *search) remember(edits []seed.Edit, recorded map[string]*results.Kill) {
	for _, e := range edits {
		kill := recorded[e.Name]
		if h, found := s.histories.Get(e.Name); found && h.Kill != nil {
			kill = h.Kill
		}
		if kill != nil {
			s.killers[e.Name] = trial.Test{Package: kill.Package, Name: kill.Test}
			s.ranker.Note(e, s.killers[e.Name], true)
		}
	}
}

// settled reports whether this run has nothing to add to a history.
func (s *search) settled(h history) bool {
	switch {
	case s.survivors:
		return h.Kill != nil || h.Broken
	case h.Kill != nil:
		return slices.ContainsFunc(s.profiles, func(p *trial.Profile) bool { return p.Binary == h.Binary })
	}
	return h.Code == s.code && (h.Broken || h.Budget >= s.budget)
}

// settle brings a mutant's history up to date.
func (s *search) settle(ctx context.Context, e seed.Edit) error {
	before, _ := s.histories.Get(e.Name)
	if s.settled(before) {
		return nil
	}
	h, err := s.try(ctx, e, before.Missed)
	if errors.Is(err, seed.ErrBroken) {
		h = history{Code: s.code, Broken: true}
	} else if err != nil {
		return err
	}
	return s.histories.Put(e.Name, h)
}

// try runs tests until one kills the mutant, or its budget is spent.
func (s *search) try(ctx context.Context, e seed.Edit, missed map[string]string) (history, error) {
	h := history{Code: s.code, Missed: map[string]string{}}
	maps.Copy(h.Missed, missed)
	mutant, err := s.bench.Mutant(ctx, e.Name)
	if err != nil {
		return h, err
	}

	var spent time.Duration
	tests := s.candidates(e, mutant, h)
	// Hundreds of tests reach the common paths, and the budget is over before the one that would notice.
	broadest := trial.Broadest(tests)
	for _, p := range tests {
		if spent >= s.budget && p != broadest {
			continue
		}
		o, err := trial.Attempt(ctx, s.bench, mutant, p, p.Tight())
		if err != nil {
			return h, err
		}
		spent += o.CPU
		s.ranker.Note(e, p.Test, o.Ending.Kills())
		if o.Ending.Kills() {
			h.Kill = &results.Kill{Package: p.Package, Test: p.Name, How: string(o.Ending)}
			h.Binary = p.Binary
			fmt.Printf("%-9s %4.1fs %s  by %s\n", o.Ending, spent.Seconds(), e.Name, p.Name)
			return h, nil
		}
		h.Missed[p.String()] = p.Version
	}
	if len(s.packages) == 0 {
		h.Budget = s.budget
	}
	fmt.Printf("%-9s %4.1fs %s\n", "SURVIVED", spent.Seconds(), e.Name)
	return h, nil
}

// candidates returns the tests that a mutant has not got past yet, the most promising first.
func (s *search) candidates(e seed.Edit, mutant seed.Variant, h history) []*trial.Profile {
	tests := s.ranker.Reaching(e)
	if mutant.Alone { // other packages would cost a build each
		tests = slices.DeleteFunc(slices.Clone(s.profiles), func(p *trial.Profile) bool { return !trial.IsOwn(p.Package, e) })
	}
	if s.reasons[e.Name] != "" { // only a check of the reason
		tests = slices.DeleteFunc(tests, func(p *trial.Profile) bool { return !trial.IsOwn(p.Package, e) })
	}
	tests = slices.DeleteFunc(tests, func(p *trial.Profile) bool { return h.Missed[p.String()] == p.Version })
	s.ranker.Sort(e, tests)
	if i := slices.IndexFunc(s.profiles, func(p *trial.Profile) bool { return p.Test == s.killers[e.Name] }); i >= 0 {
		killer := s.profiles[i]
		tests = append([]*trial.Profile{killer}, slices.DeleteFunc(tests, func(p *trial.Profile) bool { return p == killer })...)
	}
	return tests
}
