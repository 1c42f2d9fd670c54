package replay_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/model/replay"
)

func TestGraphsMatchTheSpecs(t *testing.T) {
	configs := replay.Configs("*")
	if files, _ := filepath.Glob("testdata/*.json.gz"); len(configs) == 0 || len(files) != len(configs) {
		t.Errorf("%d graphs for %d configurations", len(files), len(configs))
	}
	for _, config := range configs {
		if _, err := config.Load(); err != nil {
			t.Error(err)
		}
	}
}

func walkGraph(t *testing.T, spec replay.Spec, config replay.Config, setup replay.Setup) results.Replay {
	g, err := config.Load()
	if err != nil {
		t.Fatal(err)
	}
	var behaviours [][]int
	if *all {
		behaviours = g.Behaviours()
	} else {
		behaviours = g.Sample(*seed, spec.Sample)
	}
	replayed, steps := map[int]bool{}, 0
	for _, behaviour := range behaviours {
		setup.Steps = g.Steps(behaviour)
		synctest.Test(t, func(t *testing.T) { walk(t, spec, setup) })
		for _, edge := range behaviour {
			replayed[edge] = true
		}
		steps += len(behaviour)
	}
	if len(replayed) == 0 || *all && len(replayed) != len(g.Edges) {
		t.Fatalf("only %d of %d transitions were replayed", len(replayed), len(g.Edges))
	}
	return results.Replay{States: g.States, Transitions: len(replayed), Behaviours: len(behaviours), Steps: steps}
}

func walk(t *testing.T, spec replay.Spec, setup replay.Setup) {
	driver := spec.Start(setup)
	defer driver.Close()
	for i, step := range setup.Steps {
		err := driver.Do(step)
		facts := driver.Facts()
		if *verbose {
			t.Logf("%s: %q", step, facts)
		}
		if err == nil {
			err = compare(step.Facts, facts)
		}
		if err != nil {
			t.Fatalf("the code departs from the spec after:%s\n%v", indented(setup.Steps[:i+1]), err)
		}
	}
}

func compare(spec, code []string) error {
	slices.Sort(spec)
	code = slices.Compact(slices.Sorted(slices.Values(code)))
	if slices.Equal(spec, code) {
		return nil
	}
	return fmt.Errorf("the spec has:%s\nthe code has:%s", indented(spec), indented(code))
}

func indented[T any](lines []T) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "\n\t%v", line)
	}
	return text.String()
}
