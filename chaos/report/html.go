package report

import (
	_ "embed" // for the page
	"html/template"
	"io"

	"github.com/resicache/resicache-go/chaos"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{"summary": Summary, "figures": Figures, "verdict": Verdict, "join": Join}).Parse(pageSource))

// HTML writes r as one page that loads nothing else, with porcupine's view of each violation inside it.
func HTML(w io.Writer, r chaos.Report) error {
	var failures, others []chaos.Result
	for _, result := range r.Results {
		switch {
		case result.Status.Failed():
			failures = append(failures, result)
		case result.Status == chaos.Waived:
			others = append(others, result)
		}
	}
	return page.Execute(w, struct {
		Report           chaos.Report
		Matrix           Matrix
		Failures, Waived []chaos.Result
	}{r, NewMatrix(r.Results), failures, others})
}
