package main

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/subject"
	"github.com/resicache/resicache-go/internal/figure"
)

type (
	// outcome is one run of the chaos suite.
	outcome  struct{ chaos.Report }
	outcomes []outcome
)

// Chaos has the parts of a record of the chaos suite whose names match a pattern.
func (e evidence) Chaos(name, pattern string) (outcomes, error) {
	parts, err := e.repo.Load[outcome](name)
	for part := range parts {
		if !match(pattern, part) {
			delete(parts, part)
		}
	}
	return parts.Results(), err
}

func match(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // the templates' patterns are well formed
	return matched
}

// Of gathers the results whose subject and scenario match the patterns.
func (o outcome) Of(subjects, scenarios string) outcome {
	o.Results = where(o.Results, func(r chaos.Result) bool { return match(subjects, r.Subject) && match(scenarios, r.Scenario) })
	return o
}

// Of does the same over several runs.
func (all outcomes) Of(subjects, scenarios string) (gathered outcome) {
	for _, o := range all {
		gathered.Results = append(gathered.Results, o.Of(subjects, scenarios).Results...)
	}
	return gathered
}

// Range gives the least and the greatest value of a figure.
func (o outcome) Range(name string) string {
	var values []int
	for _, result := range o.Results {
		if value, ok := result.Figure(name); ok {
			values = append(values, int(value))
		}
	}
	switch {
	case len(values) == 0:
		return "not measured"
	case slices.Min(values) == slices.Max(values):
		return figure.Grouped(values[0])
	}
	return fmt.Sprintf("%s to %s", figure.Grouped(slices.Min(values)), figure.Grouped(slices.Max(values)))
}

// Value is the range of a figure over the results that match the patterns.
func (o outcome) Value(subjects, scenarios, name string) string {
	return o.Of(subjects, scenarios).Range(name)
}

// Value does the same over several runs.
func (all outcomes) Value(subjects, scenarios, name string) string {
	return all.Of(subjects, scenarios).Range(name)
}

// Totals adds up the faults, operations and counts.
func (o outcome) Totals() chaos.Result {
	sum := chaos.Result{Counts: map[string]int{}}
	for _, result := range o.Results {
		sum.Faults += result.Faults
		sum.Ops += result.Ops
		for name, n := range result.Counts {
			sum.Counts[name] += n
		}
	}
	return sum
}

// Counts lists the sums of the results' counts.
func (o outcome) Counts() string {
	var parts []string
	sums := o.Totals().Counts
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		parts = append(parts, figure.Grouped(sums[name])+" "+name)
	}
	return strings.Join(parts, "; ")
}

// Servers lists each once.
func (all outcomes) Servers() (servers []string) {
	for _, o := range all {
		servers = append(servers, o.Server)
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

// Passing lists today's scenarios that passed in each run, and failed in none.
func (all outcomes) Passing() (names []string) {
	for _, s := range chaos.Scenarios() {
		lacks := func(o outcome) bool { return o.Of("*", s.Name).Count(chaos.Passed) == 0 || o.Of("*", s.Name).Failed() }
		if len(all) > 0 && !slices.ContainsFunc(all, lacks) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Features are the configurations that run only some scenarios.
func (evidence) Features() []chaos.Subject {
	return where(subject.All(), func(s chaos.Subject) bool { return len(s.Scenarios) > 0 })
}

// Aims lists the scenarios that are built to break each promise.
func (evidence) Aims() map[chaos.Promise][]string {
	aims := map[chaos.Promise][]string{}
	for _, s := range chaos.Scenarios() {
		if s.OnlyServices {
			continue
		}
		for _, promise := range s.Aims {
			aims[promise] = append(aims[promise], s.Name)
		}
	}
	return aims
}
