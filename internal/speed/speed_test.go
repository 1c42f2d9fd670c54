package speed

import (
	"testing"
)

func rowOf(m Metric, rounds map[string][]float64) (row Row) {
	for name, values := range rounds {
		row.Series = append(row.Series, Series{name, map[string][]float64{m.Name: values}})
	}
	return row
}

func TestGoalsAreJudgedAgainstTheBestRival(t *testing.T) {
	rounds := map[string][]float64{Ours: {1, 20, 900}, "low": {10}, "high": {40}}
	both := []string{"low", "high"}
	for _, c := range []struct {
		goal   Goal
		status Status
		rival  string
	}{
		{Goal{Metric: Throughput, Bound: 0.5, Rivals: both}, Met, "high"},
		{Goal{Metric: Throughput, Bound: 0.51, Rivals: both}, NotMet, "high"},
		{Goal{Metric: RedisCPU, Bound: 2, Rivals: both}, Met, "low"},
		{Goal{Metric: RedisCPU, Bound: 1.9, Rivals: both}, NotMet, "low"},
		{Goal{Metric: Throughput, Bound: 1, Rivals: []string{"absent", "low"}}, NotJudged, "low"},
		{Goal{Metric: Allocs, Bound: 100, Of: "absent"}, NotJudged, ""},
		{Goal{Metric: Allocs, Bound: 20}, Met, ""},
		// One bad round must not hide behind the median.
		{Goal{Metric: Metric{"loads", Most}, Bound: 899}, NotMet, ""},
		{Goal{Metric: Metric{"stale", Total}, Bound: 920}, NotMet, ""},
	} {
		if v := rowOf(c.goal.Metric, rounds).Judge(c.goal); v.Status != c.status || v.Rival != c.rival {
			t.Errorf("%+v: %s against %q", c.goal, v.Status, v.Rival)
		}
	}
}

func TestFormat(t *testing.T) {
	for want, got := range map[string]string{
		"312k": Rate.Format(312_400), "1M": Rate.Format(999_900), "100": Rate.Format(100),
		"1.25 µs": Seconds.Format(1.25e-6), "2 s": Seconds.Format(2), "16 KiB": Bytes.Format(16 << 10),
		"1.02%": Share.Format(0.0102), "0": Mean.Format(0.0001), "1,000,000": Total.Format(1e6),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
