package main

import (
	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

var source = record.Source{
	Harness: record.Paths{"mutants", "model", "resicache/*_test.go", "resicache/internal/tier/*_test.go"},
	Renew:   "make mutants",
}

// resultOf has a trial for each layer in which the mutant names a test, with no verdict yet.
func resultOf(m catalog.Mutant) results.Mutant {
	r := results.Mutant{Name: m.Name, Promise: m.Promise, Bug: m.Bug, File: "resicache/" + m.File, Trials: map[string]*results.Trial{}}
	for _, l := range layers {
		if test := l.test(m); test != "" {
			r.Trials[l.name] = &results.Trial{Test: test}
		}
	}
	return r
}

// save keeps the earlier results of the mutants that were not tried, unless they have left the catalog.
func save(repo *record.Repo, stamp record.Stamp, tried []results.Mutant) error {
	earlier, err := repo.Load[results.Mutant](results.Mutants)
	if err != nil {
		return err
	}
	parts := record.Record[results.Mutant]{}
	for _, m := range catalog.All() {
		if part, ok := earlier[m.Name]; ok {
			parts[m.Name] = part
		}
	}
	for _, r := range tried {
		parts[r.Name] = record.Part[results.Mutant]{Stamp: stamp, Result: r}
	}
	return repo.Save(results.Mutants, parts)
}
