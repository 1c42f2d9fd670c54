package cli_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type noDocker struct{}

func (noDocker) Launch(context.Context, []int) (server.Host, error) {
	return nil, errors.New("no Docker here")
}

func run(ctx context.Context, dir, args string) (status int, output string) {
	boastful := recipe.CacheAside()
	boastful.Name, boastful.Waives, boastful.Claims = "boastful", nil, "<script>alert(1)</script>"
	command := cli.Command{Name: "demo", Subjects: []chaos.Subject{recipe.Mutex(), boastful}, Docker: func(string) server.Launcher { return noDocker{} }}
	var out strings.Builder
	status = command.Run(ctx, append([]string{"-out", dir, "-duration", "1ms"}, strings.Fields(args)...), &out, &out)
	return status, out.String()
}

func TestExitStatus(t *testing.T) {
	t.Setenv("RESICACHE_REDIS_IMAGE", "")
	t.Setenv("RESICACHE_REQUIRE_REDIS", "")
	t.Setenv("RESICACHE_REDIS_SERVER", "no-such-server")
	const quick = "-subject setnx-mutex -scenario first-caller-cancels"
	for _, c := range []struct {
		args, text string
		want       int
	}{
		{"-h", "Exit status", cli.ExitPassed},
		{"-list", "killed-writer", cli.ExitPassed},
		{quick + ",eviction", "1 passed, 0 failed, 1 skipped", cli.ExitPassed},
		{quick, "no Docker here", cli.ExitPassed},
		{quick + " -min-ops 9999", "of the 9999 demanded", cli.ExitInconclusive},
		{"-scenario eviction", "none of these scenarios could run", cli.ExitInconclusive},
		{"-image valkey", "no Docker here", cli.ExitUsage},
		{"-servers process", "install redis-server", cli.ExitUsage},
		{"-servers cloud", `"cloud" is none of`, cli.ExitUsage},
		{"-subject nobody", `no subject matches "nobody"`, cli.ExitUsage},
		{"-scenario [", "syntax error in pattern", cli.ExitUsage},
		{"-seed x", "-seed", cli.ExitUsage},
		{"stampede", "name scenarios with -scenario", cli.ExitUsage},
	} {
		if status, output := run(t.Context(), t.TempDir(), c.args); status != c.want || !strings.Contains(output, c.text) {
			t.Errorf("%s: status %d, want %d and %q in:\n%s", c.args, status, c.want, c.text, output)
		}
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if status, output := run(interrupted, t.TempDir(), quick); status != cli.ExitInterrupted {
		t.Errorf("interrupted: status %d:\n%s", status, output)
	}
}

func TestViolationIsReportedAndCanBeRerun(t *testing.T) {
	dir := t.TempDir()
	_, output := run(t.Context(), dir, "-servers miniredis -subject boastful -scenario overtaken-load")
	rerun := regexp.MustCompile(`rerun: demo (.*-seed \d+.*)`).FindStringSubmatch(output)
	if rerun == nil {
		t.Fatalf("no rerun line in:\n%s", output)
	}
	if status, output := run(t.Context(), dir, rerun[1]); status != cli.ExitViolated {
		t.Fatalf("status %d:\n%s", status, output)
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}

	var report chaos.Report
	if err := json.Unmarshal(read("report.json"), &report); err != nil || report.Count(chaos.Violated) != 1 {
		t.Errorf("report.json: %v, %+v", err, report)
	}
	var junit struct {
		Failure struct {
			Message string `xml:"message,attr"`
		} `xml:"testsuite>testcase>failure"`
	}
	if err := xml.Unmarshal(read("junit.xml"), &junit); err != nil || !strings.HasPrefix(junit.Failure.Message, "violated P1 P4; P1: instance ") {
		t.Errorf("junit.xml: %v, %+v", err, junit)
	}
	if page := string(read("report.html")); !strings.Contains(page, "srcdoc=") || strings.Contains(page, "<script") {
		t.Error("report.html lacks the timeline, or lets markup through")
	}
}
