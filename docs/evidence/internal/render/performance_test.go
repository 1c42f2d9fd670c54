package main

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/speed"
)

// madeUp gives the recorded row of that id the same figures in every column.
func madeUp(id string, names []string, figures ...float64) speed.Row {
	row := must(repository().repo.Load[speed.Row](results.Performance))[id].Result
	row.Run, row.Series = speed.Run{Rounds: 5, Scale: 1}, nil
	for i, name := range names {
		series := speed.Series{Name: name, Rounds: map[string][]float64{}}
		for _, m := range row.Columns {
			series.Rounds[m.Name] = []float64{figures[i] / 2, figures[i], figures[i] * 2}
		}
		row.Series = append(row.Series, series)
	}
	return row
}

func performancePages(t *testing.T, rows ...speed.Row) (page, chart string) {
	e := newRepository(t, nil)
	for _, row := range rows {
		must(0, e.repo.Put(results.Performance, row.ID, record.Stamp{}, row))
	}
	return must(e.execute("performance.md.tmpl")), must(e.execute("performance.svg.tmpl"))
}

func TestPageIsComputedFromTheFigures(t *testing.T) {
	names := []string{speed.Ours, speed.Aside, speed.Aside + speed.Tuned, speed.GoCache, speed.GoCache + speed.Tuned}
	fleets := []string{"2", "8", "32"}
	all := []speed.Row{
		madeUp("hit-256", names, 300e3, 100e3, 200e3, 50e3, 150e3),
		madeUp("getmany-100", []string{speed.Ours, "bare go-redis"}, 900, 1000),
		madeUp(speed.FleetOneWriter, fleets, 2e-6, 8e-6, 32e-6),
		madeUp(speed.FleetManyWriters, fleets, 1e-6, 1e-6, 1e-6),
		madeUp(speed.FleetIdle, fleets, 0.002, 0.008, 0.032),
	}
	all[0].Title = "<b> & co"
	page, svg := performancePages(t, append(all, madeUp("zipf", nil))...)
	for _, want := range []string{
		"1 of 2 are met",
		"| **not met** | 1.50 times: 300k ops/s against 200k (rueidisaside, tuned) | 3.00 times, met |",
		"| met | 0.90 times: 900 ops/s against 1k (bare go-redis) |  |",
		"| ResiCache | 300k (150k to 600k) |",
		"**Failed:** zipf.",
		"adds 1 µs of Redis CPU", "500 µs each, so 2k a second", "take 50% of a core",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(page, "trial run") {
		t.Error("a whole run is called a trial")
	}

	var drawn struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>g>g>rect"`
	}
	if err := xml.Unmarshal([]byte(svg), &drawn); err != nil || len(drawn.Bars) != 7 || drawn.Bars[0].Width != 3*drawn.Bars[1].Width {
		t.Errorf("the chart has bars %v, and error %v", drawn.Bars, err)
	}
}

func TestATrialSaysSo(t *testing.T) {
	trial := madeUp("hit-1", []string{speed.Ours}, 1)
	trial.Run.Rounds = 2
	if page, _ := performancePages(t, trial); !strings.Contains(page, "Do not quote them") {
		t.Errorf("the page does not say that it is from a trial:\n%s", page)
	}
}

func TestHeadlinesLeaveOutNoPeer(t *testing.T) {
	names := []string{speed.Ours, speed.Aside, speed.GoCache, speed.GoCache + ", as shipped", "bare go-redis"}
	for id, want := range map[string][]string{
		"hit-64": {"0.25 times: 100 ops/s against 400 (go-redis/cache, as shipped)"}, // which its goal leaves out
		"zipf": {
			"0.25 times: 100 ops/s against 400 (go-redis/cache, as shipped); stale reads: 350 of 350 against 1,400 of 1,400",
			"0.50 times: 100 ops/s against 200 (rueidisaside); stale reads: 350 of 350 against 700 of 700",
		},
	} {
		r := row{madeUp(id, names, 100, 200, 300, 400, 500)}
		var got []string
		for _, v := range r.Headlines() {
			got = append(got, r.Describe(v))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %q", id, got)
		}
	}
}
