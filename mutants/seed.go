package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	luaparser "github.com/yuin/gopher-lua/parse"

	"github.com/resicache/resicache-go/mutants/internal/catalog"
)

// selector is the environment variable that picks a mutant in a seeded build.
const selector = "RESICACHE_MUTANT"

// Scripts reach the code through one function, so a script's mutant is a mutant of that.
const scriptDir, scriptLoader, scriptAnchor = "internal/wire/lua/", "internal/wire/lua/lua.go", "return string(data)"

var errStale = errors.New("no longer applies")

// graft is a mutated copy of a function's body, to put at the start of the original.
type graft struct {
	file, pkg, source string
	at                int
	code              string
}

// replace reads a file of the core and makes one exact replacement.
func replace(root, file, old, with string) (before, after string, err error) {
	data, err := os.ReadFile(filepath.Join(root, "resicache", file))
	if err != nil {
		return "", "", err
	}
	if n := strings.Count(string(data), old); n != 1 {
		return "", "", fmt.Errorf("%q occurs %d times in %s", old, n, file)
	}
	return string(data), strings.Replace(string(data), old, with, 1), nil
}

func graftOf(root string, m catalog.Mutant) (g graft, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %w: %w", m.Name, errStale, err)
		}
	}()
	before, after, err := replace(root, m.File, m.Old, m.New)
	if name, isScript := strings.CutSuffix(strings.TrimPrefix(m.File, scriptDir), ".lua"); isScript && err == nil {
		// Any test would fail on a script that does not compile, and seem to catch it.
		if _, err := luaparser.Parse(strings.NewReader(after), m.File); err != nil {
			return g, err
		}
		m.File, m.Old, m.New = scriptLoader, scriptAnchor, fmt.Sprintf("if name == %q { return %q }; %s", name, after, scriptAnchor)
		before, after, err = replace(root, m.File, m.Old, m.New)
	}
	if err != nil {
		return g, err
	}
	if _, err := parser.ParseFile(token.NewFileSet(), m.File, after, parser.SkipObjectResolution); err != nil {
		return g, err
	}
	file, err := parser.ParseFile(token.NewFileSet(), m.File, before, parser.SkipObjectResolution)
	if err != nil {
		return g, err
	}
	offset := func(pos token.Pos) int { return int(pos - file.FileStart) }
	anchor := strings.Index(before, m.Old)
	for _, decl := range file.Decls {
		f, ok := decl.(*ast.FuncDecl)
		if !ok || anchor <= offset(f.Body.Lbrace) || anchor+len(m.Old) > offset(f.Body.Rbrace) {
			continue
		}
		// The results' declaration and the body make a function literal over the same parameters.
		call := "func()" + after[offset(f.Type.Params.End()):offset(f.End())+len(after)-len(before)] + "()"
		if f.Type.Results == nil {
			call += "; return"
		} else {
			call = "return " + call
		}
		return graft{m.File, file.Name.Name, before, offset(f.Body.Lbrace) + 1, fmt.Sprintf("\nif seededMutant == %q { %s }\n", m.Name, call)}, nil
	}
	return g, fmt.Errorf("%q is not within a function of %s", m.Old, m.File)
}

// seed writes an overlay for the go command into dir, and returns its path. It
// holds all the mutants, because a build for each would cost far more than their tests.
func seed(root, dir string, mutants []catalog.Mutant) (string, error) {
	var grafts []graft
	var failures []error
	for _, m := range mutants {
		g, err := graftOf(root, m)
		grafts, failures = append(grafts, g), append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return "", err
	}

	files := map[string]string{}
	slices.SortStableFunc(grafts, func(a, b graft) int { return b.at - a.at }) // so that none moves the next
	for _, g := range grafts {
		source, begun := files[g.file]
		if !begun {
			source = g.source
		}
		files[g.file] = source[:g.at] + g.code + source[g.at:]
		files[path.Join(path.Dir(g.file), "seeded.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar seededMutant = os.Getenv(%q)\n", g.pkg, selector)
	}

	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for i, file := range slices.Sorted(maps.Keys(files)) {
		copied := filepath.Join(dir, strconv.Itoa(i)+"-"+path.Base(file))
		overlay.Replace[filepath.Join(root, "resicache", file)] = copied
		failures = append(failures, os.WriteFile(copied, []byte(files[file]), 0o600))
	}
	data, err := json.Marshal(overlay)
	name := filepath.Join(dir, "overlay.json")
	return name, errors.Join(append(failures, err, os.WriteFile(name, data, 0o600))...)
}
