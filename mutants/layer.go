package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

// layer is a package of tests.
type layer struct {
	name, dir string
	test      func(catalog.Mutant) string
	flags     []string
	// finding matches a failure that is about the code. A machine also fails if it misses a branch.
	finding *regexp.Regexp
}

var assertion = regexp.MustCompile(`_test\.go:\d+: (.+)`)

var layers = []layer{
	{"race", "resicache", func(m catalog.Mutant) string { return m.Race }, nil, assertion},
	{"roster", "resicache/internal/tier", func(m catalog.Mutant) string { return m.Roster }, nil, assertion},
	{
		"machine", "model/machine", func(m catalog.Mutant) string { return m.Machine },
		[]string{"-rapid.shrinktime=0", "-rapid.nofailfile"}, regexp.MustCompile(`\[rapid\] ((?:failed|panic) after .+)`),
	},
	{"replay", "model/replay", func(m catalog.Mutant) string { return m.Replay }, nil, regexp.MustCompile(`(the code departs from the spec)`)},
}

type verdict string

// Only caught counts for a mutant.
const (
	caught  verdict = results.Caught
	passed  verdict = "passed"
	skipped verdict = "skipped"
	hung    verdict = "hung"
	unclear verdict = "unclear" // it failed, but with no finding: a crash, or a rare branch was not reached
)

// judge reads the verbose output of one test.
func (l layer) judge(test, output string, failed bool) (verdict, string) {
	reported := func(how string) bool { return strings.Contains(output, "--- "+how+": "+test+" (") }
	finding := l.finding.FindStringSubmatch(output)
	switch {
	case strings.Contains(output, "panic: test timed out"):
		return hung, ""
	case failed && reported("FAIL") && finding != nil:
		return caught, finding[1]
	case failed:
		return unclear, ""
	case reported("PASS"):
		return passed, ""
	}
	return skipped, ""
}

// bench builds and runs the layers' tests with the mutants seeded.
type bench struct {
	root, dir string
	timeout   time.Duration
}

func (b bench) binary(l layer) string { return filepath.Join(b.dir, l.name+".test") }

func (b bench) goCommand(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = b.root
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return nil
}

func (b bench) build(ctx context.Context, overlay string, l layer) error {
	return b.goCommand(ctx, "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", b.binary(l), "./"+l.dir)
}

// compiles checks that the seeded core does, and halves the mutants to find those that do not.
func (b bench) compiles(ctx context.Context, mutants []catalog.Mutant) error {
	overlay, err := seed(b.root, b.dir, mutants)
	if err != nil {
		return err
	}
	switch err = b.goCommand(ctx, "build", "-overlay", overlay, "./resicache"); {
	case err == nil || ctx.Err() != nil || b.goCommand(ctx, "build", "./resicache") != nil:
		return err
	case len(mutants) == 1:
		return fmt.Errorf("%s %w: %w", mutants[0].Name, errStale, err)
	}
	return errors.Join(b.compiles(ctx, mutants[:len(mutants)/2]), b.compiles(ctx, mutants[len(mutants)/2:]))
}

// run runs one test under one mutant, or under none.
func (b bench) run(ctx context.Context, l layer, test, mutant string) (output string, failed bool) {
	filter := "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
	args := []string{"-test.v", "-test.failfast", "-test.run", filter, "-test.timeout", b.timeout.String()}
	cmd := exec.CommandContext(ctx, b.binary(l), append(args, l.flags...)...)
	cmd.Dir, cmd.Env = filepath.Join(b.root, l.dir), append(os.Environ(), selector+"="+mutant)
	data, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%s%v\n", data, err), true
	}
	return string(data), false
}
