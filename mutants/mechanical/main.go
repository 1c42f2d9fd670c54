// Command mechanical mutates the protocol's Go and Lua, operator by operator, and looks for a test
// that fails on each mutant. It records the score, and fails if that is under the goal or if a
// survivor in the kernel has no reason in equivalent.txt.
//
// Run it from the repository's root, as `make mutation` does. It goes on where it was stopped.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/operators"
	"github.com/resicache/resicache-go/mutants/internal/seed"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

// stateDir keeps what earlier runs have learnt. Without it, a run starts afresh.
const stateDir = "out/mutation/"

type options struct {
	jobs, sample  int
	budget, slice time.Duration
	only          *regexp.Regexp
	packages      []string
	survivors     bool
	record        bool
}

func main() {
	var o options
	flag.IntVar(&o.jobs, "jobs", 3*runtime.NumCPU(), "how many tests run at once")
	flag.DurationVar(&o.budget, "budget", 2*time.Second, "the CPU time after which a mutant gets no further test")
	flag.DurationVar(&o.slice, "slice", time.Second, "the CPU time after which a long test is stopped, in whole seconds")
	flag.IntVar(&o.sample, "sample", 100, "try only this `percentage` of the mutants, which the record then says")
	flag.BoolVar(&o.survivors, "survivors", false, "try only the survivors, with tests that they have not met, and record nothing")
	flag.BoolVar(&o.record, "record", true, "record the score")
	flag.Func("only", "try only the mutants whose names match this `regexp`, and record nothing", func(s string) (err error) {
		o.only, err = regexp.Compile(s)
		return err
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./mutants/mechanical [flags] [packages]\nWith packages, it tries only their tests, and records nothing.")
		flag.PrintDefaults()
	}
	flag.Parse()
	o.jobs = max(o.jobs, 1)
	o.packages = flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mechanical:", err)
		os.Exit(1)
	}
}

// partial reports whether the run leaves something out.
func (o options) partial() bool { return o.survivors || o.only != nil || len(o.packages) > 0 }

func run(ctx context.Context, o options) error {
	if o.slice < time.Second || o.sample < 1 || o.sample > 100 {
		return errors.New("-slice must be at least 1s, and -sample from 1 to 100")
	}
	repo, err := record.Open(".")
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(record.Source{Harness: harness, Renew: "make mutation"})
	if err != nil {
		return err
	}
	earlier, err := repo.Load[results.Mutation](results.MutationRecord)
	if err != nil {
		return err
	}
	reasons, err := operators.Equivalent()
	if err != nil {
		return err
	}
	edits, err := operators.All(ctx, ".")
	if err != nil {
		return err
	}
	s, err := newSearch(ctx, o, edits, stamp.Core+stamp.Harness, reasons)
	if err != nil {
		return err
	}
	defer s.close()
	s.remember(edits, earlier[results.LatestMutation].Result.Kills())

	chosen := o.choose(edits)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(o.jobs)
	for _, e := range chosen {
		group.Go(func() error { return s.settle(groupCtx, e) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	result := s.score(slices.DeleteFunc(edits, func(e seed.Edit) bool { return !slices.Contains(chosen, e) }))
	printScores(result)
	if o.partial() {
		return nil
	}
	if o.record {
		err = save(repo, earlier, stamp, result)
	}
	return errors.Join(err, shortfalls(result))
}

// harness is the tests that are tried, and the runner.
var harness = record.Paths{
	"resicache/*_test.go", "resicache/internal/*/*_test.go", "resicache/internal/wire/lua/*_test.go", "model",
	"mutants/mechanical", "mutants/internal/operators", "mutants/internal/seed", "mutants/internal/trial",
}

// choose returns the mutants to try, in the order of their names' checksums. So neighbours are far
// apart, and one learns from the other's kill. And any beginning of the list is a fair sample.
func (o options) choose(edits []seed.Edit) []seed.Edit {
	chosen := slices.SortedFunc(slices.Values(edits), func(a, b seed.Edit) int { return cmp.Compare(trial.Checksum(a.Name), trial.Checksum(b.Name)) })
	chosen = chosen[:len(chosen)*o.sample/100]
	return slices.DeleteFunc(chosen, func(e seed.Edit) bool { return o.only != nil && !o.only.MatchString(e.Name) })
}

// patterns match the packages whose tests are tried.
func (o options) patterns() []string {
	if len(o.packages) > 0 {
		return o.packages
	}
	patterns := []string{"./model/..."}
	for _, target := range operators.Targets {
		patterns = append(patterns, target.Package())
	}
	return patterns
}

func survey(ctx context.Context, b *seed.Bench, o options) ([]*trial.Profile, error) {
	tests, err := trial.List(ctx, b, o.patterns()...)
	if err != nil {
		return nil, err
	}
	fmt.Printf("built %d tests\n", len(tests))
	known, err := trial.OpenJournal[*trial.Profile](stateDir + "tests.jsonl")
	if err != nil {
		return nil, err
	}
	defer known.Close()
	return trial.Survey(ctx, b, tests, known, o.slice, o.jobs)
}
