// Package operators makes mutants mechanically. gremlins chooses which operators of Go are swapped, and
// Lua gets the same swaps. Statements are also dropped, one at a time.
package operators

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// A Target is code that is mutated.
type Target struct {
	Name   string
	Kernel bool
}

// The targets of the scripts and of package resicache. The others are packages of resicache/internal.
const (
	Lua  = "lua"
	Root = seed.Core
)

// Targets are in the order of the page.
var Targets = []Target{
	{Lua, true}, {"wire", true}, {"flight", true}, {"write", true},
	{"link", false}, {"tier", false}, {"tags", false}, {"bloom", false},
	{"work", false}, {"early", false}, {"nested", false}, {Root, false},
}

// dir is relative to the core.
func (t Target) dir() string {
	switch t.Name {
	case Root:
		return "."
	case Lua:
		return scriptDir
	}
	return "internal/" + t.Name
}

// Package names the target's package for the go command, from the repository's root.
func (t Target) Package() string { return "./" + path.Join(seed.Core, t.dir()) }

// TargetOf returns the target of a mutant.
func TargetOf(e seed.Edit) Target {
	dir := path.Dir(e.File)
	if e.IsLua() {
		dir = scriptDir
	}
	return Targets[slices.IndexFunc(Targets, func(t Target) bool { return t.dir() == dir })]
}

// goFiles returns the files of Go that are mutated, relative to the core.
func goFiles(root string) (files []string) {
	for _, t := range Targets {
		if t.Name != Lua {
			more, _ := fs.Glob(os.DirFS(filepath.Join(root, seed.Core)), path.Join(t.dir(), "*.go")) // the pattern is valid
			files = append(files, more...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
}

// All returns the mutants of every target, including those that do not compile.
func All(ctx context.Context, root string) ([]seed.Edit, error) {
	ofLua, err := luaMutants(root)
	if err != nil {
		return nil, err
	}
	ofGo, err := goMutants(ctx, root)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(ofLua, ofGo)
	seen := map[string]int{}
	for i, e := range all {
		seen[e.Name]++
		if seen[e.Name] > 1 {
			all[i].Name = fmt.Sprintf("%s (%d)", e.Name, seen[e.Name])
		}
	}
	return all, nil
}

// nameOf gives a mutant a name that outlives edits of other lines: its file and its line, with the change in it.
//
//	write/retry.go: if d.wholeIsOwed() «&& → ||» d.clearing == nil {
//
// All numbers those that would have the same name.
func nameOf(file, source string, at int, old, with string) string {
	before := source[strings.LastIndex(source[:at], "\n")+1 : at]
	after, _, _ := strings.Cut(source[at+len(old):], "\n")
	after = trailingComment.ReplaceAllString(after, "")
	return strings.TrimPrefix(file, "internal/") + ": " + oneLine(before+"«"+old+" → "+with+"»"+after)
}

var (
	trailingComment = regexp.MustCompile(` (//|--) .*`)
	nameParts       = regexp.MustCompile(`^(\S+): (.*)«(.+) → .*»(.*?)(?: \(\d+\))?$`)
)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Applies returns an error unless the code has the line that a mutant's name quotes.
func Applies(root, name string) error {
	parts := nameParts.FindStringSubmatch(name)
	if parts == nil {
		return fmt.Errorf("%q is not the name of a mutant", name)
	}
	file := parts[1]
	if strings.Contains(file, "/") {
		file = "internal/" + file
	}
	source, err := seed.Read(root, file)
	if err != nil {
		return err
	}
	if line := parts[2] + parts[3] + parts[4]; !strings.Contains(oneLine(source), line) {
		return fmt.Errorf("%s no longer has %q", parts[1], line)
	}
	return nil
}
