package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/chaos/server"
)

// Options tune a run. The zero value runs every scenario but the two long ones, "soak" and "100-restarts".
type Options struct {
	// Scenarios holds names, or patterns as in path.Match. One that matches nothing is an error.
	Scenarios []string
	// Seed fixes the workload and the choice of faults, though not the scheduling. The default is random.
	Seed uint64
	// Duration is how long a scenario keeps up its faults. The default is 1.5 s.
	Duration time.Duration
	// MinOps makes a scenario with fewer successful operations inconclusive. Workloads always need 300.
	MinOps int
	// Parallel is how many scenarios run at once. They mostly wait, so the default is 4 for each CPU, up to 12.
	// With a Service, which has a database to run too, it is 1 for each CPU.
	Parallel int
	// Launcher runs the servers. The default is redis-server processes, and without those miniredis.
	// Package container has the one for Docker.
	Launcher server.Launcher
	// Dir, if set, receives the history of each scenario that violated P1 or P2.
	Dir string
	// Progress, if set, is called with each result, one call at a time.
	Progress func(result Result, done, total int)
	// Log, if set, receives a line now and then from a long scenario.
	Log func(line string)
	// Rerun, if set, makes the command line that repeats a result.
	Rerun func(subject, scenario string, seed uint64) string

	childArgs []string // make the running binary reach ServeChild
}

func (o Options) withDefaults(subjects ...Subject) (Options, error) {
	if o.Duration < 0 || o.Parallel < 0 || o.MinOps < 0 {
		return o, errors.New("chaos: Duration, Parallel and MinOps must not be negative")
	}
	o.Seed = cmp.Or(o.Seed, 1+rand.Uint64N(1e9))
	o.Duration = cmp.Or(o.Duration, 1500*time.Millisecond)
	if slices.ContainsFunc(subjects, Subject.isService) {
		o.Parallel = cmp.Or(o.Parallel, min(runtime.GOMAXPROCS(0), 12))
	}
	o.Parallel = cmp.Or(o.Parallel, min(4*runtime.GOMAXPROCS(0), 12))
	if o.Launcher == nil {
		o.Launcher = server.Default()
	}
	return o, nil
}

// Run runs the scenarios on each subject. The error is for bad options, servers or a Service that cannot be started,
// and cancellation; verdicts are in the Report, which after a cancellation holds those reached so far.
// A program that calls Run must call ServeChild first.
func Run(ctx context.Context, subjects []Subject, opts Options) (Report, error) {
	opts, err := opts.withDefaults(subjects...)
	if err != nil {
		return Report{}, err
	}
	trials, err := plan(subjects, opts)
	if err != nil {
		return Report{}, err
	}
	report := newReport(opts, time.Now())
	if report.Server, err = serverVersion(ctx, opts.Launcher); err != nil {
		return Report{}, err
	}
	if err := preflight(ctx, subjects, opts); err != nil {
		return Report{}, err
	}

	var (
		group   errgroup.Group
		mu      sync.Mutex
		done    int
		start   = time.Now()
		results = make([]Result, len(trials))
	)
	group.SetLimit(opts.Parallel)
	for i, t := range trials {
		report.Claims[t.subject.Name] = t.subject.Claims
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			result := t.run(ctx)
			trials[i] = nil
			if ctx.Err() != nil {
				return ctx.Err()
			}
			mu.Lock()
			defer mu.Unlock()
			results[i] = result
			if done++; opts.Progress != nil {
				opts.Progress(result, done, len(results))
			}
			return nil
		})
	}
	err = group.Wait()
	for _, result := range results {
		if result.Status != "" {
			report.Results = append(report.Results, result)
		}
	}
	report.Seconds = seconds(time.Since(start))
	return report, err
}

func plan(subjects []Subject, opts Options) ([]*trial, error) {
	scenarios, err := selectScenarios(opts.Scenarios)
	if err != nil {
		return nil, err
	}
	var trials []*trial
	named := map[string]bool{}
	for _, subject := range subjects {
		if subject, err = subject.withDefaults(); err != nil {
			return nil, err
		}
		if named[subject.Name] {
			return nil, fmt.Errorf("chaos: two subjects are named %s", subject.Name)
		}
		named[subject.Name] = true
		for _, scenario := range scenarios {
			unasked := scenario.OnlyServices && !subject.isService() && !slices.Contains(opts.Scenarios, scenario.Name)
			if subject.runs(scenario.Name) && !unasked {
				trials = append(trials, &trial{subject: subject, scenario: scenario, opts: opts})
			}
		}
	}
	return trials, nil
}

func newReport(opts Options, start time.Time) Report {
	return Report{
		Started: start.UTC().Truncate(time.Second), Seed: opts.Seed, Launcher: fmt.Sprint(opts.Launcher), Claims: map[string]string{},
		Machine: fmt.Sprintf("%s/%s, %d CPUs, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version()),
	}
}

func serverVersion(ctx context.Context, launcher server.Launcher) (string, error) {
	d, err := server.Start(ctx, server.Options{Launcher: launcher})
	if err != nil {
		return "", err
	}
	version, err := d.Version(ctx)
	return version, errors.Join(err, d.Close())
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()/100) / 10 }
