package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

// config is a config as it is today, and its last run, if that had the result that it expects.
type config struct {
	tla.Config
	Run *results.Spec
	// Outdated is set if the spec or the config has changed since Run.
	Outdated bool
	// FailsWithout has, by property, the rule without which TLC broke it, in the text that Run is of or in today's.
	FailsWithout map[string]string
}

// configs is some or all of them.
type configs []config

// Specs has every config.
func (e evidence) Specs() (all configs, _ error) {
	today, err := tla.Load(e.repo.Root)
	if err != nil {
		return nil, err
	}
	runs, err := e.repo.Load[results.Spec](results.Specs)
	for _, c := range today {
		all = append(all, e.withRuns(c, runs))
	}
	return all, err
}

func (e evidence) withRuns(today tla.Config, runs record.Record[results.Spec]) config {
	c, own := config{Config: today, FailsWithout: map[string]string{}}, runs[today.Name]
	if own.Result.Result != c.Expect {
		return c
	}
	c.Run = &own.Result
	c.Outdated = !e.repo.Current(own.Stamp)
	for _, v := range c.Variants {
		run := runs[v.Name]
		if v.Asks(run.Result.Result, run.Result.Bounds) && (run.Stamp.Harness == own.Stamp.Harness || e.repo.Current(run.Stamp)) {
			c.FailsWithout[v.Checks[0]] = v.Rule
		}
	}
	return c
}

// Limits lists the constants that are not empty, as the run had them.
func (c config) Limits() string {
	bounds := c.Bounds
	if c.Run != nil {
		bounds = c.Run.Bounds
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(bounds)) {
		if value := bounds[name]; value != "{}" {
			list = append(list, name+" = "+value)
		}
	}
	return strings.Join(list, "; ")
}

// Named returns the zero value if there is no such config.
func (all configs) Named(name string) config {
	return first(all, func(c config) bool { return c.Name == name })
}

// BySpec groups them.
func (all configs) BySpec() map[string]configs {
	groups := map[string]configs{}
	for _, c := range all {
		groups[c.Spec()] = append(groups[c.Spec()], c)
	}
	return groups
}

// Holding has those that expect no counterexample.
func (all configs) Holding() configs {
	return where(all, func(c config) bool { return c.Expect == tla.Holds })
}

// Failing has those that expect a counterexample to our own design.
func (all configs) Failing() configs {
	return where(all, func(c config) bool { return c.Expect != tla.Holds && c.Kind() != "textbook" })
}

// Textbook has those that expect a counterexample to another design.
func (all configs) Textbook() configs {
	return where(all, func(c config) bool { return c.Kind() == "textbook" })
}

// NotRun names those that have no run.
func (all configs) NotRun() (names []string) {
	for _, c := range all {
		if c.Run == nil {
			names = append(names, c.Name)
		}
	}
	return names
}

type specTotals struct{ Holding, States, Variants, Counterexamples, NotRun int }

// Totals counts only the states of those that hold.
func (all configs) Totals() (t specTotals) {
	for _, c := range all {
		switch {
		case c.Run == nil:
			t.NotRun++
		case c.Expect == tla.Holds:
			t.Holding++
			t.States += c.Run.States
			t.Variants += len(c.FailsWithout)
		default:
			t.Counterexamples++
		}
	}
	return t
}
