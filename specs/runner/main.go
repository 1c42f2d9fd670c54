// Command runner model-checks every config in specs/tla with TLC. It fails on
// any result that a config does not expect. It saves the runs in the record "specs".
//
// Run it from the repository's root, as `make tla` does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

type options struct {
	deep, changed bool
	only          *regexp.Regexp
	jobs          int
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.BoolVar(&o.deep, "deep", false, "run the deep-* configs instead of the others")
	flag.BoolVar(&o.changed, "changed", false, "skip configs whose recorded run is of the same text, comments aside")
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
type checker func(ctx context.Context, c tla.Config) (string, error)

// check runs the chosen configs. One that fails loses its place in the record.
func check(ctx context.Context, root string, o options, modelCheck checker, log io.Writer) error {
	configs, err := tla.Load(root)
	if err != nil {
		return err
	}
	repo, err := record.Open(root)
	if err != nil {
		return err
	}
	runs, err := repo.Load[results.Spec](results.Specs)
	if err != nil {
		return err
	}
	maps.DeleteFunc(runs, func(name string, run record.Part[results.Spec]) bool {
		return !slices.ContainsFunc(configs, func(c tla.Config) bool { return c.Name == name && c.Expect == run.Result.Result })
	})
	chosen := slices.DeleteFunc(slices.Clone(configs), func(c tla.Config) bool {
		run, recorded := runs[c.Name]
		return c.Deep() != o.deep || !o.only.MatchString(c.Name) || o.changed && recorded && repo.Current(run.Stamp)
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
			stamp, err := repo.Stamp(sourceOf(c))
			if err != nil {
				return err
			}
			began := time.Now()
			output, err := modelCheck(ctx, c)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			var r results.Spec
			if err == nil {
				r, err = judge(c, output)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				delete(runs, c.Name)
				failures = append(failures, fmt.Errorf("%s: %w", c.Name, err))
				_, err = fmt.Fprintf(log, "FAIL  %s\n%s\n", c.Name, output)
				return err
			}
			runs[c.Name] = record.Part[results.Spec]{Stamp: stamp, Result: r}
			_, err = fmt.Fprintf(log, "ok    %-50s %-34s %9d states %6.1fs\n", c.Name, r.Result, r.States, time.Since(began).Seconds())
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%d of %d configs as expected, in %s\n", len(chosen)-len(failures), len(chosen), time.Since(began).Round(time.Second))
	return errors.Join(append(failures, err, repo.Save(results.Specs, runs))...)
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
