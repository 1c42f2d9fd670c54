package main

import (
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const root = ".."

func TestEveryMutantApplies(t *testing.T) {
	if _, err := seed(root, t.TempDir(), catalog.All()); err != nil {
		t.Fatal(err)
	}
}

func TestAMutantThatNoLongerAppliesIsRefused(t *testing.T) {
	const table = "internal/flight/table.go"
	if _, err := graftOf(root, catalog.Mutant{File: table, Old: "f.BeganAfter(c.Began)", New: "true"}); err != nil {
		t.Fatalf("the others would be refused for the wrong reason: %v", err)
	}
	for name, m := range map[string]catalog.Mutant{
		"missing":            {File: table, Old: "no such text"},
		"ambiguous":          {File: table, Old: "func "},
		"outside a function": {File: table, Old: "math.MaxUint64", New: "0"},
		"not Go":             {File: table, Old: "f.BeganAfter(c.Began)", New: "("},
		"not Lua":            {File: "internal/wire/lua/fill.lua", Old: "grant_of(head) ~= grant", New: "("},
	} {
		if _, err := graftOf(root, m); !errors.Is(err, errStale) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyAFailedAssertionIsACatch(t *testing.T) {
	for _, c := range []struct {
		output string
		failed bool
		want   verdict
	}{
		{"a_test.go:7: stale\n--- FAIL: TestX (0.00s)", true, caught},
		{"a_test.go:7: a note\n--- PASS: TestX (0.00s)", false, passed},
		{"--- SKIP: TestX (0.00s)", false, skipped},
		{"testing: warning: no tests to run", false, skipped},
		{"a_test.go:7: a note\npanic: test timed out after 3m0s", true, hung},
		{"--- FAIL: TestX (0.00s)\npanic: nil pointer", true, unclear},
	} {
		if got, _ := layers[0].judge("TestX", c.output, c.failed); got != c.want {
			t.Errorf("%q is %s, want %s", c.output, got, c.want)
		}
	}
}
