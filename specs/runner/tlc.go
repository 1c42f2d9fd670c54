package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

const timeLimit = time.Hour // for one config

var (
	versionLine   = regexp.MustCompile(`(?m)^TLC2 Version (\S+)`)
	totalsLine    = regexp.MustCompile(`(?m)^(\d+) states generated, (\d+) distinct states found, (\d+) states left on queue`)
	violationLine = regexp.MustCompile(`(?m)^Error: (?:Invariant|Action property) (\w+) is violated`)
	stepLine      = regexp.MustCompile(`(?m)^/\\ step = <<(.*)>>`)
)

type tlc struct{ jar string }

// run uses one worker, so that state counts and counterexamples are the same every time.
func (t tlc) run(ctx context.Context, c tla.Config) (string, error) {
	// TLC unpacks its standard modules into the temporary directory, so two cannot share one.
	scratch, err := os.MkdirTemp("", "tlc")
	if err != nil {
		return "", err
	}
	file := filepath.Join(scratch, "run.cfg") // a variant has no file of its own
	if err := os.WriteFile(file, []byte(c.Text), 0o600); err != nil {
		return "", errors.Join(err, os.RemoveAll(scratch))
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	args := []string{"-XX:+UseSerialGC", "-Xmn128m", "-Xmx2g", "-Djava.io.tmpdir=" + scratch}
	if c.Expect != tla.Holds || c.Kind() == "replay" {
		args = append(args, "-XX:TieredStopAtLevel=1") // too short to repay the optimizing compiler
	}
	// -deadlock turns that check off: behaviours end, and liveness properties say how.
	args = append(args, "-cp", t.jar, "tlc2.TLC", "-workers", "1", "-fp", "0", "-fpmem", "0.1", "-lncheck", "final", "-deadlock",
		"-metadir", scratch, "-config", file, c.Spec()+".tla")
	cmd := exec.CommandContext(ctx, "java", args...)
	cmd.Dir = c.Dir
	output, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		err = ctx.Err() // a counterexample is an exit status too: the output tells
	}
	return string(output), errors.Join(err, os.RemoveAll(scratch))
}

// judge reads TLC's output, and accepts only the result that the config expects.
func judge(c tla.Config, output string) (results.Spec, error) {
	version, totals := versionLine.FindStringSubmatch(output), totalsLine.FindStringSubmatch(output)
	if version == nil || totals == nil {
		return results.Spec{}, errors.New("TLC did not finish")
	}
	r := results.Spec{TLC: version[1], Bounds: c.Bounds, Checks: c.Checks}
	switch violation := violationLine.FindStringSubmatch(output); {
	case violation != nil:
		r.Result = "violates " + violation[1]
	case strings.Contains(output, "Error: Temporal properties were violated"):
		r.Result = "violates " + strings.Join(c.Checks, " or ")
	case strings.Contains(output, "No error has been found") && !strings.Contains(output, "Error:") && totals[3] == "0":
		r.Result = tla.Holds
	default:
		return results.Spec{}, errors.New("TLC failed")
	}
	if r.Result != c.Expect {
		return results.Spec{}, fmt.Errorf("expected %q, got %q", c.Expect, r.Result)
	}

	for _, step := range stepLine.FindAllStringSubmatch(output, -1) {
		words := strings.Fields(strings.NewReplacer(`"`, "", ",", " ").Replace(step[1]))
		if label := strings.TrimSuffix(strings.Join(words, " "), " awaited"); label != "Init" {
			r.Trace = append(r.Trace, label)
		}
	}
	var errs [2]error
	r.Transitions, errs[0] = strconv.Atoi(totals[1])
	r.States, errs[1] = strconv.Atoi(totals[2])
	return r, errors.Join(errs[:]...)
}
