package main

import (
	"flag"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	logging.Disable()
	_ = flag.Set("test.parallel", "16") // these tests mostly wait
	// After an outage, go-redis's own dialer outlives its client by up to a second.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// secret is the password of every user here. No output may hold it.
const secret = "hunter2"

// shell runs the command with nothing of the real environment.
type shell struct {
	*testing.T
	env   map[string]string
	stdin string
}

// want checks the exit status, and that the output has each text. It returns the output.
func (sh shell) want(status int, args []string, texts ...string) string {
	sh.Helper()
	var out strings.Builder
	got := run(sh.Context(), process{strings.NewReader(sh.stdin), &out, &out, func(name string) string { return sh.env[name] }}, args)
	sh.Logf("resicache %s\n%s", strings.Join(args, " "), &out)
	if got != status {
		sh.Errorf("the exit status is %d, want %d", got, status)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), text) {
			sh.Errorf("the output lacks %q", text)
		}
	}
	if strings.Contains(out.String(), secret) {
		sh.Error("the output has the password")
	}
	return out.String()
}

func words(line string) []string { return strings.Fields(line) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHelpListsCommandsAndFlags(t *testing.T) {
	sh := shell{T: t, env: map[string]string{urlVariable: "redis://:" + secret + "@host"}}
	sh.want(exitOK, words("help"), "resicache doctor")
	sh.want(exitOK, words("doctor -h"), "-namespace", passwordVariable)
}
