package load

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"
)

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	for unit := time.Nanosecond; unit <= time.Second; unit *= 10 {
		var h Histogram
		for i := range time.Duration(1000) {
			h.Add((i + 1) * unit)
		}
		for _, q := range []float64{0.001, 0.5, 0.99, 1} {
			if got, want := float64(h.Quantile(q)), q*1000*float64(unit); math.Abs(got-want) > want/100 {
				t.Errorf("quantile %v is %v ns, want %v", q, got, want)
			}
		}
	}
}

func TestEachTurnIsTakenOnce(t *testing.T) {
	var taken [100]atomic.Int32
	report, err := Plan{Callers: 7, Turns: len(taken)}.Run(t.Context(), func(c *Caller) error {
		taken[c.Turn].Add(1)
		return nil
	})
	if err != nil || report.Ops != len(taken) {
		t.Fatalf("%d operations, error %v", report.Ops, err)
	}
	for turn := range taken {
		if n := taken[turn].Load(); n != 1 {
			t.Errorf("turn %d was taken %d times", turn, n)
		}
	}
}

func TestAnErrorStopsEveryCaller(t *testing.T) {
	wrong := errors.New("wrong value")
	_, err := Plan{Callers: 4, For: time.Hour}.Run(t.Context(), func(c *Caller) error {
		if c.Turn == 41 {
			return wrong
		}
		return nil
	})
	if !errors.Is(err, wrong) {
		t.Errorf("got %v", err)
	}
}
