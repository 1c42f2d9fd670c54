package seed

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"

	luaparser "github.com/yuin/gopher-lua/parse"
)

// Scripts reach the code through one function, so a script's mutant is a mutant of that.
const (
	scriptDir    = "internal/wire/lua/"
	scriptLoader = scriptDir + "lua.go"
	scriptLoaded = "return string(data)"
)

// errOutside is for a mutant of a constant, say. It needs a build of its own.
var errOutside = errors.New("is not within one function")

// goFile is a Go file of the core, and the changes that seed it.
type goFile struct {
	source  string
	syntax  *ast.File
	splices []splice
}

// splice replaces some bytes, often none.
type splice struct {
	at, length int
	text       string
	closes     bool // it goes behind the others at its place
}

func parseGo(source string) (*goFile, error) {
	syntax, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	return &goFile{source: source, syntax: syntax}, err
}

func (f *goFile) offset(pos token.Pos) int { return int(pos - f.syntax.FileStart) }

func (f *goFile) insert(pos token.Pos, text string) {
	f.splices = append(f.splices, splice{at: f.offset(pos), text: text})
}

func (f *goFile) seeded() string {
	var text strings.Builder
	done := 0
	for _, s := range slices.SortedStableFunc(slices.Values(f.splices), compareSplices) {
		text.WriteString(f.source[done:s.at] + s.text)
		done = s.at + s.length
	}
	return text.String() + f.source[done:]
}

func compareSplices(a, b splice) int {
	switch {
	case a.at != b.at || a.closes == b.closes:
		return a.at - b.at
	case a.closes:
		return 1
	}
	return -1
}

// bodyAround returns the function whose body has all of the edit.
func (f *goFile) bodyAround(e Edit) *ast.FuncDecl {
	for _, decl := range f.syntax.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && f.offset(fn.Body.Lbrace) < e.At && e.end() <= f.offset(fn.Body.Rbrace) {
			return fn
		}
	}
	return nil
}

// statementAround returns the smallest statement that has all of the edit and can be put in a block of its own, or nil.
func (f *goFile) statementAround(e Edit) (smallest ast.Node) {
	ast.PreorderStack(f.syntax, nil, func(node ast.Node, stack []ast.Node) bool {
		if len(stack) == 0 {
			return true
		}
		if !f.contains(node, e) {
			return false
		}
		if IsListed(node, stack[len(stack)-1]) && !declares(node) {
			smallest = node
		}
		return true
	})
	return smallest
}

func (f *goFile) contains(node ast.Node, e Edit) bool {
	return f.offset(node.Pos()) <= e.At && e.end() <= f.offset(node.End())
}

func declares(statement ast.Node) bool {
	switch s := statement.(type) {
	case *ast.DeclStmt, *ast.LabeledStmt:
		return true
	case *ast.AssignStmt:
		return s.Tok == token.DEFINE
	}
	return false
}

// graft puts a mutated copy beside the original. Copies of generic code are compiled many times over, so it copies little.
func (f *goFile) graft(number int, e Edit) error {
	mutated, err := parseGo(e.Apply(f.source))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	fn := f.bodyAround(e)
	if fn == nil || len(mutated.syntax.Decls) != len(f.syntax.Decls) {
		return errOutside
	}
	copyOf := func(from, to token.Pos) string {
		return mutated.source[f.offset(from) : f.offset(to)+len(e.New)-len(e.Old)]
	}
	if statement := f.statementAround(e); statement != nil && e.Local {
		f.insertMutant(statement.Pos(), number, e, copyOf(statement.Pos(), statement.End()), "else {")
		f.splices = append(f.splices, splice{at: f.offset(statement.End()), text: "}", closes: true})
		return nil
	}
	// The results' declaration and the body make a function literal over the same parameters.
	call := "func()" + copyOf(fn.Type.Params.End(), fn.End()) + "()"
	if fn.Type.Results == nil {
		call += "; return"
	} else {
		call = "return " + call
	}
	f.insertMutant(fn.Body.Lbrace+1, number, e, call, ";")
	return nil
}

// insertMutant adds code that runs only as this mutant. With its directives, the compiler's errors name the mutant.
func (f *goFile) insertMutant(at token.Pos, number int, e Edit, code, after string) {
	line := 1 + strings.Count(f.source[:f.offset(at)], "\n")
	f.insert(at, fmt.Sprintf("/*line mutant-%d.go:%d*/if seededMutant == %[1]d { %[3]s } %[4]s/*line %[5]s:%[2]d*/",
		number, line, code, after, path.Base(e.File)))
}

// editOfLoader turns the edit of a script into one of the function that loads it.
func editOfLoader(e Edit, script, loader string) (Edit, error) {
	// Any test would fail on a script that does not compile, and seem to catch it.
	if _, err := luaparser.Parse(strings.NewReader(e.Apply(script)), e.File); err != nil {
		return Edit{}, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	name := strings.TrimSuffix(strings.TrimPrefix(e.File, scriptDir), ".lua")
	at := strings.Index(loader, scriptLoaded)
	if at < 0 {
		return Edit{}, fmt.Errorf("%s lacks %q, where scripts are mutated", scriptLoader, scriptLoaded)
	}
	mutation := fmt.Sprintf("if name == %q { return string(data[:%d]) + %q + string(data[%d:]) }; ", name, e.At, e.New, e.end())
	return Edit{File: scriptLoader, At: at, New: mutation, Local: true}, nil
}
