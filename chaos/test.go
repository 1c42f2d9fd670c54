package chaos

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const seedVariable = "RESICACHE_CHAOS_SEED"

// Test runs each scenario on subject as a subtest, and fails those that break a promise it makes.
//
// To kill and stop real processes, it runs the test binary again, up to this call: what the test does
// before it must be safe to repeat. RESICACHE_CHAOS_SEED sets the seed. A scenario that needs a real server
// is skipped without one, or fails if RESICACHE_REQUIRE_REDIS=1.
//
// It writes report.html and the violated histories to Options.Dir, or with -artifacts to t.ArtifactDir, and logs
// where. With neither, it writes them only for a failure, to a new temporary directory that it leaves behind.
func Test(t *testing.T, subject Subject, opts Options) {
	t.Helper()
	if isChild() {
		ServeChild(subject)
		return // the child is for another call
	}
	if text := os.Getenv(seedVariable); text != "" {
		var err error
		if opts.Seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("%s: %v", seedVariable, err)
		}
	}
	dir, kept := reportDir(t, opts.Dir)
	opts.Dir = dir
	opts.childArgs = []string{"-test.run=" + exactly(t.Name())}
	if opts.Rerun == nil {
		opts.Rerun = func(_, scenario string, seed uint64) string {
			pattern := strings.ReplaceAll(exactly(t.Name()+"/"+scenario), "'", `'\''`)
			return fmt.Sprintf("%s=%d go test -artifacts -run '%s'", seedVariable, seed, pattern)
		}
	}
	opts, err := opts.withDefaults(subject)
	if err != nil {
		t.Fatal(err)
	}
	trials, err := plan([]Subject{subject}, opts)
	if err != nil {
		t.Fatal(err)
	}
	if err := preflight(t.Context(), []Subject{subject}, opts); err != nil {
		t.Fatal(err)
	}
	var group errgroup.Group
	group.SetLimit(opts.Parallel)
	start, results := time.Now(), make([]Result, len(trials))
	for i, trial := range trials {
		group.Go(func() error {
			t.Run(trial.scenario.Name, func(t *testing.T) {
				results[i] = trial.run(t.Context())
				verdict(t, results[i])
			})
			return nil
		})
	}
	_ = group.Wait() // the subtests report for themselves
	if kept || t.Failed() {
		writeReport(t, subject, opts, start, results)
	}
}

func verdict(t *testing.T, r Result) {
	switch {
	case r.Status.Failed(), r.Status == Skipped && os.Getenv("RESICACHE_REQUIRE_REDIS") == "1":
		t.Errorf("%s\n%s", r.Status, r.Details())
	case r.Status == Skipped:
		t.Skip("SKIPPED, NOT CHECKED: " + r.Reason)
	case r.Status == NotApplicable:
		t.Skip(r.Reason)
	default:
		t.Logf("%s: %d faults, %d operations\n%s", r.Status, r.Faults, r.Ops, r.Details())
	}
}

// exactly returns the -run pattern for the test of that name.
func exactly(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}
