package chaos

import (
	"fmt"
	"io"
	"slices"

	"github.com/resicache/resicache-go/chaos/internal/page"
)

var meanings = map[Promise]string{
	Fresh:          "once an invalidation has returned, no later read may return what it replaced.",
	Linearizable:   "a key behaves as one variable, even if a writer dies after its commit.",
	OneLoad:        "concurrent misses of a key share one load.",
	HarmlessTasks:  "a delayed load or command stores nothing stale.",
	Available:      "a Redis failure neither fails reads, nor holds them long, nor floods the origin.",
	NoFalseAbsence: "a row whose creation was announced is never reported absent.",
	Clean:          "closing leaves no goroutine, subscription or lease.",
}

// WriteHTML writes r as one page that loads nothing else, with a timeline of each violation.
func (r Report) WriteHTML(w io.Writer) error {
	p := page.Report{Title: "Chaos run", RowTitle: "Scenario", Summary: r.Summary()}
	p.Setting = fmt.Sprintf("%.1f s · %s", r.Seconds, r.Started.Format("2006-01-02 15:04 UTC"))
	if r.Launcher == "" { // only histories were checked
		p.Title, p.RowTitle = "History check", "File"
	} else {
		p.Setting += fmt.Sprintf(" · %s (%s) · seed %d · %s", r.Server, r.Launcher, r.Seed, r.Machine)
	}
	if r.Failed() {
		p.Title += " failed"
	} else {
		p.Title += " passed"
	}
	for _, result := range r.Results {
		if !slices.ContainsFunc(p.Columns, named(result.Subject)) {
			p.Columns = append(p.Columns, page.Heading{Name: result.Subject, Detail: r.Claims[result.Subject]})
		}
	}
	rows := map[string]int{}
	for _, result := range r.Results {
		if _, ok := rows[result.Scenario]; !ok {
			rows[result.Scenario] = len(p.Rows)
			p.Rows = append(p.Rows, page.Row{Heading: headingOf(result.Scenario), Cells: make([]page.Result, len(p.Columns))})
		}
		shown := result.onPage()
		p.Rows[rows[result.Scenario]].Cells[slices.IndexFunc(p.Columns, named(result.Subject))] = shown
		switch {
		case result.Status.Failed():
			p.Failures = append(p.Failures, shown)
		case result.Status == Waived:
			p.Waived = append(p.Waived, shown)
		}
	}
	return page.Write(w, p)
}

func named(name string) func(page.Heading) bool {
	return func(h page.Heading) bool { return h.Name == name }
}

func headingOf(scenario string) page.Heading {
	for _, s := range Scenarios() {
		if s.Name == scenario {
			return page.Heading{Name: s.Name, Aims: joinPromises(s.Aims), Detail: s.Fault}
		}
	}
	return page.Heading{Name: scenario}
}

func (r Result) onPage() page.Result {
	shown := page.Result{
		Title: r.Subject + ", " + r.Scenario, Setup: headingOf(r.Scenario).Detail,
		Status: string(r.Status), Verdict: r.Verdict(), Reason: r.Reason, Figures: r.Measured(),
	}
	if r.Status.Failed() || r.Status == Waived {
		shown.Anchor = r.Subject + "." + r.Scenario
	}
	if r.Ops > 0 {
		shown.Counts = fmt.Sprintf("faults: %d; operations: %d", r.Faults, r.Ops)
	}
	for _, f := range r.explainedFirst() {
		shown.Findings = append(shown.Findings, page.Finding{
			Promise: string(f.Promise), Meaning: meanings[f.Promise], Text: f.Text, Count: f.Count, Story: f.story, Porcupine: f.View,
		})
	}
	r.Reason, r.Findings = "", nil
	shown.Footer = r.Details()
	return shown
}
