// Package speed holds the benchmarks' figures, and judges them against goals.
package speed

import (
	"slices"
	"time"
)

// MinRounds is the fewest rounds that make a run more than a trial.
const MinRounds = 5

// Run says where and how a row was measured.
type Run struct {
	Hardware string        `json:"hardware"`
	Software string        `json:"software"`
	Rounds   int           `json:"rounds"`
	Round    time.Duration `json:"round_ns"`
	Scale    float64       `json:"scale"`
}

// Trial reports whether the run was too small to publish.
func (r Run) Trial() bool { return r.Rounds < MinRounds || r.Scale < 1 }

// Spec describes a row.
type Spec struct {
	ID      string   `json:"id"`
	Section string   `json:"section"`
	Title   string   `json:"title"`
	Method  string   `json:"method"`
	Columns []Metric `json:"columns"`
	Goals   []Goal   `json:"goals,omitempty"`
}

// Row is one workload, with the figures of all who ran it. One that failed has no series.
type Row struct {
	Spec
	Place  int      `json:"place"` // on the page
	Run    Run      `json:"run"`
	Series []Series `json:"series"`
}

// Series has one entrant's figures by metric name, one for each round.
type Series struct {
	Name   string               `json:"name"`
	Rounds map[string][]float64 `json:"rounds"`
}

// Add appends a round.
func (s *Series) Add(sample Sample, columns []Metric) {
	if s.Rounds == nil {
		s.Rounds = map[string][]float64{}
	}
	for _, m := range columns {
		if v, ok := sample[m]; ok {
			s.Rounds[m.Name] = append(s.Rounds[m.Name], v)
		}
	}
}

// Figure is the median of the rounds, or their sum or maximum if the unit says so.
func (s Series) Figure(m Metric) (figure float64, ok bool) {
	rounds := s.Rounds[m.Name]
	switch {
	case len(rounds) == 0:
		return 0, false
	case m.Unit == Total:
		for _, v := range rounds {
			figure += v
		}
		return figure, true
	case m.Unit == Most:
		return slices.Max(rounds), true
	}
	return Median(rounds), true
}

// Median needs at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// Figure is that of the named series.
func (r Row) Figure(name string, m Metric) (float64, bool) {
	for _, s := range r.Series {
		if s.Name == name {
			return s.Figure(m)
		}
	}
	return 0, false
}
