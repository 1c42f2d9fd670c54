package main

import (
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/operators"
	"github.com/resicache/resicache-go/mutants/internal/seed"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

// goal is the least score, in percent.
const goal = 90

func (s *search) score(edits []seed.Edit) results.Mutation {
	all := results.Mutation{Tool: operators.Gremlins, Sample: s.sample, Budget: s.budget.Seconds(), Slice: s.slice.Seconds()}
	for _, target := range operators.Targets {
		score := results.MutationScore{Target: target.Name, Kernel: target.Kernel}
		for _, e := range edits {
			if operators.TargetOf(e) != target {
				continue
			}
			h, _ := s.histories.Get(e.Name)
			if h.Broken {
				score.Broken++
				continue
			}
			m := results.MutationResult{Name: e.Name, Target: target.Name, Kill: h.Kill}
			if h.Kill == nil {
				m.Reaching = len(s.ranker.Reaching(e))
				m.Tried = len(h.Missed)
				m.Reason = s.reasons[e.Name]
			}
			count(&score, m)
			all.Mutants = append(all.Mutants, m)
		}
		all.Targets = append(all.Targets, score)
	}
	return all
}

func count(score *results.MutationScore, m results.MutationResult) {
	if m.Kill != nil {
		switch trial.Ending(m.Kill.How) {
		case trial.Crash:
			score.Crash++
		case trial.Hang:
			score.Hang++
		default:
			score.Assertion++
		}
		return
	}
	score.Survived++
	if m.Reaching == 0 && m.Tried == 0 {
		score.Unreached++
	}
	if m.Reason != "" {
		score.Equivalent++
	}
}

func printScores(result results.Mutation) {
	for _, s := range append(result.Targets, result.Total()) {
		fmt.Printf("%-9s %5.1f%%  %4d of %4d killed; %3d survivors have a reason\n", s.Target, s.Percent(), s.Killed(), s.Mutants(), s.Equivalent)
	}
}

// shortfalls returns what keeps a full run from passing.
func shortfalls(result results.Mutation) error {
	var failures []error
	if total := result.Total(); total.Percent() < goal {
		failures = append(failures, fmt.Errorf("the score is %.1f%%, and the goal is %d%%", total.Percent(), goal))
	}
	reasons, err := operators.Equivalent()
	kernel := map[string]bool{}
	for _, s := range result.Targets {
		kernel[s.Target] = s.Kernel
	}
	for _, m := range result.Mutants {
		switch {
		case m.Kill == nil && kernel[m.Target] && m.Reason == "":
			failures = append(failures, fmt.Errorf("a survivor in the kernel needs a test or a reason: %s", m.Name))
		case m.Kill != nil && reasons[m.Name] != "":
			failures = append(failures, fmt.Errorf("%s kills a mutant that is said to change nothing: %s", m.Kill.Test, m.Name))
		}
	}
	return errors.Join(append(failures, err)...)
}

// save keeps the score of the first run for ever.
func save(repo *record.Repo, parts record.Record[results.Mutation], stamp record.Stamp, result results.Mutation) error {
	parts[results.LatestMutation] = record.Part[results.Mutation]{Stamp: stamp, Result: result}
	if _, found := parts[results.FirstMutation]; !found {
		result.Mutants = nil
		stamp.Renew = ""
		parts[results.FirstMutation] = record.Part[results.Mutation]{Stamp: stamp, Result: result}
	}
	return repo.Save(results.MutationRecord, parts)
}
