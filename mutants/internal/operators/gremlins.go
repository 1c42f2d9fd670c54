package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// Gremlins is the tool that chooses the mutants of Go.
const Gremlins = "github.com/go-gremlins/gremlins/cmd/gremlins@v0.6.0"

// optional turns on the operators that gremlins leaves off by default.
var optional = []string{"--invert-assignments", "--invert-bitwise", "--invert-bwassign", "--invert-logical", "--invert-loopctrl", "--remove-self-assignments"}

const boundary = "CONDITIONALS_BOUNDARY"

// replacements has what each operator of gremlins does. Its report names only the operator and the place.
var replacements = map[string]map[string]string{
	"ARITHMETIC_BASE":       {"+": "-", "-": "+", "*": "/", "/": "*", "%": "*"},
	boundary:                {"<": "<=", "<=": "<", ">": ">=", ">=": ">"},
	"CONDITIONALS_NEGATION": {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"},
	"INCREMENT_DECREMENT":   {"++": "--", "--": "++"},
	"INVERT_ASSIGNMENTS":    {"+=": "-=", "-=": "+=", "*=": "/=", "/=": "*="},
	"INVERT_BITWISE":        {"&": "|", "|": "&", "^": "&", "&^": "&", "<<": ">>", ">>": "<<"},
	"INVERT_BWASSIGN":       {"&=": "|=", "|=": "&=", "^=": "&=", "&^=": "&=", "<<=": ">>=", ">>=": "<<="},
	"INVERT_LOGICAL":        {"&&": "||", "||": "&&"},
	"INVERT_LOOPCTRL":       {"break": "continue", "continue": "break"},
	"INVERT_NEGATIVES":      {"-": "+"},
	"REMOVE_SELF_ASSIGNMENTS": {
		"+=": "=", "-=": "=", "*=": "=", "/=": "=", "%=": "=", "&=": "=", "|=": "=", "^=": "=", "&^=": "=", "<<=": "=", ">>=": "=",
	},
}

type reportedFile struct {
	Name      string `json:"file_name"`
	Mutations []mutation
}

type mutation struct {
	Type         string
	Line, Column int
}

func goMutants(ctx context.Context, root string) (edits []seed.Edit, _ error) {
	files := goFiles(root)
	report, err := dryRun(ctx, root, files)
	if err != nil {
		return nil, err
	}
	reported := map[string][]mutation{}
	for _, f := range report {
		reported[strings.TrimPrefix(f.Name, copies+"/")] = f.Mutations
	}
	for _, file := range files {
		source, err := seed.Read(root, file)
		if err != nil {
			return nil, err
		}
		swaps, err := editsOf(file, source, reported[file])
		if err != nil {
			return nil, err
		}
		drops, err := dropsOf(file, source)
		if err != nil {
			return nil, err
		}
		edits = append(append(edits, swaps...), drops...)
	}
	return edits, nil
}

// copies is a directory that gremlins reads and the go command passes over. Even a dry run
// first runs the tests that it finds, for their coverage.
const copies = "testdata"

// dryRun has gremlins list the mutants of copies of the files.
func dryRun(ctx context.Context, root string, files []string) ([]reportedFile, error) {
	dir, err := os.MkdirTemp("", "gremlins")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module empty\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "empty.go"), []byte("package empty\n"), 0o600),
	)
	for _, file := range files {
		source, readErr := seed.Read(root, file)
		copied := filepath.Join(dir, copies, file)
		err = errors.Join(err, readErr, os.MkdirAll(filepath.Dir(copied), 0o700), os.WriteFile(copied, []byte(source), 0o600))
	}
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", append([]string{"run", Gremlins, "unleash", "--dry-run", "--output", "report.json"}, optional...)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("gremlins: %w\n%s", err, output)
	}
	data, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err != nil {
		return nil, err
	}
	var report struct{ Files []reportedFile }
	err = json.Unmarshal(data, &report)
	return report.Files, err
}

// editsOf turns gremlins's report on a file into edits, in the order of the file.
func editsOf(file, source string, mutations []mutation) (edits []seed.Edit, _ error) {
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, file, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	lines := positions.File(syntax.FileStart)
	text := func(n ast.Node) string { return source[lines.Offset(n.Pos()):lines.Offset(n.End())] }
	slices.SortFunc(mutations, func(a, b mutation) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Type, b.Type))
	})
	for _, m := range mutations {
		pos := lines.LineStart(m.Line) + token.Pos(m.Column-1)
		if path.Dir(file) == "." && !inFunction(syntax, pos) {
			continue // it would cost a build of the package's tests, which takes a minute
		}
		node, old := operatorAt(syntax, pos)
		with, known := replacements[m.Type][old]
		if !known {
			return nil, fmt.Errorf("%s:%d:%d: gremlins's %s is not known for %q", file, m.Line, m.Column, m.Type, old)
		}
		e := seed.Edit{Name: nameOf(file, source, lines.Offset(pos), old, with), File: file, At: lines.Offset(pos), Old: old, New: with}
		_, jumps := node.(*ast.BranchStmt)
		e.Local = !jumps
		if binary, ok := node.(*ast.BinaryExpr); ok { // gremlins changes the tree, so the operands stay what they are
			e.At = lines.Offset(binary.Pos())
			e.Old = text(binary)
			e.New = fmt.Sprintf("((%s) %s (%s))", text(binary.X), with, text(binary.Y))
			e.Boundary = m.Type == boundary
		}
		edits = append(edits, e)
	}
	return slices.Compact(edits), nil // two operators turn - into +
}

func inFunction(file *ast.File, pos token.Pos) bool {
	return slices.ContainsFunc(file.Decls, func(decl ast.Decl) bool {
		fn, ok := decl.(*ast.FuncDecl)
		return ok && fn.Body.Lbrace < pos && pos < fn.Body.Rbrace
	})
}

func operatorAt(file *ast.File, pos token.Pos) (ast.Node, string) {
	for node := range ast.Preorder(file) {
		if at, operator := operatorOf(node); at == pos {
			return node, operator.String()
		}
	}
	return nil, ""
}

func operatorOf(node ast.Node) (token.Pos, token.Token) {
	switch n := node.(type) {
	case *ast.AssignStmt:
		return n.TokPos, n.Tok
	case *ast.BinaryExpr:
		return n.OpPos, n.Op
	case *ast.BranchStmt:
		return n.TokPos, n.Tok
	case *ast.IncDecStmt:
		return n.TokPos, n.Tok
	case *ast.UnaryExpr:
		return n.OpPos, n.Op
	}
	return token.NoPos, token.ILLEGAL
}
