// Package cli is the chaos command, for any set of subjects.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/chaos/server"
)

// The exit statuses.
const (
	ExitPassed       = 0
	ExitViolated     = 1   // a subject broke a promise that it makes
	ExitUsage        = 2   // bad flags, or servers that cannot be started
	ExitInconclusive = 3   // nothing was violated, but something was not checked that had to be
	ExitInterrupted  = 130 // SIGINT or SIGTERM
)

// Command describes a chaos command.
type Command struct {
	// Name is what one types to run it. Rerun lines start with it.
	Name string
	// Subjects are those that -subject chooses from.
	Subjects []chaos.Subject
	// Default is the value of -subject when it is not given. Empty means all.
	Default string
	// Docker, if set, makes the launcher for an image; "" asks for its default one.
	Docker func(image string) server.Launcher
}

// Main runs the command, and exits. Call it first thing in main: the suite's child processes start there too.
func (c Command) Main() {
	logging.Disable() // go-redis would log every fault
	chaos.ServeChild(c.Subjects...)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends it at once
	os.Exit(c.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs the command with args, and returns its exit status.
func (c Command) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	status, err := c.dispatch(ctx, args, stdout, stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return ExitPassed
	case ctx.Err() != nil && status != ExitPassed && !errors.Is(err, errNeverFired): // a signal is the usual end of the proxy
		status, err = ExitInterrupted, errors.New("interrupted; all that it started is stopped")
	}
	if err != nil {
		fmt.Fprintf(stderr, "%s: %v\n", c.Name, err)
	}
	return status
}

func (c Command) run(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	s, err := c.parse(args, stderr)
	if err != nil {
		return ExitUsage, err
	}
	return c.runSuite(ctx, s, stdout, stderr)
}

func (c Command) runSuite(ctx context.Context, s settings, stdout, stderr io.Writer) (status int, err error) {
	if s.list {
		return ExitPassed, c.list(stdout)
	}
	if err := os.MkdirAll(s.Dir, 0o755); err != nil { // now, not after the run
		return ExitUsage, err
	}
	if s.Launcher, err = c.launcher(ctx, s, stderr); err != nil {
		return ExitUsage, err
	}
	s.Scenarios = strings.Split(s.scenarios, ",")
	s.Log = func(line string) { fmt.Fprintln(stdout, line) }
	s.Progress = func(r chaos.Result, done, total int) { progress(stdout, r, done, total) }

	outcome, err := chaos.Run(ctx, s.subjects, s.Options)
	if err != nil && len(outcome.Results) == 0 {
		return ExitUsage, err
	}
	if err := report.Save(s.Dir, outcome); err != nil {
		return ExitUsage, err
	}
	if len(s.subjects) == 1 {
		listNotApplicable(stdout, outcome.Results)
	}
	fmt.Fprintf(stdout, "\n%s (%s), seed %d, %.0f s; see %s\nchaos: %s\n",
		outcome.Server, outcome.Launcher, outcome.Seed, outcome.Seconds, filepath.Join(s.Dir, "report.html"), report.Summary(outcome))
	switch {
	case err != nil:
		return ExitInterrupted, err
	case outcome.Count(chaos.Violated) > 0:
		return ExitViolated, nil
	case outcome.Count(chaos.Inconclusive) > 0:
		return ExitInconclusive, nil
	case outcome.Failed():
		return ExitInconclusive, errors.New("none of these scenarios could run on these subjects and servers")
	case outcome.Count(chaos.Skipped) > 0 && os.Getenv("RESICACHE_REQUIRE_REDIS") == "1":
		return ExitInconclusive, errors.New("scenarios were skipped, and RESICACHE_REQUIRE_REDIS=1")
	}
	return ExitPassed, nil
}

// listNotApplicable gives each reason once, with its scenarios.
func listNotApplicable(w io.Writer, results []chaos.Result) {
	scenarios := map[string][]string{}
	for _, r := range results {
		if r.Status == chaos.NotApplicable {
			scenarios[r.Reason] = append(scenarios[r.Reason], r.Scenario)
		}
	}
	if len(scenarios) > 0 {
		fmt.Fprintln(w, "\nNot applicable, and so not checked:")
	}
	for _, reason := range slices.Sorted(maps.Keys(scenarios)) {
		fmt.Fprintf(w, "  %s\n    %s\n", reason, strings.Join(scenarios[reason], ", "))
	}
}

func progress(w io.Writer, r chaos.Result, done, total int) {
	if r.Status == chaos.NotApplicable {
		return
	}
	verdict := report.Verdict(r)
	if r.Status != chaos.Passed && r.Status != chaos.Waived {
		verdict = strings.ToUpper(verdict)
	}
	line := fmt.Sprintf("[%3d/%d] %-15s %-20s %-26s", done, total, verdict, r.Subject, r.Scenario)
	if r.Status == chaos.Skipped {
		fmt.Fprintln(w, line, r.Reason)
		return
	}
	fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s %5.1fs %5d faults %6d ops  %s", line, r.Seconds, r.Faults, r.Ops, report.Figures(r))))
	if r.Status.Failed() {
		fmt.Fprintln(w, "    "+strings.ReplaceAll(r.Details(), "\n", "\n    "))
	}
}
