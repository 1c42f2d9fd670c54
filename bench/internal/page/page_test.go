package page

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/result"
	"github.com/resicache/resicache-go/bench/internal/rows"
)

// madeUp gives the real row of that id the same figures in every column.
func madeUp(id string, names []string, figures ...float64) result.Row {
	all := rows.All()
	row := result.Row{Spec: all[slices.IndexFunc(all, func(r rows.Row) bool { return r.ID == id })].Spec, Run: result.Run{Rounds: 5, Scale: 1}}
	for i, name := range names {
		series := result.Series{Name: name, Rounds: map[string][]float64{}}
		for _, m := range row.Columns {
			series.Rounds[m.Name] = []float64{figures[i] / 2, figures[i], figures[i] * 2}
		}
		row.Series = append(row.Series, series)
	}
	return row
}

func TestPageIsComputedFromTheFigures(t *testing.T) {
	names := []string{contender.Ours, contender.Aside, contender.AsideTuned, contender.GoCache, contender.GoCacheTuned}
	fleets := []string{"2", "8", "32"}
	all := []result.Row{
		madeUp("hit-256", names, 300e3, 100e3, 200e3, 50e3, 150e3),
		madeUp("getmany-100", []string{contender.Ours, contender.Bare}, 900, 1000),
		madeUp(rows.FleetOneWriter, fleets, 2e-6, 8e-6, 32e-6),
		madeUp(rows.FleetManyWriters, fleets, 1e-6, 1e-6, 1e-6),
		madeUp(rows.FleetIdle, fleets, 0.002, 0.008, 0.032),
	}
	all[0].Title = "<b> & co"
	dir := t.TempDir()
	if err := Write(dir, []string{"hit-256", "zipf"}, all); err != nil {
		t.Fatal(err)
	}

	page, _ := os.ReadFile(filepath.Join(dir, File))
	for _, want := range []string{
		"1 of 2 are met",
		"| **not met** | 1.50 times: 300k ops/s against 200k (rueidisaside, tuned) | 3.00 times, met |",
		"| met | 0.90 times: 900 ops/s against 1k (bare go-redis) |  |",
		"| ResiCache | 300k (150k to 600k) |",
		"**Not measured, or failed:** zipf.",
		"adds 1 µs of Redis CPU", "500 µs each, so 2k a second", "take 50% of a core",
	} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(string(page), "trial run") {
		t.Error("a whole run is called a trial")
	}

	svg, _ := os.ReadFile(filepath.Join(dir, chartFile))
	var drawn struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>g>g>rect"`
	}
	if err := xml.Unmarshal(svg, &drawn); err != nil || len(drawn.Bars) != 7 || drawn.Bars[0].Width != 3*drawn.Bars[1].Width {
		t.Errorf("the chart has bars %v, and error %v", drawn.Bars, err)
	}
}
