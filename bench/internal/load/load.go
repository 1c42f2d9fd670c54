// Package load runs an operation from many callers, and measures it.
package load

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/resicache/resicache-go/internal/speed"
)

// maxTimedCallers bounds the memory of the histograms.
const maxTimedCallers = 256

// Caller is one goroutine's state.
type Caller struct {
	// Ctx can be cancelled and has no deadline, like an HTTP request's.
	Ctx  context.Context
	Rand *rand.Rand
	// Index numbers the callers. Turn is Index at first, and grows by their
	// count with each operation: no two operations have the same.
	Index, Turn int
	// Thorough asks for a check of the whole value. It is false only under Plan.Sparse.
	Thorough bool

	pcg  rand.PCG
	ops  int
	time *Histogram
	_    [64]byte // keeps callers off each other's cache lines
}

// Plan is a closed loop: each caller begins an operation when its last has returned.
type Plan struct {
	Callers int
	// For is how long callers go on, if Turns is 0. Each runs at least one operation.
	For time.Duration
	// Turns is how many operations there are in all.
	Turns int
	Seed  uint64
	// Sparse is for operations that take no longer than reading the clock twice:
	// one in 64 is timed, and another one in 64 is Thorough.
	Sparse bool
	// Untimed is for a plan whose latencies nobody wants.
	Untimed bool
}

// Report is what a plan measured. The costs are those of the whole process.
type Report struct {
	Ops           int
	Began         time.Time
	Elapsed, CPU  time.Duration
	Allocs, Bytes uint64
	Latency       Histogram
}

// Run stops at the first error, and returns it.
func (p Plan) Run(ctx context.Context, op func(*Caller) error) (*Report, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var stop atomic.Bool
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()

	var ready, running sync.WaitGroup
	start := make(chan struct{})
	callers := make([]Caller, p.Callers)
	for i := range callers {
		c := &callers[i]
		own, cancel := context.WithCancel(ctx)
		defer cancel()
		c.pcg.Seed(p.Seed, uint64(i))
		c.Ctx, c.Rand, c.Index, c.Turn = own, rand.New(&c.pcg), i, i
		if i < maxTimedCallers && !p.Untimed {
			c.time = new(Histogram)
		}
		ready.Add(1)
		running.Go(func() {
			ready.Done()
			<-start
			if err := p.loop(c, &stop, op); err != nil {
				fail(err)
			}
		})
	}
	ready.Wait()

	report := new(Report)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cpu := cpuTime()
	report.Began = time.Now()
	if p.Turns == 0 {
		defer time.AfterFunc(p.For, func() { stop.Store(true) }).Stop()
	}
	close(start)
	running.Wait()
	report.Elapsed, report.CPU = time.Since(report.Began), cpuTime()-cpu
	runtime.ReadMemStats(&after)
	report.Allocs, report.Bytes = after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc
	for i := range callers {
		if report.Ops += callers[i].ops; callers[i].time != nil {
			report.Latency.merge(callers[i].time)
		}
	}
	return report, context.Cause(ctx)
}

func (p Plan) loop(c *Caller, stop *atomic.Bool, op func(*Caller) error) error {
	epoch := time.Now() // Since reads only the monotonic clock
	for p.Turns == 0 || c.Turn < p.Turns {
		timed := c.time != nil && (!p.Sparse || c.ops%64 == 0)
		c.Thorough = !p.Sparse || c.ops%64 == 32
		var began time.Duration
		if timed {
			began = time.Since(epoch)
		}
		if err := op(c); err != nil {
			return err
		}
		if timed {
			c.time.Add(time.Since(epoch) - began)
		}
		c.ops++
		if c.Turn += p.Callers; stop.Load() {
			break
		}
	}
	return nil
}

// Sample returns the report's figures for each operation.
func (r *Report) Sample() speed.Sample {
	ops := float64(r.Ops)
	return speed.Sample{
		speed.Throughput: ops / r.Elapsed.Seconds(),
		speed.P50:        r.Latency.Quantile(0.5).Seconds(),
		speed.P99:        r.Latency.Quantile(0.99).Seconds(),
		speed.P999:       r.Latency.Quantile(0.999).Seconds(),
		speed.Allocs:     float64(r.Allocs) / ops,
		speed.AllocBytes: float64(r.Bytes) / ops,
		speed.ClientCPU:  r.CPU.Seconds() / ops,
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
