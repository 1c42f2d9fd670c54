package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/linearizability"
)

const checkUsage = `Usage: %s check [flags] [FILE...]

Checks each JSON Lines file as one history, and explains what it finds. With no file, or -, it reads standard input.
Exit status: 0 passed, 1 a promise was violated, 2 bad flags or a bad file, 3 inconclusive, 130 interrupted.

  {"client":1,"kind":"update","key":"shop:1","value":"a","outcome":"ok","call":10,"commit":12,"return":15}
  {"client":2,"kind":"read","key":"shop:1","value":"a","outcome":"ok","call":16,"return":18}

kind is read, write, update, invalidate or clear; outcome is ok, failed or unknown; commit is optional.

`

const standardInput = "-"

type checkSettings struct {
	linearizability.Options
	promises []chaos.Promise
	unit     time.Duration
	dir      string
	files    []string
}

func (c Command) parseCheck(args []string, stderr io.Writer) (s checkSettings, err error) {
	flags := flag.NewFlagSet(c.Name+" check", flag.ContinueOnError)
	flags.Func("promise", "`P1`, P2 or P1,P2 (default: P1, and P2 on the keys whose writes are all updates)", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			promise := chaos.Promise(strings.ToUpper(strings.TrimSpace(name)))
			if promise != chaos.Fresh && promise != chaos.Linearizable {
				return errors.New("a history shows only P1 (fresh) and P2 (linearizable)")
			}
			s.promises = append(s.promises, promise)
		}
		return nil
	})
	flags.Func("unit", "the `unit` of the stamps, if the file gives none: ns, us, ms or s; it only adds times to the report", func(text string) (err error) {
		s.unit, err = linearizability.ParseUnit(text)
		return err
	})
	flags.IntVar(&s.MinOps, "min-ops", 1, "a history with fewer successful operations is inconclusive")
	flags.DurationVar(&s.Timeout, "timeout", time.Minute, "how long one promise may take on one history")
	flags.StringVar(&s.dir, "out", "out/check", "the `directory` for report.html, report.json and junit.xml")
	if s.files, err = parseFlags(flags, fmt.Sprintf(checkUsage, c.Name), args, stderr); err != nil {
		return s, err
	}
	if s.MinOps < 1 || s.Timeout <= 0 {
		return s, errors.New("-min-ops and -timeout must be positive")
	}
	if len(s.files) == 0 {
		if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return s, errors.New("name a history file, or pipe one in (-h shows the format)")
		}
		s.files = []string{standardInput}
	}
	return s, nil
}

func (c Command) check(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	s, err := c.parseCheck(args, stderr)
	if err != nil {
		return ExitUsage, err
	}
	start := time.Now()
	outcome := chaos.Report{Started: start.UTC().Truncate(time.Second)}
	for _, path := range s.files {
		checked := make(chan checkedFile, 1)
		go func() { checked <- s.checkFile(path) }() // neither reading a pipe nor a check can be interrupted
		select {
		case <-ctx.Done():
			return ExitInterrupted, ctx.Err()
		case file := <-checked:
			if file.err != nil {
				return ExitUsage, file.err
			}
			file.print(stdout)
			outcome.Results = append(outcome.Results, file.Result)
		}
	}
	outcome.Seconds = time.Since(start).Round(100 * time.Millisecond).Seconds()
	if err := report.Save(s.dir, outcome); err != nil {
		return ExitUsage, err
	}
	fmt.Fprintf(stdout, "\ncheck: %s; see %s\n", outcome.Summary(), filepath.Join(s.dir, "report.html"))
	switch {
	case outcome.Count(chaos.Violated) > 0:
		return ExitViolated, nil
	case outcome.Failed():
		return ExitInconclusive, nil
	}
	return ExitPassed, nil
}

type checkedFile struct {
	chaos.Result
	ignored []string
	err     error
}

func (s checkSettings) checkFile(path string) checkedFile {
	name, in := "standard input", os.Stdin
	if path != standardInput {
		file, err := os.Open(path)
		if err != nil {
			return checkedFile{err: err}
		}
		defer file.Close()
		name, in = path, file
	}
	var result chaos.Result
	history, err := linearizability.Parse(in, s.unit)
	if err == nil {
		result, err = chaos.CheckHistory(name, history, s.Options, s.promises...)
	}
	if err != nil {
		return checkedFile{err: fmt.Errorf("%s: %s", name, strings.TrimPrefix(err.Error(), linearizability.ErrInvalid.Error()+": "))}
	}
	return checkedFile{Result: result, ignored: history.Ignored}
}

func (f checkedFile) print(w io.Writer) {
	fmt.Fprintf(w, "%s: %s (operations that succeeded: %d; %s)\n", f.Scenario, f.Verdict(), f.Ops, f.Measured())
	if len(f.ignored) > 0 {
		fmt.Fprintf(w, "    ignored fields: %.40q\n", f.ignored)
	}
	for line := range strings.Lines(f.Details()) {
		fmt.Fprintln(w, "    "+strings.TrimSuffix(line, "\n"))
	}
}
