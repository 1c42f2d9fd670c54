package main

import (
	"io/fs"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var repository = sync.OnceValue(func() evidence { return evidence{must(record.Open("../../../.."))} })

func TestPagesAreCurrentAndNameOnlyWhatExists(t *testing.T) {
	pages, err := repository().render()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range pages {
		if got, err := fs.ReadFile(repository().files(), name); err != nil || string(got) != want {
			t.Errorf("%s is out of date (%v): run make evidence-pages, which reruns no check", name, err)
		}
	}
}

func TestAWrongNameFails(t *testing.T) {
	x := must(repository().Index())
	for name, spoil := range map[string]func(*claim){
		"Nowhere/config":                func(c *claim) { c.Specs = []spec{holds("Nowhere/config", "Fresh")} },
		"StaleTaskFence/broken-fence":   func(c *claim) { c.Specs = []spec{holds("StaleTaskFence/broken-fence", "Fresh")} },
		"NoSuchProperty":                func(c *claim) { c.Specs = []spec{holds("StaleTaskFence/update", "NoSuchProperty")} },
		"NoStaleEntry can fail":         func(c *claim) { c.Specs = []spec{holds("StaleTaskFence/update", "NoStaleEntry")} },
		"TestThatWasRenamed":            func(c *claim) { c.Tests = []string{"TestThatWasRenamed"} },
		"no-such-scenario":              func(c *claim) { c.Scenarios = []string{"no-such-scenario"} },
		"no-such-mutant":                func(c *claim) { c.Mutants = []string{"no-such-mutant"} },
		"close-keeps-leases attacks it": func(c *claim) { c.Mutants = []string{"close-keeps-leases"} },
		"lacks a kind of evidence":      func(c *claim) { c.Tests = nil },
	} {
		c := claims[0]
		spoil(&c)
		x.Claims = []claim{c}
		if err := x.check(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("want an error with %q, got %v", name, err)
		}
	}
}

func TestAnUnlistedAssumptionFails(t *testing.T) {
	x := must(repository().Index())
	x.Assumptions = x.Assumptions[1:]
	if err := x.check(); err == nil || !strings.Contains(err.Error(), "no assumption lists "+assumptions[0].Configs[0]) {
		t.Errorf("got %v", err)
	}
}

func TestAVariantCountsOnlyWithItsRuleAndItsConfigsText(t *testing.T) {
	const name, variant = "StaleTaskFence/invalidate", "StaleTaskFence/invalidate:Fresh"
	today := must(repository().Specs()).Named(name).Config
	recorded := must(repository().repo.Load[results.Spec](results.Specs))
	if rule := repository().withRuns(today, recorded).FailsWithout["Fresh"]; rule != "Fence" {
		t.Fatalf("the recorded run lacks %q", rule)
	}
	for how, spoil := range map[string]func(*record.Part[results.Spec]){
		"of another text": func(p *record.Part[results.Spec]) { p.Stamp.Harness = "another" },
		"of another rule": func(p *record.Part[results.Spec]) { p.Result.Bounds = map[string]string{"Without": "{Stamp}"} },
		"that holds":      func(p *record.Part[results.Spec]) { p.Result.Result = "holds" },
	} {
		run := recorded[variant]
		spoil(&run)
		if c := repository().withRuns(today, record.Record[results.Spec]{name: recorded[name], variant: run}); len(c.FailsWithout) > 0 {
			t.Errorf("a run %s counted", how)
		}
	}
}
