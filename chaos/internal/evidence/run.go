package main

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/internal/figure"
)

// A run is a saved report, with what the templates ask of it.
type run struct{ chaos.Report }

func (r run) Matrix() report.Matrix { return report.NewMatrix(r.Results) }

func (r run) Totals() (sum chaos.Result) {
	for _, result := range r.Results {
		sum.Faults += result.Faults
		sum.Ops += result.Ops
	}
	return sum
}

// Breaking says in how many of the scenarios that it ran a subject broke the promise.
func (r run) Breaking(subject string, promise chaos.Promise) string {
	broken := 0
	for _, result := range r.Results {
		if result.Subject == subject && slices.Contains(result.Broken(), promise) {
			broken++
		}
	}
	return strconv.Itoa(broken)
}

func (r run) Ran(subject string) (n int) {
	for _, result := range r.Results {
		if result.Subject == subject {
			n++
		}
	}
	return n
}

// Cell is a result as the matrix shows it.
func (run) Cell(result chaos.Result) string {
	switch result.Status {
	case "":
		return ""
	case chaos.Passed:
		return "ok"
	case chaos.Waived:
		return report.Join(result.Broken())
	}
	return "**" + report.Verdict(result) + "**"
}

// Value gives one figure of one result.
func (r run) Value(subject, scenario, name string) string {
	return spread([]run{r}, subject, scenario, name)
}

// spread gives the least and the greatest value of a figure, over the results that match the patterns.
func spread(runs []run, subjects, scenarios, name string) string {
	var values []int
	for _, r := range runs {
		for _, result := range r.Results {
			subject, _ := path.Match(subjects, result.Subject) // the templates' patterns are well formed
			scenario, _ := path.Match(scenarios, result.Scenario)
			if value, ok := result.Figure(name); ok && subject && scenario {
				values = append(values, int(value))
			}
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

func aimedAt(promise chaos.Promise) string {
	var names []string
	for _, s := range chaos.Scenarios() {
		if slices.Contains(s.Aims, promise) {
			names = append(names, s.Name)
		}
	}
	return code(names)
}

// code lists names in backquotes.
func code(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }
