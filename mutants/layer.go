package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/catalog"
	"github.com/resicache/resicache-go/mutants/internal/trial"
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
	{"machine", "model/machine", func(m catalog.Mutant) string { return m.Machine }, nil, regexp.MustCompile(`\[rapid\] ((?:failed|panic) after .+)`)},
	{"replay", "model/replay", func(m catalog.Mutant) string { return m.Replay }, []string{"-all"}, regexp.MustCompile(`(the code departs from the spec)`)},
	{"system", "model/system", func(catalog.Mutant) string { return "TestSystem" }, nil, regexp.MustCompile(`(seed \d+: .* violated: .*)`)},
}

// chooseLayers takes the name of a layer, or "" for all.
func chooseLayers(name string) ([]layer, error) {
	if name == "" {
		return layers, nil
	}
	i := slices.IndexFunc(layers, func(l layer) bool { return l.name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no layer named %q", name)
	}
	return layers[i : i+1], nil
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

// judge returns the verdict of one test's run, and what it found.
func (l layer) judge(test string, o trial.Outcome) (verdict, string) {
	reported := func(how string) bool { return strings.Contains(o.Output, "--- "+how+": "+test+" (") }
	finding := l.finding.FindStringSubmatch(o.Output)
	switch {
	case o.Ending == trial.Stopped:
		return hung, ""
	case o.Ending.Kills() && reported("FAIL") && finding != nil:
		return caught, finding[1]
	case o.Ending.Kills() || o.Ending == trial.Unclear:
		return unclear, ""
	case reported("PASS"):
		return passed, ""
	}
	return skipped, ""
}
