package page

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/resicache/resicache-go/bench/internal/result"
)

// cells has a header, and a line for each entrant. The first figure has its spread.
func cells(row result.Row) [][]string {
	lines := [][]string{{""}}
	for _, m := range row.Columns {
		lines[0] = append(lines[0], m.Name)
	}
	for _, series := range row.Series {
		line := []string{series.Name}
		for i, m := range row.Columns {
			figure, ok := series.Figure(m)
			cell, rounds := m.Unit.Format(figure), series.Rounds[m.Name]
			if !ok {
				cell = "-"
			} else if i == 0 && len(rounds) > 1 && m.Unit != result.Total {
				cell += fmt.Sprintf(" (%s to %s)", m.Unit.Format(slices.Min(rounds)), m.Unit.Format(slices.Max(rounds)))
			}
			line = append(line, cell)
		}
		lines = append(lines, line)
	}
	return lines
}

// measured sets our figure against the best rival's.
func measured(v result.Verdict) string {
	unit := v.Metric.Unit
	ours := unit.Format(v.Ours)
	if unit == result.Rate {
		ours += " " + v.Metric.Name
	}
	if v.Rival == "" {
		return ours
	}
	return fmt.Sprintf("%.2f times: %s against %s (%s)", v.Ours/v.Theirs, ours, unit.Format(v.Theirs), v.Rival)
}

// Print writes a row for a terminal.
func Print(w io.Writer, row result.Row) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n== %s: %s\n", row.ID, row.Title)
	for _, line := range cells(row) {
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	for _, v := range row.Verdicts() {
		fmt.Fprintf(table, "[%s] %s: %s\n", v.Status, v.Text, measured(v))
	}
	return table.Flush()
}
