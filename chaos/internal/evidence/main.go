// Command evidence writes docs/evidence/chaos.md and peers.md from the runs saved in docs/evidence/data.
// Run it in the repository's root. With the arguments NAME and REPORT, it first saves that report.json
// as the run NAME.
package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/internal/figure"
)

//go:embed *.tmpl
var sources embed.FS

func main() {
	const dir = "docs/evidence"
	log.SetFlags(0)
	switch args := os.Args[1:]; len(args) {
	case 0:
	case 2:
		if err := save(args[1], dataFile(dir, args[0])); err != nil {
			log.Fatal(err)
		}
	default:
		log.Fatal("usage: evidence [NAME REPORT]")
	}
	for _, name := range pages {
		page, err := render(dir, name)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), page, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

var pages = []string{"chaos.md", "peers.md"}

func dataFile(dir, name string) string { return filepath.Join(dir, "data", "chaos-"+name+".json") }

func read(path string) (r run, err error) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &r.Report)
	}
	return r, err
}

// save keeps what the pages need, a result on each line.
func save(from, to string) error {
	r, err := read(from)
	if err != nil {
		return err
	}
	r.Results = slices.DeleteFunc(r.Results, func(r chaos.Result) bool { return r.Status == chaos.NotApplicable })
	for i := range r.Results {
		result := &r.Results[i]
		result.Rerun, result.History = "", ""
		for j := range result.Findings {
			result.Findings[j].Text, _, _ = strings.Cut(result.Findings[j].Text, ": ")
		}
	}
	text, err := json.Marshal(r.Report)
	if err != nil {
		return err
	}
	return os.WriteFile(to, append(bytes.ReplaceAll(text, []byte(`{"subject":`), []byte("\n"+`{"subject":`)), '\n'), 0o644)
}

func render(dir, name string) ([]byte, error) {
	// A run that was never saved leaves its section out.
	load := func(pattern string) (runs []run, err error) {
		paths, err := filepath.Glob(dataFile(dir, pattern))
		for _, path := range paths {
			r, errRead := read(path)
			runs, err = append(runs, r), errors.Join(err, errRead)
		}
		return runs, err
	}
	page, err := template.New(name+".tmpl").Funcs(template.FuncMap{
		"load": load, "promises": chaos.Promises, "aimedAt": aimedAt, "number": figure.Grouped, "list": func(s ...string) []string { return s },
		"summary": report.Summary, "figures": report.Figures, "join": report.Join, "spread": spread,
		"features": features, "only": only, "code": code,
	}).ParseFS(sources, "*.tmpl")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := page.Execute(&out, nil); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return out.Bytes(), nil
}
