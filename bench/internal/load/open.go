package load

import (
	"context"
	"sync"
	"time"
)

// Arrivals is an open loop: operations begin at a steady rate, whether or not earlier ones have returned.
type Arrivals struct {
	PerSecond float64
	For       time.Duration
	Deadline  time.Duration // of each operation
}

// Ending is how one operation ended.
type Ending struct {
	At time.Duration // since the first was due
	// Took runs from when the operation was due, so a generator that falls behind hides no delay.
	Took time.Duration
	Err  error
}

// Run numbers the operations from 0, and returns once all have ended.
func (a Arrivals) Run(ctx context.Context, op func(ctx context.Context, turn int) error) ([]Ending, error) {
	endings := make([]Ending, int(a.PerSecond*a.For.Seconds()))
	start := time.Now()
	var running sync.WaitGroup
	for turn := 0; turn < len(endings) && ctx.Err() == nil; turn++ {
		due := start.Add(time.Duration(float64(turn) * float64(time.Second) / a.PerSecond))
		time.Sleep(time.Until(due))
		running.Go(func() {
			ctx, cancel := context.WithDeadline(ctx, due.Add(a.Deadline))
			defer cancel()
			err := op(ctx, turn)
			endings[turn] = Ending{At: time.Since(start), Took: time.Since(due), Err: err}
		})
	}
	running.Wait()
	return endings, ctx.Err()
}
