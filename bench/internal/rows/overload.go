package rows

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/figure"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

const (
	overloadLoadTime, overloadDeadline = 200 * time.Millisecond, time.Second
	// capacity is the loads a second that the default MaxLoads allows.
	capacity = 64 * float64(time.Second/overloadLoadTime)
	// Reads are counted only once a queue has had time to form, and its first callers to expire.
	overloadWarmUp, overloadWindow = 2 * overloadDeadline, 4 * time.Second
)

var (
	// offeredLoads are multiples of the capacity.
	offeredLoads = []float64{0.5, 1, 1.6, 2, 5, 10}

	answeredRate = speed.Metric{Name: "answered/s", Unit: speed.Rate}
	refusedRate  = speed.Metric{Name: "refused early/s", Unit: speed.Rate}
	timedOutRate = speed.Metric{Name: "timed out/s", Unit: speed.Rate}
	refusalP50   = speed.Metric{Name: "p50 of a refusal", Unit: speed.Seconds}
	refusalP99   = speed.Metric{Name: "p99 of a refusal", Unit: speed.Seconds}
)

func overloadRows() []Row {
	return section("Overload",
		newRow("overload", "Answered reads against offered load",
			"Each read is of a new key, and has a deadline of 1 s. A load takes 200 ms, so the default limit of 64 loads gives a capacity of 320 a second. "+
				"Reads begin at a steady rate for 6 s, whether or not earlier ones have returned, and those that end in the last 4 s are counted. "+
				"An early refusal is `ErrOverloaded` before the deadline; p50 and p99 are those of the answered reads. Run once.",
			standalone(overloaded), keepsAnswering(1.6), keepsAnswering(10),
		).with(answeredRate, refusedRate, timedOutRate, speed.P50, speed.P99, refusalP50, refusalP99).runOnce(),
	)
}

func offering(times float64) string {
	return fmt.Sprintf("%g × capacity, %s reads/s", times, figure.Grouped(int(times*capacity)))
}

func keepsAnswering(times float64) speed.Goal {
	return speed.Goal{
		Text:   fmt.Sprintf("80%% of the capacity is answered at %g times the capacity", times),
		Metric: answeredRate, Bound: 0.8 * capacity, Of: variant(offering(times)),
	}
}

func overloaded(s *site) error {
	values := newTable(s.scaled(usualKeys), newShop)
	var texts []string
	for _, times := range offeredLoads {
		texts = append(texts, offering(times))
	}
	return s.variants(texts, func(i int, name string) error {
		o := newOrigin(s, func(key int) (shop, error) {
			time.Sleep(overloadLoadTime)
			return values.read(key)
		})
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{})
		s.enter(name, func() (speed.Sample, error) {
			window := time.Duration(s.Scale * float64(overloadWindow))
			arrivals := load.Arrivals{PerSecond: offeredLoads[i] * capacity, For: overloadWarmUp + window, Deadline: overloadDeadline}
			endings, err := arrivals.Run(s.ctx, func(ctx context.Context, key int) error { return values.get(ctx, cache, key, true) })
			if err != nil {
				return nil, err
			}
			return tally(endings, overloadWarmUp, window)
		})
		return err
	})
}

// tally counts the reads that ended in a window. Any failure but a refusal or a timeout is an error, whenever it came.
func tally(endings []load.Ending, from, window time.Duration) (speed.Sample, error) {
	var answers, refusals load.Histogram
	sample := speed.Sample{answeredRate: 0, refusedRate: 0, timedOutRate: 0}
	each := 1 / window.Seconds()
	for _, e := range endings {
		refused := errors.Is(e.Err, resicache.ErrOverloaded)
		switch {
		case e.Err != nil && !refused && !errors.Is(e.Err, context.DeadlineExceeded):
			return nil, e.Err
		case e.At < from || e.At >= from+window:
		case e.Took >= overloadDeadline || e.Err != nil && !refused:
			sample[timedOutRate] += each
		case refused:
			sample[refusedRate] += each
			refusals.Add(e.Took)
		default:
			sample[answeredRate] += each
			answers.Add(e.Took)
		}
	}
	if sample[answeredRate] > 0 {
		sample[speed.P50] = answers.Quantile(0.5).Seconds()
		sample[speed.P99] = answers.Quantile(0.99).Seconds()
	}
	if sample[refusedRate] > 0 {
		sample[refusalP50] = refusals.Quantile(0.5).Seconds()
		sample[refusalP99] = refusals.Quantile(0.99).Seconds()
	}
	return sample, nil
}
