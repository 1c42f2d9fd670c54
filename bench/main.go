// Command bench measures ResiCache beside its peers, on Redis servers that it
// starts itself, and writes docs/evidence/performance.md.
//
//	go run .                                  every row; rewrites the page
//	go run . -rows '^hit-64$' -rounds 3       prints one row
//	go run . -rows zipf -contenders '^Resi' -round 2s -cpuprofile cpu.out
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/resicache/resicache-go/bench/internal/page"
	"github.com/resicache/resicache-go/bench/internal/result"
	"github.com/resicache/resicache-go/bench/internal/rows"
)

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
	case o.redraw:
		return publish(o, nil, nil, out)
	}
	measured, err := measure(ctx, o, selected, out)
	if !o.save || measured == nil || ctx.Err() != nil {
		return err
	}
	return errors.Join(err, publish(o, selected, measured, out))
}

// publish merges rows into the saved figures, and redraws the page.
func publish(o options, tried []rows.Row, measured []result.Row, out io.Writer) error {
	figures := filepath.Join(o.dir, "data", "performance.json")
	saved, err := result.Load(figures)
	if err != nil && (o.redraw || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	for _, row := range tried { // earlier figures of a row would hide that it failed
		saved = slices.DeleteFunc(saved, func(old result.Row) bool { return old.ID == row.ID })
	}
	var ids []string
	for _, row := range rows.All() {
		ids = append(ids, row.ID)
	}
	merged := result.Merge(ids, saved, measured)
	if err := os.MkdirAll(filepath.Dir(figures), 0o755); err != nil {
		return err
	}
	if err := errors.Join(result.Save(figures, merged), page.Write(o.dir, ids, merged)); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nwrote %s\n", filepath.Join(o.dir, page.File))
	return nil
}

// measure goes on after a row fails, and returns the rows that did not.
func measure(ctx context.Context, o options, selected []rows.Row, out io.Writer) (measured []result.Row, err error) {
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
		case len(figures.Series) > 0:
			measured, err = append(measured, figures), errors.Join(err, page.Print(out, figures))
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
