package main

import (
	"path"
	"slices"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

var source = record.Source{
	Harness: record.Paths{"mutants", "model", "resicache/*_test.go", "resicache/internal/tier/*_test.go"},
	Renew:   "make mutants",
}

// resultOf has a trial for each layer in which the mutant names a test, with no verdict yet.
func resultOf(m catalog.Mutant, layers []layer) results.Mutant {
	r := results.Mutant{Name: m.Name, Promise: m.Promise, Bug: m.Bug, File: "resicache/" + m.File, Trials: map[string]*results.Trial{}}
	for _, l := range layers {
		if test := l.test(m); test != "" {
			r.Trials[l.name] = &results.Trial{Test: test}
		}
	}
	return r
}

// save keeps the earlier results of what was not tried, unless its mutant has left the catalog.
// The trial of one layer alone gets a part of its own, so that each stamp is true of its whole part.
func save(repo *record.Repo, stamp record.Stamp, tried []results.Mutant, onlyLayer string) error {
	parts, err := repo.Load[results.Mutant](results.Mutants)
	if err != nil {
		return err
	}
	for name, part := range parts {
		listed := slices.ContainsFunc(catalog.All(), func(m catalog.Mutant) bool { return m.Name == part.Result.Name })
		replaced := onlyLayer == "" && slices.ContainsFunc(tried, func(r results.Mutant) bool { return r.Name == part.Result.Name })
		if !listed || replaced {
			delete(parts, name)
		}
	}
	for _, r := range tried {
		if len(r.Trials) > 0 {
			parts[path.Join(r.Name, onlyLayer)] = record.Part[results.Mutant]{Stamp: stamp, Result: r}
		}
	}
	return repo.Save(results.Mutants, parts)
}
