// Command runner model-checks every config in specs/tla with TLC. It fails on
// any result that a config does not expect. Otherwise it records the runs in
// specs/runs.json and rewrites the tables of docs/evidence/specs.md.
//
// Run it from the repository's root, as `make tla` does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

type options struct {
	deep, changed bool
	only          *regexp.Regexp
	jobs          int
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.BoolVar(&o.deep, "deep", false, "run the deep-* configs instead of the others")
	flag.BoolVar(&o.changed, "changed", false, "skip configs whose recorded run is current")
	flag.IntVar(&o.jobs, "jobs", min(runtime.NumCPU(), 4), "how many TLC processes run at once")
	flag.Func("only", "run only the configs whose Spec/name matches this `regexp`", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	jar, err := findJar(ctx)
	if err == nil {
		err = check(ctx, ".", o, tlc{jar}.run, os.Stdout)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tla:", err)
		os.Exit(1)
	}
}

// checker model-checks one config, and returns the checker's output.
type checker func(ctx context.Context, c config) (string, error)

// check runs the chosen configs. One that fails loses its place in the record.
func check(ctx context.Context, root string, o options, modelCheck checker, log io.Writer) error {
	configs, err := loadConfigs(root)
	if err != nil {
		return err
	}
	runs, err := loadRecord(root)
	if err != nil {
		return err
	}
	runs.keepCurrent(configs)
	chosen := slices.DeleteFunc(slices.Clone(configs), func(c config) bool {
		_, recorded := runs[c.name]
		return c.deep() != o.deep || !o.only.MatchString(c.name) || o.changed && recorded
	})
	if len(chosen) == 0 && !o.changed {
		return fmt.Errorf("no config matches %q", o.only)
	}

	var mu sync.Mutex
	var failures []error
	var group errgroup.Group
	group.SetLimit(max(o.jobs, 1))
	began := time.Now()
	for _, c := range chosen {
		group.Go(func() error {
			began := time.Now()
			output, err := modelCheck(ctx, c)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			var r run
			if err == nil {
				r, err = judge(c, output)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				delete(runs, c.name)
				failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
				_, err = fmt.Fprintf(log, "FAIL  %s\n%s\n", c.name, output)
				return err
			}
			runs[c.name] = r
			_, err = fmt.Fprintf(log, "ok    %-50s %-34s %9d states %6.1fs\n", c.name, r.Result, r.States, time.Since(began).Seconds())
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%d of %d configs as expected, in %s\n", len(chosen)-len(failures), len(chosen), time.Since(began).Round(time.Second))
	return errors.Join(append(failures, err, runs.save(root), writePage(root, configs, runs))...)
}
