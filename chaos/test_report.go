package chaos

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// reportDir returns where Test writes, and whether that outlasts a test that passes.
// Without -artifacts, t.ArtifactDir would be gone before anyone could open a failure's report.
func reportDir(t *testing.T, chosen string) (dir string, kept bool) {
	if chosen != "" {
		return chosen, true
	}
	if artifacts := flag.Lookup("test.artifacts"); artifacts != nil && artifacts.Value.String() == "true" {
		return t.ArtifactDir(), true
	}
	dir, err := os.MkdirTemp("", "resicache-chaos-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			_ = os.RemoveAll(dir)
		} else {
			_ = os.Remove(dir) // only if it is empty
		}
	})
	return dir, false
}

// writeReport leaves out the results of subtests that did not run.
func writeReport(t *testing.T, subject Subject, opts Options, start time.Time, results []Result) {
	t.Helper()
	report := newReport(opts, start)
	report.Seconds, report.Claims[subject.Name] = seconds(time.Since(start)), subject.Claims
	report.Results = slices.DeleteFunc(results, func(r Result) bool { return r.Status == "" })
	report.Server, _ = serverVersion(t.Context(), opts.Launcher) // if none starts, the results say so
	path := filepath.Join(opts.Dir, "report.html")
	var page bytes.Buffer
	if err := errors.Join(report.WriteHTML(&page), os.MkdirAll(opts.Dir, 0o755), os.WriteFile(path, page.Bytes(), 0o644)); err != nil {
		t.Errorf("write the report: %v", err)
		return
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	t.Logf("%s; report: %s", report.Summary(), path)
}
