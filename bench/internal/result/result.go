// Package result holds measured figures, judges them against goals, and saves them.
package result

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// Ours names the series that goals are about.
const Ours = "ResiCache"

// MinRounds is the fewest rounds that make a run more than a trial.
const MinRounds = 5

// Run says where and how a row was measured.
type Run struct {
	Date     string        `json:"date"`
	Commit   string        `json:"commit"`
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

// Row is one workload, with the figures of all who ran it.
type Row struct {
	Spec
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

// Merge returns a row for each id that has one, preferring the fresh to the saved.
func Merge(ids []string, saved, fresh []Row) (merged []Row) {
	all := slices.Concat(fresh, saved)
	for _, id := range ids {
		if at := slices.IndexFunc(all, func(r Row) bool { return r.ID == id }); at >= 0 {
			merged = append(merged, all[at])
		}
	}
	return merged
}

// Load reads what Save wrote.
func Load(path string) (rows []Row, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &rows); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rows, nil
}

// Save writes JSON with a row on each line, so that a diff shows which were measured again.
func Save(path string, rows []Row) error {
	data, separator := []byte("["), "\n"
	for _, row := range rows {
		line, err := json.Marshal(row)
		if err != nil {
			return fmt.Errorf("%s: %w", row.ID, err)
		}
		data, separator = append(append(data, separator...), line...), ",\n"
	}
	return os.WriteFile(path, append(data, "\n]\n"...), 0o644)
}
