package main

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/figure"
)

const (
	pageFile = "docs/evidence/specs.md"
	marker   = "<!-- `make tla` writes the rest of this page from specs/runs.json. -->\n"
)

func writePage(root string, configs []config, runs record) error {
	_, page, err := renderPage(root, configs, runs)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, pageFile), []byte(page), 0o600)
}

// renderPage returns the page as it is, and as the record says it should be.
func renderPage(root string, configs []config, runs record) (is, should string, err error) {
	data, err := os.ReadFile(filepath.Join(root, pageFile))
	if err != nil {
		return "", "", err
	}
	is = strings.ReplaceAll(string(data), "\r\n", "\n")
	prose, _, found := strings.Cut(is, marker)
	if !found {
		return "", "", fmt.Errorf("%s lacks the line %q", pageFile, marker)
	}

	bySpec := map[string][]config{}
	for _, c := range configs {
		bySpec[c.spec()] = append(bySpec[c.spec()], c)
	}
	specs := slices.Sorted(maps.Keys(bySpec))
	p := &page{runs: runs}
	p.line("\n## Results\n\n| Spec | Configs that hold | Their distinct states | Counterexamples, as expected | Not run |\n|---|--:|--:|--:|--:|")
	for _, spec := range specs {
		p.summary(fmt.Sprintf("[%s](#%s)", spec, strings.ToLower(spec)), bySpec[spec])
	}
	p.summary("All", configs)
	for _, spec := range specs {
		p.line("\n### %s", spec)
		p.section(bySpec[spec])
	}
	return is, prose + marker + strings.Join(p.lines, "\n") + "\n", nil
}

type page struct {
	runs  record
	lines []string
}

func (p *page) line(format string, args ...any) {
	p.lines = append(p.lines, fmt.Sprintf(format, args...))
}

func (p *page) summary(title string, configs []config) {
	var held, states, violated, missing int
	for _, c := range configs {
		switch r, ok := p.runs[c.name]; {
		case !ok:
			missing++
		case r.Result == holds:
			held, states = held+1, states+r.States
		default:
			violated++
		}
	}
	p.line("| %s | %d | %s | %d | %d |", title, held, figure.Grouped(states), violated, missing)
}

func (p *page) section(configs []config) {
	var held, violated, told []string
	for _, c := range configs {
		r, recorded := p.runs[c.name]
		name := "`" + path.Base(c.name) + "`"
		switch {
		case !recorded && c.expect == holds:
			held = append(held, fmt.Sprintf("| %s | %s | %s | not run on these specs |", name, c.story, bounds(c)))
		case !recorded:
			violated = append(violated, fmt.Sprintf("| %s | %s | not run on these specs | |", name, c.story))
		case c.expect == holds:
			held = append(held, fmt.Sprintf("| %s | %s | %s | %s |", name, c.story, bounds(c), figure.Grouped(r.States)))
		case c.kind() == "textbook":
			told = append(told, fmt.Sprintf("%s\n\n> %s violates `%s`: %s.", c.story, name, c.checks[0], strings.Join(r.Trace, " → ")))
		default:
			violated = append(violated, fmt.Sprintf("| %s | %s | `%s` | %d |", name, c.story, c.checks[0], len(r.Trace)))
		}
	}
	p.table("| Holds | Setting | Bounds | Distinct states |\n|---|---|---|--:|", held)
	p.table("| Must fail | What happens | Violates | Steps |\n|---|---|---|--:|", violated)
	for _, story := range told {
		p.line("\n%s", story)
	}
}

func (p *page) table(head string, rows []string) {
	if len(rows) > 0 {
		p.line("\n%s\n%s", head, strings.Join(rows, "\n"))
	}
}

func bounds(c config) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(c.bounds)) {
		if value := c.bounds[name]; value != "{}" {
			list = append(list, name+" "+value)
		}
	}
	return strings.Join(list, "; ")
}
