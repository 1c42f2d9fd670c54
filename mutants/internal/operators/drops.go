package operators

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strings"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// dropsOf leaves out each statement that is only there for its effect, and each if that has no else.
// A guard that is missing is far harder to notice than one that is negated, which is all that gremlins tries.
func dropsOf(file, source string) (edits []seed.Edit, _ error) {
	syntax, err := parser.ParseFile(token.NewFileSet(), file, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	ast.PreorderStack(syntax, nil, func(node ast.Node, stack []ast.Node) bool {
		if !droppable(node) || !seed.IsListed(node, stack[len(stack)-1]) {
			return true
		}
		at := int(node.Pos() - syntax.FileStart)
		statement := source[at : node.End()-syntax.FileStart]
		firstLine, _, _ := strings.Cut(statement, "\n")
		if !kept.MatchString(statement) {
			name := nameOf(file, source, at, trailingComment.ReplaceAllString(firstLine, ""), "dropped")
			edits = append(edits, seed.Edit{Name: name, File: file, At: at, Old: statement, New: "{}", Local: true})
		}
		return true
	})
	return edits, nil
}

// kept matches half of a lock, whose loss any test would notice, and a panic, which may end its function.
var kept = regexp.MustCompile(`^(defer )?[\w.]+\.R?(Lock|Unlock)\(\)$|^panic\(`)

func droppable(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.ExprStmt, *ast.IncDecStmt, *ast.SendStmt, *ast.DeferStmt, *ast.GoStmt:
		return true
	case *ast.AssignStmt:
		return n.Tok != token.DEFINE
	case *ast.IfStmt:
		return n.Else == nil
	}
	return false
}
