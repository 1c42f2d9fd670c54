package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
)

const dataDir = "docs/evidence/data/"

var cellBorder = regexp.MustCompile(` *\| *`)

// records is what the other commands have saved, and the tests that exist.
type records struct {
	Runs    map[string]specRun
	Mutants []mutant
	Suites  []chaos.Report
	Soak    chaos.Report
	Model   struct {
		Machines []struct{ Sequences int }
		Replays  []struct {
			Server      string
			Transitions int
		}
	}
	Goals []goal
	tests []string
}

type specRun struct {
	Result string
	States int
	Bounds map[string]string
	Checks []string
}

// goal is a row of the performance page's first table.
type goal struct{ Work, Result, Measured, Untuned string }

type mutant struct {
	Name, Promise, Bug string
	Trials             map[string]struct{ Verdict string }
}

// CaughtBy lists the layers that caught the mutant.
func (m mutant) CaughtBy() (layers []string) {
	for layer, trial := range m.Trials {
		if trial.Verdict == "caught" {
			layers = append(layers, layer)
		}
	}
	slices.Sort(layers)
	return layers
}

func decode[T any](repo fs.FS, name string, into *T) error {
	data, err := fs.ReadFile(repo, name)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// search returns the first group of each match in the files that a pattern names.
func search(repo fs.FS, files, expression string) (found []string, err error) {
	names, err := fs.Glob(repo, files)
	for _, name := range names {
		data, err := fs.ReadFile(repo, name)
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

func load(repo fs.FS) (*records, error) {
	r := new(records)
	suites, err := fs.Glob(repo, dataDir+"chaos-suite-*.json")
	errs := []error{
		err, decode(repo, "specs/runs.json", &r.Runs), decode(repo, dataDir+"mutants.json", &r.Mutants),
		decode(repo, dataDir+"model.json", &r.Model), decode(repo, dataDir+"chaos-soak.json", &r.Soak),
	}
	r.Suites = make([]chaos.Report, len(suites))
	for i, name := range suites {
		errs = append(errs, decode(repo, name, &r.Suites[i]))
	}
	r.tests, err = search(repo, "resicache/*_test.go", `(?m)^func (Test\w+)\(`)
	errs = append(errs, err)
	rows, err := search(repo, path.Join(pageDir, "performance.md"), `(?m)^(\|[^|]+\|[^|]+\| (?:met|\*\*not met\*\*) \|.*)$`)
	for _, row := range rows {
		cells := cellBorder.Split(row, -1)
		ratio, _, _ := strings.Cut(cells[5], ",")
		r.Goals = append(r.Goals, goal{cells[1], cells[3], cells[4], ratio})
	}
	return r, errors.Join(append(errs, err)...)
}

// Mutant returns the one of that name, or the zero value.
func (r *records) Mutant(name string) mutant {
	if i := slices.IndexFunc(r.Mutants, func(m mutant) bool { return m.Name == name }); i >= 0 {
		return r.Mutants[i]
	}
	return mutant{}
}

// passed reports whether a scenario passed in each recorded suite, and failed in none.
func (r *records) passed(scenario string) bool {
	for _, suite := range r.Suites {
		suite.Results = slices.DeleteFunc(slices.Clone(suite.Results), func(x chaos.Result) bool { return x.Scenario != scenario })
		if suite.Count(chaos.Passed) == 0 || suite.Failed() {
			return false
		}
	}
	return len(r.Suites) > 0
}

// check fails for each name that does not exist, or whose record does not back the claim.
func (r *records) check(claims []claim, assumptions []assumption) error {
	var errs []error
	demand := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	for _, c := range claims {
		demand(min(len(c.Specs), len(c.Tests), len(c.Scenarios), len(c.Mutants)) > 0, "%s lacks a kind of evidence", c.ID)
		for _, s := range c.Specs {
			for _, property := range s.Properties {
				run := r.Runs[s.Config]
				demand(run.Result == "holds" && slices.Contains(run.Checks, property), "%s: no run of %s shows that %s holds", c.ID, s.Config, property)
			}
		}
		for _, test := range c.Tests {
			demand(slices.Contains(r.tests, test), "%s: there is no test %s", c.ID, test)
		}
		for _, name := range c.Scenarios {
			aimed := slices.ContainsFunc(chaos.Scenarios(), func(s chaos.Scenario) bool {
				return s.Name == name && slices.Contains(s.Aims, chaos.Promise(c.ID))
			})
			demand(aimed && r.passed(name), "%s: no scenario %s aims at it and has passed on every server", c.ID, name)
		}
		for _, name := range c.Mutants {
			m := r.Mutant(name)
			demand(m.Promise == c.ID && m.CaughtBy() != nil, "%s: no mutant %s attacks it and was caught", c.ID, name)
		}
	}
	for _, a := range assumptions {
		demand(slices.Contains(r.tests, a.Test), "%s: there is no test %s", a.ID, a.Test)
		run, ran := r.Runs[a.Config]
		demand(ran && run.Result != "holds", "%s: %s has no counterexample", a.ID, a.Config)
	}
	return errors.Join(errs...)
}
