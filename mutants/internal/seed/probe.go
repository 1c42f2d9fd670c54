package seed

import (
	_ "embed"
	"errors"
	"fmt"
	"go/ast"
	"io/fs"
	"os"
	"strings"
)

// Probes stand in the original code, and log which mutants could have made a difference to a run.

// runtimeSource is a file for each seeded package. Its arguments are the package, and the highest number of a mutant.
//
//go:embed runtime.go.txt
var runtimeSource string

// The environment variables that runtimeSource reads.
const selector, probeLog = "RESICACHE_MUTANT", "RESICACHE_PROBE_LOG"

// probe logs a mutant when its statement runs or, if it is of a boundary, when the operands are equal.
func (f *goFile) probe(number int, e Edit) {
	body := f.bodyAround(e).Body
	at := body.Lbrace + 1
	var comparison *ast.BinaryExpr
	ast.PreorderStack(body, nil, func(node ast.Node, stack []ast.Node) bool {
		if !f.contains(node, e) {
			return false
		}
		if len(stack) > 0 && IsListed(node, stack[len(stack)-1]) {
			at = node.Pos()
		}
		if binary, ok := node.(*ast.BinaryExpr); ok && e.Boundary {
			comparison = binary
		}
		return true
	})
	if comparison == nil {
		// Ahead of any probe of a comparison that begins at the same place.
		f.splices = append([]splice{{at: f.offset(at), text: fmt.Sprintf("seededReach(%d);", number)}}, f.splices...)
		return
	}
	operator := comparison.Op.String()
	f.insert(comparison.Pos(), fmt.Sprintf("seededCompare(%d, ", number))
	f.splices = append(f.splices, splice{at: f.offset(comparison.OpPos), length: len(operator), text: ","})
	f.insert(comparison.End(), ")"+operator+"0")
}

// IsListed reports whether a node is a statement that another can be put in front of.
func IsListed(node, parent ast.Node) bool {
	switch node.(type) {
	case *ast.CaseClause, *ast.CommClause, ast.Expr:
		return false
	}
	switch parent := parent.(type) {
	case *ast.BlockStmt, *ast.CaseClause:
		return true
	case *ast.CommClause:
		return node != parent.Comm
	}
	return false
}

// probeScripts logs the mutants of a file of Lua when a script that includes it is about to be sent.
// Whoever sends a script first asks for its traits.
func (f *goFile) probeScripts(numbersByText map[string][]int) error {
	for _, decl := range f.syntax.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Name.Name == "Is" {
			f.insert(fn.Body.Lbrace+1, "seededScript(s.Name, s.Source, seededFiles);")
			f.insert(f.syntax.FileEnd, fmt.Sprintf("\nvar seededFiles = %#v\n", numbersByText))
			return nil
		}
	}
	return fmt.Errorf("%s lacks the method Is, where scripts are probed", scriptLoader)
}

// Reach is what the probes saw in one run.
type Reach struct {
	Mutants []string // by name
	Virtual bool     // some of it ran on the clock of a synctest bubble
}

// ProbeEnv returns the variable that has a process log to a file.
func ProbeEnv(file string) string { return probeLog + "=" + file }

// ReadReach reads such a file.
func (b *Bench) ReadReach(file string) (reach Reach, _ error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // no probe, no file
		return reach, err
	}
	for line := range strings.Lines(string(data)) {
		var number int
		var virtual bool
		if _, err := fmt.Sscan(line, &number, &virtual); err != nil || number < 1 || number > len(b.edits) {
			return reach, fmt.Errorf("the probes logged %q", line)
		}
		reach.Mutants = append(reach.Mutants, b.edits[number-1].Name)
		reach.Virtual = reach.Virtual || virtual
	}
	return reach, nil
}
