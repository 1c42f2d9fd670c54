// Command bench measures ResiCache beside its peers, on Redis servers that it
// starts itself, and saves the record "performance".
//
//	go run .                                  every row, saved
//	go run . -rows '^hit-64$' -rounds 3       prints one row
//	go run . -rows zipf -contenders '^Resi' -round 2s -cpuprofile cpu.out
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"

	"github.com/resicache/resicache-go/bench/internal/rows"
	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/speed"
)

var source = record.Source{
	Harness: record.Paths{"bench", "chaos/server", "examples/shop", "internal/speed", "resicache/otelcache", "!bench/chaospeers", "!*_test.go"},
	Renew:   "make bench",
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parseFlags(args, out)
	if err != nil {
		return err
	}
	selected, err := o.selected()
	switch {
	case err != nil:
		return err
	case o.list:
		for _, row := range selected {
			fmt.Fprintf(out, "%-18s %s\n", row.ID, row.Title)
		}
		return nil
	case !o.save:
		_, err := measure(ctx, o, selected, out)
		return err
	}
	repo, err := record.Open(o.root)
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(source)
	if err != nil {
		return err
	}
	measured, err := measure(ctx, o, selected, out)
	if measured == nil || ctx.Err() != nil {
		return err
	}
	return errors.Join(err, save(repo, stamp, measured))
}

// save keeps the earlier figures of the other rows that still exist.
func save(repo *record.Repo, stamp record.Stamp, measured []speed.Row) error {
	parts, err := repo.Load[speed.Row](results.Performance)
	if err != nil {
		return err
	}
	for _, row := range measured {
		parts[row.ID] = record.Part[speed.Row]{Stamp: stamp, Result: row}
	}
	kept := record.Record[speed.Row]{}
	for place, row := range rows.All() {
		if part, ok := parts[row.ID]; ok {
			part.Result.Place = place
			kept[row.ID] = part
		}
	}
	return repo.Save(results.Performance, kept)
}

// measure goes on after a row fails, which then has no figures: its earlier ones would hide the failure.
func measure(ctx context.Context, o options, selected []rows.Row, out io.Writer) (measured []speed.Row, err error) {
	if err := describe(ctx, &o.run); err != nil {
		return nil, err
	}
	settings := rows.Settings{Run: o.run, Wanted: o.contenders.MatchString, BeforeRounds: func() {}}
	if o.cpuProfile != "" {
		file, err := os.Create(o.cpuProfile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		defer pprof.StopCPUProfile()
		settings.BeforeRounds = sync.OnceFunc(func() { _ = pprof.StartCPUProfile(file) }) // fails only if one is running
	}
	fmt.Fprintf(out, "%s\n%s\n", o.run.Hardware, o.run.Software)
	first := time.Now()
	for _, row := range selected {
		began := time.Now()
		switch figures, failure := row.Measure(ctx, settings); {
		case ctx.Err() != nil:
			return measured, errors.Join(err, ctx.Err())
		case failure != nil:
			fmt.Fprintf(out, "\n== %s FAILED: %v\n", row.ID, failure)
			err = errors.Join(err, fmt.Errorf("%s: %w", row.ID, failure))
			measured = append(measured, speed.Row{Spec: row.Spec})
		case len(figures.Series) > 0:
			measured, err = append(measured, figures), errors.Join(err, figures.Print(out))
			fmt.Fprintf(out, "took %.1f s, %.0f s so far\n", time.Since(began).Seconds(), time.Since(first).Seconds())
		}
	}
	if err == nil && measured == nil {
		err = errors.New("-contenders matches nobody in these rows")
	}
	return measured, errors.Join(err, writeAllocProfile(o.memProfile))
}

func writeAllocProfile(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
