package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Summary counts the verdicts in one line.
func (r Report) Summary() string {
	parts := []string{fmt.Sprintf("%d passed", r.Count(Passed)), fmt.Sprintf("%d failed", r.Count(Violated, Inconclusive))}
	for _, status := range []Status{Skipped, Waived} {
		if n := r.Count(status); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, status))
		}
	}
	return strings.Join(parts, ", ")
}

// Verdict gives the status, and the promises that were broken.
func (r Result) Verdict() string {
	if r.Status == Waived {
		return "breaks " + joinPromises(r.Broken())
	}
	return strings.TrimSpace(string(r.Status) + " " + joinPromises(r.Broken()))
}

// Measured lists the figures and the counts in one line.
func (r Result) Measured() string {
	parts := make([]string, len(r.Figures))
	for i, f := range r.Figures {
		parts[i] = fmt.Sprintf("%s: %.0f", f.Name, f.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, r.Counts[name]))
	}
	return strings.Join(parts, "; ")
}

func joinPromises(promises []Promise) string { return strings.Trim(fmt.Sprint(promises), "[]") }
