package main

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

const recordFile, pageFile = "docs/evidence/data/mutants.json", "docs/evidence/mutants.md"

//go:embed mutants.md.tmpl
var pageTemplate string

// result is what became of a mutant.
type result struct {
	Name    string            `json:"name"`
	Promise string            `json:"promise"`
	Bug     string            `json:"bug"`
	File    string            `json:"file"`
	Hash    string            `json:"hash"`   // of its entry in the catalog
	Trials  map[string]*trial `json:"trials"` // by layer
}

type trial struct {
	Test    string  `json:"test"`
	Verdict verdict `json:"verdict"`
}

func resultOf(m catalog.Mutant) result {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", m))
	r := result{m.Name, m.Promise, m.Bug, "resicache/" + m.File, fmt.Sprintf("%x", sum[:6]), map[string]*trial{}}
	for _, l := range layers {
		if test := l.test(m); test != "" {
			r.Trials[l.name] = &trial{Test: test}
		}
	}
	return r
}

// Caught reports whether any layer caught the mutant.
func (r result) Caught() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Trials)), func(t *trial) bool { return t.Verdict == caught })
}

// Cell is the table's cell for a layer.
func (r result) Cell(layer string) string {
	t := r.Trials[layer]
	if t == nil {
		return ""
	}
	name := "`" + strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(t.Test, "Test"), "Machine"), "Replay") + "`"
	if t.Verdict != caught {
		return fmt.Sprintf("*%s:* %s", t.Verdict, name)
	}
	return "✓ " + name
}

// current returns the first result of each mutant as it stands in the catalog.
func current(results []result) (kept []result) {
	for _, m := range catalog.All() {
		hash := resultOf(m).Hash
		if i := slices.IndexFunc(results, func(r result) bool { return r.Hash == hash }); i >= 0 {
			kept = append(kept, results[i])
		}
	}
	return kept
}

func load(root string) (results []result, _ error) {
	data, err := os.ReadFile(filepath.Join(root, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &results)
	}
	return results, err
}

// save merges results into the record, and rewrites the page.
func save(root string, results []result) error {
	earlier, err := load(root)
	if err != nil {
		return err
	}
	results = current(slices.Concat(results, earlier))
	data, err := json.MarshalIndent(results, "", " ")
	if err != nil {
		return err
	}
	page, err := render(results)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(root, recordFile), append(data, '\n'), 0o644), os.WriteFile(filepath.Join(root, pageFile), page, 0o644))
}

func render(results []result) ([]byte, error) {
	type tally struct{ Tried, Caught int }
	view := struct {
		tally
		Layers  map[string]tally
		Results []result
	}{tally{Tried: len(results)}, map[string]tally{}, results}
	for _, r := range results {
		if r.Caught() {
			view.Caught++
		}
		for name, t := range r.Trials {
			sum := view.Layers[name]
			if sum.Tried++; t.Verdict == caught {
				sum.Caught++
			}
			view.Layers[name] = sum
		}
	}
	var page bytes.Buffer
	err := template.Must(template.New("").Option("missingkey=zero").Parse(pageTemplate)).Execute(&page, view)
	return page.Bytes(), err
}
