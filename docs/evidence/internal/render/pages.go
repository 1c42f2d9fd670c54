package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/resicache/resicache-go/chaos/report"
	"github.com/resicache/resicache-go/internal/figure"
	"github.com/resicache/resicache-go/internal/record"
)

const (
	pageDir = "docs/evidence"
	notice  = "<!-- `make evidence-pages` writes this page. Edit internal/render/pages/%s instead. -->\n\n"
)

//go:embed pages
var sources embed.FS

var (
	templates = template.Must(template.New("").Option("missingkey=zero").Funcs(template.FuncMap{
		"lower": strings.ToLower, "join": strings.Join, "base": path.Base, "number": figure.Grouped, "summary": report.Summary,
		"code": code, "list": func(items ...string) []string { return items },
	}).ParseFS(sources, "pages/*.tmpl"))

	headlinesPlace = regexp.MustCompile(`(?s)<!-- headlines.*<!-- end of headlines -->\n`)
)

// evidence is what every template starts from.
type evidence struct{ repo *record.Repo }

func (e evidence) files() fs.FS { return os.DirFS(e.repo.Root) }

// render returns the text that each page should have, by its path.
func (e evidence) render() (map[string]string, error) {
	pages := map[string]string{}
	for _, t := range templates.Templates() {
		name, isFile := strings.CutSuffix(t.Name(), ".tmpl")
		if !isFile || path.Ext(name) == "" {
			continue
		}
		text, err := e.execute(t.Name())
		if err != nil {
			return nil, err
		}
		if path.Ext(name) == ".md" {
			text = fmt.Sprintf(notice, t.Name()) + text
		}
		pages[path.Join(pageDir, name)] = text
	}
	readme, err := fs.ReadFile(e.files(), "README.md")
	if err != nil {
		return nil, err
	}
	if !headlinesPlace.Match(readme) {
		return nil, errors.New("README.md has no place for the headlines")
	}
	headlines, err := e.execute("headlines.tmpl")
	pages["README.md"] = headlinesPlace.ReplaceAllLiteralString(string(readme), headlines)
	return pages, err
}

func (e evidence) execute(name string) (string, error) {
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, name, e)
	return text.String(), err
}

// code lists names in backquotes.
func code(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

// where returns the items that are wanted.
func where[S ~[]E, E any](items S, wanted func(E) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item E) bool { return !wanted(item) })
}

// first returns the first item that is wanted, or the zero value.
func first[E any](items []E, wanted func(E) bool) (item E) {
	if at := slices.IndexFunc(items, wanted); at >= 0 {
		return items[at]
	}
	return item
}
