package main

import (
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/results"
)

// mutation is the latest run of the mechanical mutants, and the first.
type mutation struct {
	results.Mutation
	First results.Mutation
}

// Mutation has the mechanical mutants.
func (e evidence) Mutation() (mutation, error) {
	parts, err := e.repo.Load[results.Mutation](results.MutationRecord)
	return mutation{parts[results.LatestMutation].Result, parts[results.FirstMutation].Result}, err
}

// Version is that of the tool.
func (m mutation) Version() string {
	_, version, _ := strings.Cut(m.Tool, "@")
	return version
}

// Scores has a row for each target, and then their total.
func (m mutation) Scores() []results.MutationScore { return append(slices.Clone(m.Targets), m.Total()) }

// FirstScore is a row of Scores as the first run had it.
func (m mutation) FirstScore(target string) results.MutationScore {
	return first(mutation{Mutation: m.First}.Scores(), func(s results.MutationScore) bool { return s.Target == target })
}

// Unexplained lists the survivors that may change something.
func (m mutation) Unexplained() (survivors []survivor) {
	for _, r := range m.Mutants {
		if r.Kill == nil && r.Reason == "" {
			survivors = append(survivors, survivor{r})
		}
	}
	return survivors
}

type survivor struct{ results.MutationResult }

// Code is the mutant's name as code in a table.
func (s survivor) Code() string { return "`` " + strings.ReplaceAll(s.Name, "|", `\|`) + " ``" }

// Rounds has the rounds of bugs that were planted blind, in the order of their names.
func (e evidence) Rounds() ([]results.Round, error) {
	parts, err := e.repo.Load[results.Round](results.RoundsRecord)
	rounds := parts.Results()
	for _, round := range rounds {
		for i, b := range round.Bugs {
			round.Bugs[i].Name, round.Bugs[i].Promise, round.Bugs[i].Bug = inCell(b.Name), inCell(b.Promise), inCell(b.Bug)
		}
	}
	return rounds, err
}

// inCell keeps a planter's text from ending its cell, or from being read as HTML.
var inCell = strings.NewReplacer("|", `\|`, "\n", " ", "<", "&lt;").Replace
