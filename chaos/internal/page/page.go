// Package page draws the HTML report. It knows nothing of package chaos, so that chaos.Test can call it.
package page

import (
	"embed"
	"html/template"
	"io"

	"github.com/resicache/resicache-go/chaos/internal/explain"
)

// A Report is one page. All its strings are shown as text.
type Report struct {
	Title, Summary, Setting string
	Failures, Waived        []Result
	// The table of verdicts.
	RowTitle string
	Columns  []Heading
	Rows     []Row
}

// A Heading names a row or a column.
type Heading struct{ Name, Aims, Detail string }

// A Row has a result for each column. One that is missing has no Status.
type Row struct {
	Heading
	Cells []Result
}

// A Result is the verdict on one scenario for one subject, or on one history.
type Result struct {
	Anchor, Title   string // Anchor is empty if the page has no section for it
	Setup           string // what the scenario does
	Status, Verdict string
	Reason          string
	Counts, Figures string
	Findings        []Finding
	Footer          string // the advice, the history and how to rerun
}

// A Finding is one way in which a promise was broken.
type Finding struct {
	Promise, Meaning string
	Text             string
	Count            int
	Story            *explain.Story // nil unless the history shows it
	Porcupine        string         // a whole page
}

//go:embed *.html style.css
var files embed.FS

var templates = template.Must(template.ParseFS(files, "*"))

// Write writes r as one page that loads nothing else.
func Write(w io.Writer, r Report) error { return templates.ExecuteTemplate(w, "report.html", r) }
