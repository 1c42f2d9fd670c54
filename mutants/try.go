package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

// try runs each test with no mutant, where it must pass, and under each mutant that names it.
func (b bench) try(ctx context.Context, mutants []catalog.Mutant, jobs int) ([]results.Mutant, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(jobs)
	tried := make([]results.Mutant, len(mutants))
	controlled := map[string]bool{}
	for i, m := range mutants {
		tried[i] = resultOf(m)
		for _, l := range layers {
			test := l.test(m)
			if test == "" {
				continue
			}
			if !controlled[test] {
				controlled[test] = true
				group.Go(func() error {
					v, err := b.trial(ctx, l, test, "")
					if err == nil && v != passed {
						err = fmt.Errorf("%s is missing, skipped (is redis-server installed?) or fails unmutated; see %s", test, logName("", l, test))
					}
					return err
				})
			}
			t := tried[i].Trials[l.name]
			group.Go(func() error {
				v, err := b.trial(ctx, l, test, m.Name)
				t.Verdict = string(v)
				return err
			})
		}
	}
	return tried, group.Wait()
}

func (b bench) trial(ctx context.Context, l layer, test, mutant string) (verdict, error) {
	began := time.Now()
	output, failed := b.run(ctx, l, test, mutant)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	v, finding := l.judge(test, output, failed)
	if mutant != "" || v != passed {
		fmt.Printf("%-30s %-7s %-7s %5.1fs %s %.150s\n", mutant, l.name, v, time.Since(began).Seconds(), test, finding)
	}
	return v, os.WriteFile(logName(mutant, l, test), []byte(output), 0o644)
}

func logName(mutant string, l layer, test string) string {
	if mutant == "" {
		mutant = "unmutated-" + strings.ReplaceAll(test, "/", "-")
	}
	return filepath.Join(logDir, mutant+"."+l.name+".log")
}
