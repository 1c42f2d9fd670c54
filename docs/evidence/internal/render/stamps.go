package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

// mostPartsNamed is how many parts a line names. More are counted.
const mostPartsNamed = 4

// origin is what a page says of where some parts of a record came from.
type origin struct {
	Record, Commit, Inferred, Date string
	Uncommitted                    bool
	RanCore                        bool
	CoreChanged, HarnessChanged    bool
	Renew                          string
}

// run is the parts that have one origin.
type run struct {
	origin
	parts []string
}

// Parts names or counts them.
func (r run) Parts() string {
	if len(r.parts) > mostPartsNamed {
		return fmt.Sprintf("%d parts", len(r.parts))
	}
	return code(r.parts)
}

// Runs groups the parts of the named records, or of all, for the template "records".
func (e evidence) Runs(names ...string) (runs []run, err error) {
	if len(names) == 0 {
		if names, err = e.repo.Names(); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		parts, err := e.repo.Load[record.Unread](name)
		if err != nil {
			return nil, err
		}
		for _, part := range slices.Sorted(maps.Keys(parts)) {
			s := parts[part].Stamp
			o := origin{name, s.Commit, s.Inferred, s.Date, s.Uncommitted, s.Core != "", e.repo.CoreChanged(s), e.repo.HarnessChanged(s), s.Renew}
			at := slices.IndexFunc(runs, func(r run) bool { return r.origin == o })
			if at < 0 {
				at, runs = len(runs), append(runs, run{origin: o})
			}
			runs[at].parts = append(runs[at].parts, part)
		}
	}
	return runs, nil
}

// CoreChanged reports whether any result that can be renewed ran another core than today's.
func (e evidence) CoreChanged() (bool, error) {
	runs, err := e.Runs()
	return slices.ContainsFunc(runs, func(r run) bool { return r.CoreChanged && r.Renew != "" }), err
}

// demandFresh fails with a line for each run that a release cannot cite, and the command that renews it.
func (e evidence) demandFresh() error {
	runs, err := e.Runs()
	if err != nil {
		return err
	}
	var outdated []error
	for _, r := range runs {
		why, renew := "", r.Renew
		switch {
		case r.Renew == "":
			continue
		case r.CoreChanged:
			why = "the core has changed"
		case r.HarnessChanged && r.RanCore:
			why = "the harness has changed, though the core has not"
		case r.HarnessChanged:
			why = "the specs have changed"
		case r.Uncommitted || !e.repo.InHistory(r.Commit):
			why, renew = "it ran today's code, but names no commit of this history that has it", "make evidence-name-commit"
		default:
			continue
		}
		outdated = append(outdated, fmt.Errorf("%s (%s at %s): %s\n\t%s", r.Record, r.Parts(), cmp.Or(r.Commit, "no commit"), why, renew))
	}
	return errors.Join(append(outdated, e.demandEveryConfig())...)
}

// demandEveryConfig finds what no stamp can show, since each of the specs' stamps covers one config.
// A deep config may go without a run, and its page then says so.
func (e evidence) demandEveryConfig() error {
	configs, err := tla.Load(e.repo.Root)
	if err != nil {
		return err
	}
	runs, err := e.repo.Load[results.Spec](results.Specs)
	if err != nil {
		return err
	}
	var missing []string
	for _, c := range tla.WithVariants(configs) {
		if run := runs[c.Name].Result; !c.Asks(run.Result, run.Bounds) && !c.Deep() {
			missing = append(missing, c.Name)
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("%s: no run of %s\n\tmake tla TLA_FLAGS=-changed", results.Specs, strings.Join(missing, ", "))
}
