// Command mutants seeds bugs in the core, from outside, and runs the tests that
// should catch them. It fails if one survives or no longer applies. It saves
// the results in the record "mutants", beside those of the mutants that it did not run.
//
// Run it from the repository's root, as `make mutants` does, with the names of
// mutants or with none for all.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

// logDir gets the output of each test.
const logDir = "out/mutants"

func main() {
	jobs := flag.Int("jobs", 2*runtime.NumCPU(), "how many tests run at once")
	timeout := flag.Duration("timeout", 3*time.Minute, "when a test counts as hung, which is no catch")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args(), max(*jobs, 1), *timeout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func choose(names []string) (chosen []catalog.Mutant, _ error) {
	all := catalog.All()
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		i := slices.IndexFunc(all, func(m catalog.Mutant) bool { return m.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no mutant named %q", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func run(ctx context.Context, names []string, jobs int, timeout time.Duration) error {
	began := time.Now()
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	repo, err := record.Open(root)
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(source)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := bench{root, dir, timeout}
	if err := errors.Join(os.MkdirAll(logDir, 0o755), b.prepare(ctx, chosen)); err != nil {
		return err
	}
	fmt.Printf("built in %s\n", time.Since(began).Round(time.Second))

	tried, err := b.try(ctx, chosen, jobs)
	if err != nil {
		return err
	}
	var survivors []error
	for _, r := range tried {
		if r.CaughtBy() == nil {
			survivors = append(survivors, fmt.Errorf("%s SURVIVED; see %s", r.Name, logDir))
		}
	}
	fmt.Printf("%d of %d mutants caught, in %s\n", len(tried)-len(survivors), len(tried), time.Since(began).Round(time.Second))
	return errors.Join(append(survivors, save(repo, stamp, tried))...)
}

// prepare builds the layers that the chosen mutants need. It seeds them all,
// so that Go's build cache serves any choice.
func (b bench) prepare(ctx context.Context, chosen []catalog.Mutant) error {
	if err := b.compiles(ctx, catalog.All()); err != nil {
		return err
	}
	overlay, err := seed(b.root, b.dir, catalog.All())
	if err != nil {
		return err
	}
	var builds errgroup.Group
	for _, l := range layers {
		if slices.ContainsFunc(chosen, func(m catalog.Mutant) bool { return l.test(m) != "" }) {
			builds.Go(func() error { return b.build(ctx, overlay, l) })
		}
	}
	return builds.Wait()
}
