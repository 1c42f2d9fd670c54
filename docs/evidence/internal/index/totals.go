package main

import (
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
)

// totals sums the records up.
type totals struct {
	Holding, States, Counterexamples int
	Transitions, Sequences           int
	Caught, Scenarios, SoakOps       int
	GoalsMet                         int
	Servers                          []string
}

// Totals counts the transitions that were replayed on a real server.
func (r *records) Totals() (t totals) {
	for _, run := range r.Runs {
		if run.Result == "holds" {
			t.Holding, t.States = t.Holding+1, t.States+run.States
		} else {
			t.Counterexamples++
		}
	}
	for _, replay := range r.Model.Replays {
		if !strings.Contains(replay.Server, "miniredis") {
			t.Transitions += replay.Transitions
		}
	}
	for _, machine := range r.Model.Machines {
		t.Sequences += machine.Sequences
	}
	for _, m := range r.Mutants {
		if m.CaughtBy() != nil {
			t.Caught++
		}
	}
	for _, s := range chaos.Scenarios() {
		if r.passed(s.Name) {
			t.Scenarios++
		}
	}
	for _, suite := range r.Suites {
		t.Servers = append(t.Servers, suite.Server)
	}
	slices.Sort(t.Servers)
	t.Servers = slices.Compact(t.Servers)
	for _, result := range r.Soak.Results {
		if result.Status == chaos.Passed {
			t.SoakOps += result.Ops
		}
	}
	for _, g := range r.Goals {
		if g.Result == "met" {
			t.GoalsMet++
		}
	}
	return t
}

// Headlines has the first goal of each work whose throughput is set against the peers'.
func (r *records) Headlines() []goal {
	goals := slices.CompactFunc(slices.Clone(r.Goals), func(a, b goal) bool { return a.Work == b.Work })
	return slices.DeleteFunc(goals, func(g goal) bool { return g.Untuned == "" })
}
