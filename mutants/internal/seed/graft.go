package seed

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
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
	for _, s := range slices.SortedStableFunc(slices.Values(f.splices), func(a, b splice) int { return a.at - b.at }) {
		text.WriteString(f.source[done:s.at] + s.text)
		done = s.at + s.length
	}
	return text.String() + f.source[done:]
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

// graft puts a mutated copy of a function's body at the start of the original.
func (f *goFile) graft(number int, e Edit) error {
	mutated, err := parseGo(e.Apply(f.source))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	fn := f.bodyAround(e)
	if fn == nil || len(mutated.syntax.Decls) != len(f.syntax.Decls) {
		return errOutside
	}
	// The results' declaration and the body make a function literal over the same parameters.
	call := "func()" + mutated.source[f.offset(fn.Type.Params.End()):f.offset(fn.End())+len(e.New)-len(e.Old)] + "()"
	if fn.Type.Results == nil {
		call += "; return"
	} else {
		call = "return " + call
	}
	// With these directives, the compiler's errors name the mutant.
	line := 1 + strings.Count(f.source[:f.offset(fn.Body.Lbrace)], "\n")
	f.insert(fn.Body.Lbrace+1, fmt.Sprintf("/*line %s:%d*/if seededMutant == %d { %s };/*line %s:%d*/",
		graftFile(number), line, number, call, e.File[strings.LastIndex(e.File, "/")+1:], line))
	return nil
}

func graftFile(number int) string { return fmt.Sprintf("mutant-%d.go", number) }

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
	return Edit{File: scriptLoader, At: at, New: mutation}, nil
}
