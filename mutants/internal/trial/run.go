// Package trial runs tests against mutants, and looks for one that fails at the least cost.
package trial

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// A Test is a test function, or a subtest, in a package that is named by its directory.
type Test struct{ Package, Name string }

func (t Test) String() string { return t.Package + "." + t.Name }

// Options are those of one run.
type Options struct {
	// CPU and Wall are options. The first means the same on a busy machine as on an idle one, and is rounded up to seconds.
	CPU, Wall  time.Duration
	Flags, Env []string
}

// packageFlags keep a failure from being shrunk, which takes long and changes no verdict.
var packageFlags = map[string][]string{"model/machine": {"-rapid.shrinktime=0"}}

// maxMemory, in KiB, ends a mutant that allocates for ever.
const maxMemory = 4 << 20

// An Ending is how a run ended.
type Ending string

// The endings. A run that was Stopped had reached a limit, which is a Hang only if the test is known to need far less.
const (
	Passed    Ending = "passed"
	Skipped   Ending = "skipped"
	Stopped   Ending = "stopped"
	Unclear   Ending = "unclear" // the test failed only because it did not reach a rare branch
	Assertion Ending = "assertion"
	Crash     Ending = "crash"
	Hang      Ending = "hang"
)

// Kills reports whether the ending counts against a mutant.
func (e Ending) Kills() bool { return e == Assertion || e == Crash || e == Hang }

// An Outcome is what one run came to.
type Outcome struct {
	Ending    Ending
	Output    string
	CPU, Wall time.Duration
}

// Run runs one test in a process of its own.
func Run(ctx context.Context, v seed.Variant, t Test, options Options) (Outcome, error) {
	filter := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name), "/", "$/^") + "$"
	flags := slices.Concat([]string{"-test.v", "-test.failfast", "-test.run", filter}, packageFlags[t.Package], options.Flags)
	test, err := v.Command(t.Package, flags...)
	if err != nil {
		return Outcome{}, err
	}
	limited, cancel := context.WithTimeout(ctx, options.Wall)
	defer cancel()
	seconds := (options.CPU + time.Second - 1) / time.Second
	script := fmt.Sprintf(`ulimit -t %d; ulimit -d %d; exec "$@"`, seconds, maxMemory)
	cmd := exec.CommandContext(limited, "sh", append([]string{"-c", script, "sh"}, test.Args...)...)
	cmd.Dir = test.Dir
	cmd.Env = slices.Concat(test.Env, options.Env, []string{"RAPID_SHRINKTIME=0s", "RAPID_NOFAILFILE=true"})
	cmd.WaitDelay = time.Second

	began := time.Now()
	output, err := cmd.CombinedOutput()
	state := cmd.ProcessState
	if ctx.Err() != nil || state == nil {
		return Outcome{}, errors.Join(ctx.Err(), err)
	}
	o := Outcome{Ending: Stopped, Output: string(output), CPU: state.UserTime() + state.SystemTime(), Wall: time.Since(began)}
	// A server that the test has started inherits the limit. If that stops it, the test fails for no fault of the code.
	serverMayBeStopped := !state.Success() && o.CPU >= seconds*time.Second && lostServer.Match(output)
	if state.Exited() && !serverMayBeStopped {
		o.Ending = judge(o.Output, state.Success())
	}
	return o, nil
}

var (
	topLevelPass = regexp.MustCompile(`(?m)^--- PASS: `)
	panicked     = regexp.MustCompile(`(?m)^(panic|fatal error): |\[rapid\] panic after`)
	deadlocked   = regexp.MustCompile(`(?m)^(panic|fatal error): .*deadlock`)
	lostServer   = regexp.MustCompile(`Redis is unavailable|connection refused|EOF`)
	// The state machines and the simulator also fail if a mutant keeps them from a branch.
	unreached = regexp.MustCompile(`_test\.go:\d+: no \w+ reached`)
)

// judge reads the verbose output of a process that ended by itself.
func judge(output string, success bool) Ending {
	switch {
	case success && topLevelPass.MatchString(output):
		return Passed
	case success:
		return Skipped
	case deadlocked.MatchString(output):
		return Hang
	case panicked.MatchString(output):
		return Crash
	case unreached.MatchString(output) && !strings.Contains(output, "[rapid] failed"):
		return Unclear
	case strings.Contains(output, "--- FAIL: ") || strings.Contains(output, "goleak: "):
		return Assertion
	}
	return Crash
}
