package main

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/mutants/internal/catalog"
	"github.com/resicache/resicache-go/mutants/internal/trial"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const root = ".."

func TestEveryMutantApplies(t *testing.T) {
	if _, err := editsOf(root, catalog.All()); err != nil {
		t.Fatal(err)
	}
}

func TestAMutantThatNoLongerAppliesIsRefused(t *testing.T) {
	const table = "internal/flight/table.go"
	if _, err := editsOf(root, []catalog.Mutant{{File: table, Old: "f.BeganAfter(c.Began)", New: "true"}}); err != nil {
		t.Fatalf("the others would be refused for the wrong reason: %v", err)
	}
	for name, m := range map[string]catalog.Mutant{
		"missing":   {File: table, Old: "no such text"},
		"ambiguous": {File: table, Old: "func "},
		"not Go":    {File: table, Old: "f.BeganAfter(c.Began)", New: "("},
		"not Lua":   {File: "internal/wire/lua/fill.lua", Old: "grant_of(head) ~= grant", New: "("},
	} {
		if _, err := editsOf(root, []catalog.Mutant{m}); err == nil {
			t.Errorf("one that is %s was accepted", name)
		}
	}
}

func TestOnlyAFailedAssertionIsACatch(t *testing.T) {
	for _, c := range []struct {
		output string
		ending trial.Ending
		want   verdict
	}{
		{"a_test.go:7: stale\n--- FAIL: TestX (0.00s)", trial.Assertion, caught},
		{"a_test.go:7: a note\n--- PASS: TestX (0.00s)", trial.Passed, passed},
		{"--- SKIP: TestX (0.00s)", trial.Skipped, skipped},
		{"--- PASS: TestOther (0.00s)", trial.Passed, skipped},
		{"a_test.go:7: a note", trial.Stopped, hung},
		{"a_test.go:7: no sequence reached: a branch\n--- FAIL: TestX (0.00s)", trial.Unclear, unclear},
		{"--- FAIL: TestX (0.00s)\npanic: nil pointer", trial.Crash, unclear},
	} {
		if got, _ := layers[0].judge("TestX", trial.Outcome{Ending: c.ending, Output: c.output}); got != c.want {
			t.Errorf("%q is %s, want %s", c.output, got, c.want)
		}
	}
}
