// Package report writes a chaos run's outcome as JSON, as JUnit XML and as one self-contained HTML page.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
)

// Save writes report.json, junit.xml and report.html into dir, which it creates.
func Save(dir string, r chaos.Report) error {
	errs := []error{os.MkdirAll(dir, 0o755)}
	for name, write := range map[string]func(io.Writer, chaos.Report) error{"report.json": JSON, "junit.xml": JUnit, "report.html": HTML} {
		var content bytes.Buffer
		errs = append(errs, write(&content, r), os.WriteFile(filepath.Join(dir, name), content.Bytes(), 0o644))
	}
	return errors.Join(errs...)
}

// JSON writes r in a form that encoding/json reads back into a chaos.Report.
func JSON(w io.Writer, r chaos.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Summary counts the verdicts in one line.
func Summary(r chaos.Report) string {
	parts := []string{fmt.Sprintf("%d passed", r.Count(chaos.Passed)), fmt.Sprintf("%d failed", r.Count(chaos.Violated, chaos.Inconclusive))}
	for _, status := range []chaos.Status{chaos.Skipped, chaos.Waived} {
		if n := r.Count(status); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, status))
		}
	}
	return strings.Join(parts, ", ")
}

// Verdict gives a result's status, and the promises that were broken.
func Verdict(r chaos.Result) string {
	if r.Status == chaos.Waived {
		return "breaks " + Join(r.Broken())
	}
	return strings.TrimSpace(string(r.Status) + " " + Join(r.Broken()))
}

// Figures lists what a scenario measured, in one line.
func Figures(r chaos.Result) string {
	parts := make([]string, len(r.Figures))
	for i, f := range r.Figures {
		parts[i] = fmt.Sprintf("%s: %.0f", f.Name, f.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, r.Counts[name]))
	}
	return strings.Join(parts, "; ")
}

// Join lists promises with spaces between them.
func Join(promises []chaos.Promise) string { return strings.Trim(fmt.Sprint(promises), "[]") }

// A Matrix has a row for each scenario that applies to some subject, and a column for each subject.
type Matrix struct {
	Subjects []string
	Rows     []Row
}

// A Row holds a scenario's results, in the order of Matrix.Subjects. One that is missing has no Status.
type Row struct {
	chaos.Scenario
	Cells []chaos.Result
}

// NewMatrix arranges results.
func NewMatrix(results []chaos.Result) Matrix {
	var m Matrix
	for _, r := range results {
		if !slices.Contains(m.Subjects, r.Subject) {
			m.Subjects = append(m.Subjects, r.Subject)
		}
	}
	for _, scenario := range chaos.Scenarios() {
		row, applies := Row{scenario, make([]chaos.Result, len(m.Subjects))}, false
		for _, r := range results {
			if r.Scenario == scenario.Name {
				row.Cells[slices.Index(m.Subjects, r.Subject)] = r
				applies = applies || r.Status != chaos.NotApplicable
			}
		}
		if applies {
			m.Rows = append(m.Rows, row)
		}
	}
	return m
}
