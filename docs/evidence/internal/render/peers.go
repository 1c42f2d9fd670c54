package main

import (
	"slices"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
)

// Matrix arranges the results by scenario and subject.
func (o outcome) Matrix() report.Matrix { return report.NewMatrix(o.Results) }

// Breaking counts the results that broke a promise.
func (o outcome) Breaking(promise string) int {
	return len(where(o.Results, func(r chaos.Result) bool { return slices.Contains(r.Broken(), chaos.Promise(promise)) }))
}

// Cell is a result as the matrix shows it.
func (outcome) Cell(result chaos.Result) string {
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
