package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

// checker model-checks one config, and returns the checker's output.
type checker func(ctx context.Context, c tla.Config) (string, error)

// recorder saves each result as it comes, so that an interrupted run loses only the configs under way.
type recorder struct {
	repo *record.Repo
	log  io.Writer

	mu       sync.Mutex
	runs     record.Record[results.Spec]
	failures []error
}

// check runs the chosen configs and their variants. One that fails loses its place in the record.
func check(ctx context.Context, root string, o options, modelCheck checker, log io.Writer) error {
	configs, err := tla.Load(root)
	if err != nil {
		return err
	}
	configs = tla.WithVariants(configs)
	r, err := newRecorder(root, configs, log)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(configs, func(c tla.Config) bool { return !o.selects(c) || o.changed && r.isCurrent(c) })
	if len(chosen) == 0 && !o.changed {
		return fmt.Errorf("no config matches %q", o.only)
	}

	var group errgroup.Group
	group.SetLimit(max(o.jobs, 1))
	began := time.Now()
	for _, c := range chosen {
		group.Go(func() error { return r.run(ctx, c, modelCheck) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; the finished runs are saved, and -changed goes on with the rest", err)
	}
	_, err = fmt.Fprintf(log, "%d of %d configs as expected, in %s\n", len(chosen)-len(r.failures), len(chosen), time.Since(began).Round(time.Second))
	return errors.Join(append(r.failures, err)...)
}

// newRecorder drops the runs that no config asks for any more.
func newRecorder(root string, configs []tla.Config, log io.Writer) (*recorder, error) {
	repo, err := record.Open(root)
	if err != nil {
		return nil, err
	}
	runs, err := repo.Load[results.Spec](results.Specs)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(runs, func(name string, run record.Part[results.Spec]) bool {
		return !slices.ContainsFunc(configs, func(c tla.Config) bool {
			return c.Name == name && c.Asks(run.Result.Result, run.Result.Bounds)
		})
	})
	return &recorder{repo: repo, log: log, runs: runs}, repo.Save(results.Specs, runs)
}

func (r *recorder) isCurrent(c tla.Config) bool {
	run, recorded := r.runs[c.Name]
	return recorded && r.repo.Current(run.Stamp)
}

// run returns an error only if it could not record the outcome.
func (r *recorder) run(ctx context.Context, c tla.Config, modelCheck checker) error {
	stamp, err := r.repo.Stamp(sourceOf(c))
	if err != nil {
		return err
	}
	began := time.Now()
	output, failure := modelCheck(ctx, c)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var result results.Spec
	if failure == nil {
		result, failure = judge(c, output)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if failure != nil {
		delete(r.runs, c.Name)
		r.failures = append(r.failures, fmt.Errorf("%s: %w", c.Name, failure))
		_, err = fmt.Fprintf(r.log, "FAIL  %s\n%s\n", c.Name, output)
	} else {
		r.runs[c.Name] = record.Part[results.Spec]{Stamp: stamp, Result: result}
		_, err = fmt.Fprintf(r.log, "ok    %-60s %-34s %9d states %6.1fs\n", c.Name, result.Result, result.States, time.Since(began).Seconds())
	}
	return errors.Join(err, r.repo.Save(results.Specs, r.runs))
}

func sourceOf(c tla.Config) record.Source {
	source := record.Source{WithoutGo: true, Renew: "make tla TLA_FLAGS=-changed"}
	if c.Deep() {
		source.Renew = "make tla-deep TLA_FLAGS=-changed"
	}
	for _, file := range c.Files {
		source.Harness = append(source.Harness, path.Join(tla.Dir, file))
	}
	return source
}
