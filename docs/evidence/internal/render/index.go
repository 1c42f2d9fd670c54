package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

// index is the claims, and what they cite.
type index struct {
	Claims      []claim
	Assumptions []assumption

	Specs   configs
	Mutants mutants
	Suites  outcomes

	aims           map[chaos.Promise][]string
	tests, catalog []string // the names in today's code
}

// Index fails if a claim names what does not exist, or does not back it.
func (e evidence) Index() (index, error) {
	x := index{Claims: claims, Assumptions: assumptions, aims: e.Aims()}
	var errs [5]error
	x.Specs, errs[0] = e.Specs()
	x.Mutants, errs[1] = e.Mutants()
	x.Suites, errs[2] = e.Chaos(results.Chaos, "suite-*")
	x.tests, errs[3] = e.search("resicache/*_test.go", `(?m)^func (Test\w+)\(`)
	x.catalog, errs[4] = e.search("mutants/internal/catalog/*.go", `\bName: +"([^"]+)"`)
	if err := errors.Join(errs[:]...); err != nil {
		return x, err
	}
	return x, x.check()
}

// search returns the first group of each match in the files that a pattern names.
func (e evidence) search(files, expression string) (found []string, err error) {
	names, err := fs.Glob(e.files(), files)
	for _, name := range names {
		data, err := fs.ReadFile(e.files(), name)
		if err != nil {
			return nil, err
		}
		for _, match := range regexp.MustCompile(expression).FindAllSubmatch(data, -1) {
			found = append(found, string(match[1]))
		}
	}
	if err == nil && found == nil {
		err = fmt.Errorf("%s: nothing matches %s", files, expression)
	}
	return found, err
}

// check does not ask how old a record is.
func (x index) check() error {
	var errs []error
	demand := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	passing := x.Suites.Passing()
	for _, c := range x.Claims {
		demand(min(len(c.Specs), len(c.Tests), len(c.Scenarios), len(c.Mutants)) > 0, "%s lacks a kind of evidence", c.ID)
		for _, s := range c.Specs {
			config := x.Specs.Named(s.Config)
			for _, property := range s.Properties {
				held := config.Expect == tla.Holds && config.Run != nil && slices.Contains(config.Run.Checks, property)
				demand(held && slices.Contains(config.Checks, property), "%s: no run of %s shows that %s holds", c.ID, s.Config, property)
				demand(config.FailsWithout[property] != "",
					`%s: no run shows that %s can fail in %s: give it a line "\* fails: %[2]s without <Rule>", and run make tla`, c.ID, property, s.Config)
			}
		}
		for _, test := range c.Tests {
			demand(slices.Contains(x.tests, test), "%s: there is no test %s", c.ID, test)
		}
		for _, name := range c.Scenarios {
			aimed := slices.Contains(x.aims[chaos.Promise(c.ID)], name)
			demand(aimed && slices.Contains(passing, name), "%s: no scenario %s aims at it and has passed on every server", c.ID, name)
		}
		for _, name := range c.Mutants {
			m := x.Mutants.Named(name)
			demand(slices.Contains(x.catalog, name) && m.Promise == c.ID && m.CaughtBy() != nil, "%s: no mutant %s attacks it and was caught", c.ID, name)
		}
	}
	var listed []string
	for _, a := range x.Assumptions {
		demand(slices.Contains(x.tests, a.Test), "%s: there is no test %s", a.ID, a.Test)
		demand(len(a.Configs) > 0, "%s has no config", a.ID)
		for _, name := range a.Configs {
			config := x.Specs.Named(name)
			demand(config.Run != nil && config.Expect != tla.Holds, "%s: %s has no counterexample", a.ID, name)
		}
		listed = append(listed, a.Configs...)
	}
	for _, c := range x.Specs {
		demand(c.Kind() != "assume" || slices.Contains(listed, c.Name), "no assumption lists %s", c.Name)
	}
	return errors.Join(errs...)
}
