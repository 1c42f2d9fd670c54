package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/results"
)

type (
	mutant  struct{ results.Mutant }
	mutants []mutant
)

// Mutants has every recorded mutant, by promise and then by name.
func (e evidence) Mutants() (all mutants, _ error) {
	parts, err := e.repo.Load[results.Mutant](results.Mutants)
	for _, m := range parts.Results() {
		if earlier := all.Named(m.Name); earlier.Trials != nil { // this part is a later trial of one layer
			maps.Copy(earlier.Trials, m.Trials)
		} else {
			all = append(all, mutant{m})
		}
	}
	slices.SortStableFunc(all, func(a, b mutant) int { return cmp.Compare(a.Promise, b.Promise) })
	return all, err
}

// Named returns the zero value if there is no such mutant.
func (all mutants) Named(name string) mutant {
	return first(all, func(m mutant) bool { return m.Name == name })
}

// Caught has those that any layer caught.
func (all mutants) Caught() mutants {
	return where(all, func(m mutant) bool { return m.CaughtBy() != nil })
}

// TriedIn has those that name a test in the layer.
func (all mutants) TriedIn(layer string) mutants {
	return where(all, func(m mutant) bool { return m.Trials[layer] != nil })
}

// CaughtIn has those that the layer caught.
func (all mutants) CaughtIn(layer string) mutants {
	return where(all, func(m mutant) bool { return slices.Contains(m.CaughtBy(), layer) })
}

// Cell is the table's cell for a layer.
func (m mutant) Cell(layer string) string {
	t := m.Trials[layer]
	if t == nil {
		return ""
	}
	name := "`" + strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(t.Test, "Test"), "Machine"), "Replay") + "`"
	if t.Verdict != results.Caught {
		return fmt.Sprintf("*%s:* %s", t.Verdict, name)
	}
	return "✓ " + name
}

// Mark is Cell without the test's name, for a layer that has only one test.
func (m mutant) Mark(layer string) string {
	mark, _, _ := strings.Cut(m.Cell(layer), " ")
	return strings.Replace(mark, ":", "", 1)
}
