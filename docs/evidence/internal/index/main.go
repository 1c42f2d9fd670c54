// Command index writes the index of the evidence, and the README's headline
// figures, from what the other commands have recorded. Run it from the
// repository's root, as `make evidence-index` does.
package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/resicache/resicache-go/internal/figure"
)

const pageDir = "docs/evidence"

//go:embed *.tmpl
var sources embed.FS

var (
	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"lower": strings.ToLower, "join": strings.Join, "code": code, "bounds": bounds, "number": figure.Grouped,
	}).ParseFS(sources, "*.tmpl"))

	headlines = regexp.MustCompile(`(?s)<!-- headlines.*<!-- end of headlines -->\n`)
)

func main() {
	pages, err := render(os.DirFS("."))
	for name, text := range pages {
		err = errors.Join(err, os.WriteFile(name, []byte(text), 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// render returns the text that each page should have, by path.
func render(repo fs.FS) (map[string]string, error) {
	r, err := load(repo)
	if err != nil {
		return nil, err
	}
	view := struct {
		*records
		Claims      []claim
		Assumptions []assumption
	}{r, claims, assumptions}
	var index, figures strings.Builder
	readme, err := fs.ReadFile(repo, "README.md")
	if err == nil && !headlines.Match(readme) {
		err = errors.New("README.md has no place for the headlines")
	}
	err = errors.Join(err, r.check(claims, assumptions),
		templates.ExecuteTemplate(&index, "index.md.tmpl", view), templates.ExecuteTemplate(&figures, "headlines.md.tmpl", view))
	if err != nil {
		return nil, err
	}
	return map[string]string{
		pageDir + "/README.md": index.String(),
		"README.md":            headlines.ReplaceAllLiteralString(string(readme), figures.String()),
	}, nil
}

func code(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

// bounds leaves out the constants that are empty or off.
func bounds(constants map[string]string) string {
	var set []string
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		if value := constants[name]; value != "{}" && value != "FALSE" {
			set = append(set, fmt.Sprintf("%s = %s", name, value))
		}
	}
	return strings.Join(set, "; ")
}
