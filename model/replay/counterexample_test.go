package replay_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/model/replay"
)

// mostRuns limits the combinations of picks in one counterexample.
const mostRuns = 256

// replaySpec runs all of a spec's broken variants, so it is enough that each spec has a test.
func TestEveryBrokenVariantHasADirectedTest(t *testing.T) {
	var specs []string
	for _, config := range replay.BrokenVariants("*") {
		specs = append(specs, config.Spec())
	}
	if len(specs) == 0 {
		t.Fatal("no broken variants were found")
	}
	for _, spec := range slices.Compact(specs) {
		t.Run(spec, func(t *testing.T) {
			file := strings.ToLower(spec) + "_test.go"
			if text, _ := os.ReadFile(file); !strings.Contains(string(text), "func TestReplay"+spec+"(") {
				t.Errorf("its broken variants have no directed tests: %s has no TestReplay%s", file, spec)
			}
		})
	}
}

func checkUndriven(t *testing.T, spec replay.Spec) {
	for name, reason := range spec.Undriven {
		exists := slices.ContainsFunc(replay.BrokenVariants(spec.Name), func(c replay.Config) bool { return c.Name() == name })
		if !exists || reason == "" {
			t.Errorf("%s is listed as undriven: it must be a broken variant, and have a reason", name)
		}
	}
}

func forceCounterexample(t *testing.T, spec replay.Spec, config replay.Config, setup replay.Setup) (c results.Replay) {
	if reason, listed := spec.Undriven[config.Name()]; listed {
		return results.Replay{Undriven: reason}
	}
	var err error
	if setup.Steps, setup.Violates, err = config.Counterexample(); err != nil {
		t.Fatal(err)
	}
	var picks picks
	setup.Choose = picks.choose
	for more := true; more; more = picks.next() {
		if c.Behaviours++; c.Behaviours > mostRuns {
			t.Fatalf("the driver leaves more than %d combinations open", mostRuns)
		}
		synctest.Test(t, func(t *testing.T) { c.Steps += force(t, spec, setup) })
	}
	if c.Steps == 0 {
		t.Fatal("the code took none of the counterexample's steps")
	}
	return c
}

// force returns how many steps the code took.
func force(t *testing.T, spec replay.Spec, setup replay.Setup) (taken int) {
	driver := spec.Start(setup)
	defer driver.Close()
	var story []string
	for _, step := range setup.Steps {
		err := driver.Do(step)
		switch {
		case errors.Is(err, replay.ErrRefused):
			story = append(story, step.String()+" (refused)")
		case err != nil:
			t.Fatalf("the code departs from the spec at %s, after:%s\n%v", step, indented(story), err)
		default:
			story = append(story, step.String())
			taken++
		}
		if *verbose {
			t.Logf("%s: %q", story[len(story)-1], driver.Facts())
		}
	}
	if err := driver.Promise(); err != nil {
		t.Fatalf("the code departs from the spec, and breaks the promise, after:%s\n%v", indented(story), err)
	}
	return taken
}

// picks goes through every combination of a driver's choices, one in each run.
type picks struct {
	made []pick
	used int // by this run
}

type pick struct{ chosen, of int }

func (p *picks) choose(n int) int {
	if p.used == len(p.made) {
		p.made = append(p.made, pick{of: n})
	}
	p.used++
	return p.made[p.used-1].chosen
}

// next moves on to another combination, and reports whether there is one.
func (p *picks) next() bool {
	p.used = 0
	for len(p.made) > 0 {
		last := &p.made[len(p.made)-1]
		last.chosen++
		if last.chosen < last.of {
			return true
		}
		p.made = p.made[:len(p.made)-1]
	}
	return false
}
