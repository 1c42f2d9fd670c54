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
	"strings"
	"syscall"
	"time"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// logDir gets the output of each test.
const logDir = "out/mutants"

type options struct {
	jobs    int
	timeout time.Duration
	layer   string
	record  bool
}

func main() {
	var o options
	flag.IntVar(&o.jobs, "jobs", 2*runtime.NumCPU(), "how many tests run at once")
	flag.DurationVar(&o.timeout, "timeout", 10*time.Minute, "when a test counts as hung, which is no catch")
	flag.StringVar(&o.layer, "layer", "", "try only this layer, in which a mutant may then survive")
	flag.BoolVar(&o.record, "record", true, "record the results")
	flag.Parse()
	o.jobs = max(o.jobs, 1)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args(), o)
	stop()
	if err != nil {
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

func editsOf(root string, mutants []catalog.Mutant) (edits []seed.Edit, _ error) {
	var failures []error
	for _, m := range mutants {
		e, err := seed.Locate(root, m.Name, m.File, m.Old, m.New)
		if err == nil {
			err = seed.Check(root, e)
		}
		edits = append(edits, e)
		failures = append(failures, err)
	}
	return edits, errors.Join(failures...)
}

func run(ctx context.Context, names []string, o options) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	layers, err := chooseLayers(o.layer)
	if err != nil {
		return err
	}
	repo, err := record.Open(".")
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(source)
	if err != nil {
		return err
	}
	// All are seeded, so that Go's build cache serves any choice.
	edits, err := editsOf(".", catalog.All())
	if err != nil {
		return err
	}
	bench, err := seed.NewBench(ctx, ".", edits)
	if err != nil {
		return err
	}
	defer bench.Close()
	tried, err := try(ctx, bench, chosen, layers, o)
	if err != nil {
		return err
	}
	if o.record {
		err = save(repo, stamp, tried, o.layer)
	}
	return errors.Join(err, report(tried, o))
}

// report prints the score, and returns an error if a mutant got past all its layers.
func report(tried []results.Mutant, o options) error {
	tried = slices.DeleteFunc(slices.Clone(tried), func(r results.Mutant) bool { return len(r.Trials) == 0 })
	var survivors []string
	for _, r := range tried {
		if r.CaughtBy() == nil {
			survivors = append(survivors, r.Name)
		}
	}
	fmt.Printf("%d of %d mutants caught\n", len(tried)-len(survivors), len(tried))
	if survivors == nil {
		return nil
	}
	fmt.Println("SURVIVED:", strings.Join(survivors, " "))
	if o.layer != "" {
		return nil
	}
	return fmt.Errorf("%d survived; see %s", len(survivors), logDir)
}
