// Package servicetest runs `resicache-chaos service` for the tests of `make chaos-service`.
package servicetest

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
)

var (
	scenarios = flag.String("scenarios", "", "the chaos scenarios to run; with none, the tests are skipped")
	out       = flag.String("out", "", "the directory for the reports (default: the test's artifacts)")
)

// Scenarios returns those that the flag names, or skips the test.
func Scenarios(t *testing.T) string {
	if *scenarios == "" {
		t.Skip("SKIPPED, NOT CHECKED: `make chaos-service` runs this")
	}
	return *scenarios
}

// Run runs the command on a config file, and returns its report. It ends the test unless the exit status is want.
func Run(t *testing.T, file, scenarios string, want int) chaos.Report {
	t.Helper()
	dir := t.ArtifactDir()
	if *out != "" {
		dir = filepath.Join(*out, t.Name())
	}
	args := []string{"service", file, "-servers", "process", "-scenario", scenarios, "-out", dir}
	if status := (cli.Command{Name: "resicache-chaos"}).Run(t.Context(), args, t.Output(), t.Output()); status != want {
		t.Fatalf("exit status %d, want %d", status, want)
	}
	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err != nil {
		t.Fatal(err)
	}
	var report chaos.Report
	if err := json.Unmarshal(text, &report); err != nil {
		t.Fatal(err)
	}
	return report
}
