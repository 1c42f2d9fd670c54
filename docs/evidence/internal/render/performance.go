package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/speed"
)

// performance is the benchmarks' rows, arranged for their page.
type performance struct {
	Sections []section
	Goals    []row // those of speed.GoalSection
	Met, Of  int
	Failed   []string
	Trial    bool
	Settings []setting
	Fleet    *fleet
}

type row struct{ speed.Row }

type section struct {
	Name    string
	IsGoals bool
	Rows    []row
}

// setting is how some rows were run.
type setting struct {
	speed.Run
	IDs []string
}

// Performance has the benchmarks.
func (e evidence) Performance() (p performance, _ error) {
	parts, err := e.repo.Load[row](results.Performance)
	all := parts.Results()
	slices.SortStableFunc(all, func(a, b row) int { return cmp.Compare(a.Place, b.Place) })
	for _, r := range all {
		p.add(r)
	}
	p.Fleet = newFleet(all)
	return p, err
}

func (p *performance) add(r row) {
	if len(r.Series) == 0 {
		p.Failed = append(p.Failed, r.ID)
		return
	}
	if n := len(p.Sections); n == 0 || p.Sections[n-1].Name != r.Section {
		p.Sections = append(p.Sections, section{Name: r.Section, IsGoals: r.Section == speed.GoalSection})
	}
	last := &p.Sections[len(p.Sections)-1]
	last.Rows = append(last.Rows, r)

	at := slices.IndexFunc(p.Settings, func(s setting) bool { return s.Run == r.Run })
	if at < 0 {
		at, p.Settings = len(p.Settings), append(p.Settings, setting{Run: r.Run})
	}
	p.Settings[at].IDs = append(p.Settings[at].IDs, r.ID)
	p.Trial = p.Trial || r.Run.Trial()

	if last.IsGoals {
		p.Goals = append(p.Goals, r)
		p.Of += len(r.Goals)
		p.Met += len(where(r.Verdicts(), func(v speed.Verdict) bool { return v.Status == speed.Met }))
	}
}

// Table is the row's figures in Markdown.
func (r row) Table() string {
	rule := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(r.Columns))...)
	var text strings.Builder
	for _, line := range slices.Insert(r.Cells(), 1, rule) {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(line, " | "))
	}
	return text.String()
}

// Untuned judges a goal against the rivals whose clients have default batching. It is nil if no rival is tuned.
func (r row) Untuned(goal speed.Goal) *speed.Verdict {
	all := len(goal.Rivals)
	goal.Rivals = where(goal.Rivals, func(name string) bool { return !strings.HasSuffix(name, speed.Tuned) })
	if v := r.Judge(goal); len(goal.Rivals) < all && v.Rival != "" {
		return &v
	}
	return nil
}

// Headlines sets our throughput against the best of all peers, whatever the row's goals are.
// Where speed is bought with stale reads, each library gets a verdict of its own.
func (r row) Headlines() (verdicts []speed.Verdict) {
	groups := [][]string{{speed.Aside, speed.GoCache}}
	if slices.Contains(r.Columns, speed.StaleReads) {
		groups = [][]string{{speed.GoCache}, {speed.Aside}}
	}
	for _, libraries := range groups {
		goal := speed.Goal{Metric: speed.Throughput}
		for _, series := range r.Series {
			if library, _, _ := strings.Cut(series.Name, ","); slices.Contains(libraries, library) {
				goal.Rivals = append(goal.Rivals, series.Name)
			}
		}
		if v := r.Judge(goal); v.Rival != "" {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
