// Command round tries bugs that were planted blind against all tests of the core and the model, and
// records how many were caught at that first try.
//
// Run it from the repository's root, as `make round` does. It goes on where it was stopped.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/seed"
)

const usage = `usage: go run ./mutants/round [flags] mutants/rounds/NAME.json

The file is a list of objects with the texts name, promise, bug, file, old and new.
old must occur once in file, which is relative to resicache/.`

type options struct {
	jobs          int
	check, record bool
}

func main() {
	var o options
	flag.IntVar(&o.jobs, "jobs", 3*runtime.NumCPU(), "how many tests run at once")
	flag.BoolVar(&o.check, "check", false, "only check that every bug applies and compiles; run no test")
	flag.BoolVar(&o.record, "record", true, "record the score, which is refused if the round has one")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	o.jobs = max(o.jobs, 1)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Arg(0), o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "round:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file string, o options) error {
	name := strings.TrimSuffix(filepath.Base(file), ".json")
	bugs, edits, err := readBugs(".", file)
	if err != nil {
		return err
	}
	repo, err := record.Open(".")
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(record.Source{Harness: harness, FirstTry: true})
	if err != nil {
		return err
	}
	earlier, err := repo.Load[results.Round](results.RoundsRecord)
	if err != nil {
		return err
	}
	if _, found := earlier[name]; found && o.record && !o.check {
		return fmt.Errorf("the round %s has had its first try; to try it again, add -record=false", name)
	}

	bench, err := seed.NewBench(ctx, ".", edits)
	if err != nil {
		return err
	}
	defer bench.Close()
	var names []string
	for _, e := range edits {
		names = append(names, e.Name)
	}
	mutants, err := bench.Mutants(ctx, names)
	if err != nil {
		return err
	}
	if o.check {
		fmt.Printf("all %d bugs apply and compile\n", len(bugs))
		return nil
	}

	s, err := newSearch(ctx, repo, bench, edits, stamp, o.jobs)
	if err != nil {
		return err
	}
	defer s.close()
	round := results.Round{Name: name, Tests: len(s.profiles), Bugs: bugs}
	for i, e := range edits {
		if bugs[i].Kill, err = s.settle(ctx, e, mutants[i]); err != nil {
			return err
		}
		printBug(bugs[i])
	}
	fmt.Printf("%d of %d caught\n", round.Caught(), len(bugs))
	if !o.record {
		return nil
	}
	return repo.Put(results.RoundsRecord, name, stamp, round)
}

// harness is the tests that are tried, and the runner.
var harness = record.Paths{"resicache", "model", "mutants/round", "mutants/internal/seed", "mutants/internal/trial"}

func printBug(b results.PlantedBug) {
	if b.Kill == nil {
		fmt.Printf("%-9s %s\n", "SURVIVED", b.Name)
		return
	}
	fmt.Printf("%-9s %s  by %s.%s\n", b.Kill.How, b.Name, b.Kill.Package, b.Kill.Test)
}
