package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
	"github.com/resicache/resicache-go/mutants/internal/seed"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

// unmutated stands for no mutant, in what is printed and in the names of logs.
const unmutated = "unmutated"

// try runs each test with no mutant, where it must pass, and under each mutant that names it.
func try(ctx context.Context, bench *seed.Bench, mutants []catalog.Mutant, layers []layer, o options) ([]results.Mutant, error) {
	variants, err := bench.Mutants(ctx, namesOf(mutants))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(logDir, 0o755); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(o.jobs)
	tried := make([]results.Mutant, len(mutants))
	controlled := map[string]bool{}
	for i, m := range mutants {
		tried[i] = resultOf(m, layers)
		for _, l := range layers {
			t := tried[i].Trials[l.name]
			if t == nil {
				continue
			}
			if !controlled[t.Test] {
				controlled[t.Test] = true
				group.Go(func() error { return l.control(ctx, bench, t.Test, o) })
			}
			group.Go(func() error {
				v, err := l.run(ctx, variants[i], m.Name, t.Test, o)
				t.Verdict = string(v)
				return err
			})
		}
	}
	return tried, group.Wait()
}

func namesOf(mutants []catalog.Mutant) (names []string) {
	for _, m := range mutants {
		names = append(names, m.Name)
	}
	return names
}

func (l layer) control(ctx context.Context, bench *seed.Bench, test string, o options) error {
	v, err := l.run(ctx, bench.Original(), unmutated, test, o)
	if err == nil && v != passed {
		err = fmt.Errorf("%s is missing, skipped (is redis-server installed?) or fails unmutated; see %s", test, logName(unmutated, test))
	}
	return err
}

func (l layer) run(ctx context.Context, variant seed.Variant, mutant, test string, o options) (verdict, error) {
	outcome, err := trial.Run(ctx, variant, trial.Test{Package: l.dir, Name: test}, trial.Options{CPU: o.timeout, Wall: o.timeout, Flags: l.flags})
	if err != nil {
		return "", err
	}
	v, finding := l.judge(test, outcome)
	fmt.Printf("%-30s %-7s %-7s %5.1fs of CPU  %s %.150s\n", mutant, l.name, v, outcome.CPU.Seconds(), test, finding)
	return v, os.WriteFile(logName(mutant, test), []byte(outcome.Output), 0o644)
}

func logName(mutant, test string) string {
	return filepath.Join(logDir, mutant+"."+strings.ReplaceAll(test, "/", "-")+".log")
}
