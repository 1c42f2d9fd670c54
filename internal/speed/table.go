package speed

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Cells has a header, and a line for each entrant. The first figure has its spread.
func (r Row) Cells() [][]string {
	lines := [][]string{{""}}
	for _, m := range r.Columns {
		lines[0] = append(lines[0], m.Name)
	}
	for _, series := range r.Series {
		line := []string{series.Name}
		for i, m := range r.Columns {
			figure, ok := series.Figure(m)
			cell, rounds := m.Unit.Format(figure), series.Rounds[m.Name]
			if !ok {
				cell = "-"
			} else if i == 0 && len(rounds) > 1 && m.Unit != Total {
				cell += fmt.Sprintf(" (%s to %s)", m.Unit.Format(slices.Min(rounds)), m.Unit.Format(slices.Max(rounds)))
			}
			line = append(line, cell)
		}
		lines = append(lines, line)
	}
	return lines
}

// Ratio is our figure over the best rival's.
func (v Verdict) Ratio() string { return fmt.Sprintf("%.2f times", v.Ours/v.Theirs) }

// Describe sets our figure against the best rival's, with the stale reads of both if the row counts them.
func (r Row) Describe(v Verdict) string {
	unit := v.Metric.Unit
	ours := unit.Format(v.Ours)
	if unit == Rate {
		ours += " " + v.Metric.Name
	}
	if v.Rival == "" {
		return ours
	}
	text := fmt.Sprintf("%s: %s against %s (%s)", v.Ratio(), ours, unit.Format(v.Theirs), v.Rival)
	if slices.Contains(r.Columns, StaleReads) {
		text += fmt.Sprintf("; stale reads: %s against %s", r.staleReads(v.Of), r.staleReads(v.Rival))
	}
	return text
}

func (r Row) staleReads(name string) string {
	stale, _ := r.Figure(name, StaleReads)
	reads, _ := r.Figure(name, Reads)
	return Total.Format(stale) + " of " + Total.Format(reads)
}

// Print writes the row for a terminal.
func (r Row) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n== %s: %s\n", r.ID, r.Title)
	for _, line := range r.Cells() {
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	for _, v := range r.Verdicts() {
		fmt.Fprintf(table, "[%s] %s: %s\n", v.Status, v.Text, r.Describe(v))
	}
	return table.Flush()
}
