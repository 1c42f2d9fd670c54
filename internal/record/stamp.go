package record

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// core is the library that the promise is about.
var core = Paths{"resicache/*.go", "resicache/codec/*.go", "resicache/internal", "!*_test.go"}

// A Source says what a run depends on, and how to run it again.
type Source struct {
	// Harness is the code that runs besides the core. The module's go.mod is added to it.
	Harness Paths
	// WithoutGo is for a run of specs alone, which depends on neither the core nor go.mod.
	WithoutGo bool
	// Renew is the command, typed in the repository's root, that records the result again.
	Renew string
	// FirstTry, in place of Renew, is for a result that a second run cannot give. No release asks for a newer one.
	FirstTry bool
}

// A Stamp says what code gave a result.
type Stamp struct {
	Commit string `json:"commit"`
	// Uncommitted is set if that code differed from the commit's, or if git knew of no commit.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// Inferred says how the commit was found, if the run did not note it.
	Inferred string `json:"inferred,omitempty"`
	Date     string `json:"date"`
	// Core and Harness are hashes. Core is empty if the core did not run.
	Core    string `json:"core,omitempty"`
	Harness string `json:"harness"`
	Paths   Paths  `json:"paths"` // of the harness
	Renew   string `json:"renew"` // empty for a first try
}

// Stamp describes the code as it was when the repository was opened.
func (repo *Repo) Stamp(source Source) (Stamp, error) {
	if len(source.Harness) == 0 || (source.Renew == "") != source.FirstTry {
		return Stamp{}, errors.New("a record's source needs a harness, and either a command that renews it or FirstTry")
	}
	if pattern, found := source.Harness.unused(repo.files); found {
		return Stamp{}, fmt.Errorf("the harness has no code at %q, under %s", pattern, repo.Root)
	}
	stamp := Stamp{Commit: repo.commit, Date: time.Now().UTC().Format(time.DateOnly), Paths: source.Harness, Renew: source.Renew}
	if !source.WithoutGo {
		stamp.Core = repo.hash(core)
		stamp.Paths = slices.Concat(source.Harness, Paths{"go.mod"})
	}
	stamp.Harness = repo.hash(stamp.Paths)
	stamp.Uncommitted = !repo.committed(stamp)
	return stamp, nil
}

// committed reports whether the files that the stamp covers are as the checkout's commit has them.
func (repo *Repo) committed(s Stamp) bool {
	return repo.commit != "" && !slices.ContainsFunc(repo.edited, func(file string) bool {
		return s.Paths.cover(file) || s.Core != "" && core.cover(file)
	})
}

// CoreChanged reports whether the result ran another core than today's.
func (repo *Repo) CoreChanged(s Stamp) bool { return s.Core != "" && s.Core != repo.hash(core) }

// HarnessChanged reports whether the result ran another harness than today's.
func (repo *Repo) HarnessChanged(s Stamp) bool { return s.Harness != repo.hash(s.Paths) }

// Current reports whether the result is of today's code.
func (repo *Repo) Current(s Stamp) bool { return !repo.CoreChanged(s) && !repo.HarnessChanged(s) }

// NameCommit gives the checkout's commit to each result that ran exactly its code, but was made before that code was
// committed, or names a commit that a rebase has replaced.
func (repo *Repo) NameCommit() error {
	names, err := repo.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		record, err := repo.Load[Unread](name)
		if err != nil {
			return err
		}
		for id, part := range record {
			s := &part.Stamp
			if repo.Current(*s) && repo.committed(*s) && (s.Uncommitted || !repo.InHistory(s.Commit)) {
				s.Commit, s.Uncommitted = repo.commit, false
				record[id] = part
			}
		}
		if err := repo.Save(name, record); err != nil {
			return err
		}
	}
	return nil
}
