package main

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var repo = os.DirFS("../../../..")

func TestPagesAreCurrentAndNameOnlyWhatExists(t *testing.T) {
	pages, err := render(repo)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range pages {
		if got, err := fs.ReadFile(repo, name); err != nil || string(got) != want {
			t.Errorf("%s is out of date (%v): run make evidence-index", name, err)
		}
	}
}

func TestAWrongNameFails(t *testing.T) {
	r, err := load(repo)
	if err != nil {
		t.Fatal(err)
	}
	for name, spoil := range map[string]func(*claim){
		"Nowhere/config":                func(c *claim) { c.Specs = []spec{holds("Nowhere/config", "Fresh")} },
		"StaleTaskFence/broken-fence":   func(c *claim) { c.Specs = []spec{holds("StaleTaskFence/broken-fence", "Fresh")} },
		"NoSuchProperty":                func(c *claim) { c.Specs = []spec{holds("StaleTaskFence/update", "NoSuchProperty")} },
		"TestThatWasRenamed":            func(c *claim) { c.Tests = []string{"TestThatWasRenamed"} },
		"no-such-scenario":              func(c *claim) { c.Scenarios = []string{"no-such-scenario"} },
		"no-such-mutant":                func(c *claim) { c.Mutants = []string{"no-such-mutant"} },
		"close-keeps-leases attacks it": func(c *claim) { c.Mutants = []string{"close-keeps-leases"} },
		"lacks a kind of evidence":      func(c *claim) { c.Tests = nil },
	} {
		c := claims[0]
		spoil(&c)
		if err := r.check([]claim{c}, nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("want an error with %q, got %v", name, err)
		}
	}
}
