package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/operators"
	"github.com/resicache/resicache-go/mutants/internal/seed"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

// slice is the CPU time that a long test gets at first. Most failures come early.
const slice = time.Second

// search looks for the tests that catch a round's bugs.
type search struct {
	bench    *seed.Bench
	jobs     int
	dir      string // for what a run of this round and this code has learnt
	profiles []*trial.Profile
	ranker   *trial.Ranker
	kills    *trial.Journal[*results.Kill]
}

func newSearch(ctx context.Context, repo *record.Repo, bench *seed.Bench, edits []seed.Edit, stamp record.Stamp, jobs int) (*search, error) {
	sum := sha256.Sum256(fmt.Append(nil, edits, stamp.Core, stamp.Harness))
	s := &search{bench: bench, jobs: jobs, dir: fmt.Sprintf("out/rounds/%x", sum[:4])}
	tests, err := trial.List(ctx, bench, "./resicache/...", "./model/...")
	if err != nil {
		return nil, err
	}
	fmt.Printf("built %d tests; the output of those that fail goes to %s\n", len(tests), s.dir)
	known, err := trial.OpenJournal[*trial.Profile](filepath.Join(s.dir, "tests.jsonl"))
	if err != nil {
		return nil, err
	}
	defer known.Close()
	if s.profiles, err = trial.Survey(ctx, bench, tests, known, slice, jobs); err != nil {
		return nil, err
	}
	s.ranker = trial.NewRanker(s.profiles, edits)
	if err := s.recallMechanical(ctx, repo); err != nil {
		fmt.Println("the tests' order will be worse, without the mechanical mutants:", err)
	}
	s.kills, err = trial.OpenJournal[*results.Kill](filepath.Join(s.dir, "bugs.jsonl"))
	return s, err
}

func (s *search) close() { _ = s.kills.Close() } // every line is written

// recallMechanical tells the ranker which tests killed the mechanical mutants.
func (s *search) recallMechanical(ctx context.Context, repo *record.Repo) error {
	parts, err := repo.Load[results.Mutation](results.MutationRecord)
	if err != nil {
		return err
	}
	edits, err := operators.All(ctx, repo.Root)
	if err != nil {
		return err
	}
	kills := parts[results.LatestMutation].Result.Kills()
	for _, e := range edits {
		if kill := kills[e.Name]; kill != nil {
			s.ranker.Note(e, trial.Test{Package: kill.Package, Name: kill.Test}, true)
		}
	}
	return nil
}

type attempt struct {
	*trial.Profile
	limits trial.Options
}

// plan has every test run to its end. First come those that reach the bug, of which the long
// ones get only a slice, then all long ones in full, and then the rest.
func (s *search) plan(e seed.Edit, mutant seed.Variant) []attempt {
	tests := slices.Clone(s.profiles)
	s.ranker.Sort(e, tests)
	var likely, long, longOthers, others []attempt
	for _, p := range tests {
		reaches := mutant.Alone || p.Reaches(e.Name)
		whole := attempt{p, p.Whole()}
		switch {
		case reaches && p.Long():
			likely = append(likely, attempt{p, p.Tight()})
			long = append(long, whole)
		case reaches:
			likely = append(likely, whole)
		case p.Long():
			longOthers = append(longOthers, whole)
		default:
			others = append(others, whole)
		}
	}
	return slices.Concat(likely, long, longOthers, others)
}

// caught ends the other attempts.
type caught struct {
	results.Kill
	output string
}

func (c *caught) Error() string { return c.Test + " failed" }

// settle returns the first test that fails on a bug, or nil.
func (s *search) settle(ctx context.Context, e seed.Edit, mutant seed.Variant) (*results.Kill, error) {
	if kill, found := s.kills.Get(e.Name); found {
		return kill, nil
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(s.jobs)
	for _, a := range s.plan(e, mutant) {
		group.Go(func() error {
			if groupCtx.Err() != nil {
				return groupCtx.Err()
			}
			o, err := trial.Attempt(groupCtx, s.bench, mutant, a.Profile, a.limits)
			if err == nil && o.Ending.Kills() {
				return &caught{results.Kill{Package: a.Package, Test: a.Name, How: string(o.Ending)}, o.Output}
			}
			if err == nil && o.Ending == trial.Unclear {
				fmt.Printf("%-9s %s  in %s, which is no catch\n", o.Ending, e.Name, a.Test)
			}
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		return nil, s.kills.Put(e.Name, nil)
	}
	c, isCaught := errors.AsType[*caught](err)
	if !isCaught {
		return nil, err
	}
	log := filepath.Join(s.dir, filepath.Base(e.Name)+".log")
	return &c.Kill, errors.Join(os.WriteFile(log, []byte(c.output), 0o644), s.kills.Put(e.Name, &c.Kill))
}
