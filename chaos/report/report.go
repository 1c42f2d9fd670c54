// Package report writes a chaos run's outcome as JSON, as JUnit XML and as one self-contained HTML page.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// HTML is [chaos.Report.WriteHTML].
func HTML(w io.Writer, r chaos.Report) error { return r.WriteHTML(w) }

// Summary is [chaos.Report.Summary].
func Summary(r chaos.Report) string { return r.Summary() }

// Verdict is [chaos.Result.Verdict].
func Verdict(r chaos.Result) string { return r.Verdict() }

// Figures is [chaos.Result.Measured].
func Figures(r chaos.Result) string { return r.Measured() }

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
