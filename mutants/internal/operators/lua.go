package operators

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/yuin/gopher-lua/parse"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

const scriptDir = "internal/wire/lua"

// luaReplacements are those of gremlins, for the operators that Lua has.
var luaReplacements = map[string][]string{
	"+": {"-"}, "-": {"+"}, "*": {"/"}, "/": {"*"}, "%": {"*"},
	"<": {"<=", ">="}, "<=": {"<", ">"}, ">": {">=", "<="}, ">=": {">", "<"},
	"==": {"~="}, "~=": {"=="},
	"and": {"or"}, "or": {"and"},
}

// emptyStatement replaces a call of Redis.
const emptyStatement = "do end"

func luaMutants(root string) (edits []seed.Edit, _ error) {
	err := fs.WalkDir(os.DirFS(filepath.Join(root, seed.Core)), scriptDir, func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".lua" {
			return err
		}
		source, err := seed.Read(root, file)
		if err != nil {
			return err
		}
		more, err := mutateLua(file, source)
		edits = append(edits, more...)
		return err
	})
	return edits, err
}

// mutateLua replaces each operator in the text, and removes each statement that is a call of Redis.
func mutateLua(file, source string) (edits []seed.Edit, _ error) {
	if _, err := parse.Parse(strings.NewReader(source), file); err != nil {
		return nil, err
	}
	tokens, err := scanLua(file, source)
	if err != nil {
		return nil, err
	}
	edit := func(at int, old, with string) seed.Edit {
		return seed.Edit{Name: nameOf(file, source, at, old, with), File: file, At: at, Old: old, New: with}
	}
	for i, t := range tokens {
		for _, with := range luaReplacements[t.text] {
			edits = append(edits, edit(t.at, t.text, with))
		}
		if t.text != "redis" {
			continue
		}
		removal := edit(t.at, source[t.at:endOfCall(tokens[i:])], emptyStatement)
		// It parses only if the call was a whole statement.
		if _, err := parse.Parse(strings.NewReader(removal.Apply(source)), file); err == nil {
			edits = append(edits, removal)
		}
	}
	return edits, nil
}

type luaToken struct {
	at   int
	text string
}

// scanLua returns all tokens but strings.
func scanLua(file, source string) (tokens []luaToken, _ error) {
	lineStarts := []int{0}
	for line := range strings.Lines(source) {
		lineStarts = append(lineStarts, lineStarts[len(lineStarts)-1]+len(line))
	}
	scanner := parse.NewScanner(strings.NewReader(source), file)
	for {
		t, err := scanner.Scan(&parse.Lexer{})
		if err != nil || t.Type == parse.EOF {
			return tokens, err
		}
		if t.Type == parse.TString {
			continue
		}
		at := lineStarts[min(t.Pos.Line, len(lineStarts))-1] + t.Pos.Column - 1
		if at > len(source) || !strings.HasPrefix(source[at:], t.Str) {
			return nil, fmt.Errorf("%s:%d: %q is not where the lexer says; lines must end in a line feed", file, t.Pos.Line, t.Str)
		}
		tokens = append(tokens, luaToken{at, t.Str})
	}
}

// endOfCall returns the offset behind the first pair of parentheses, or behind the first token if there is none.
func endOfCall(tokens []luaToken) int {
	depth := 0
	for _, t := range tokens {
		switch t.text {
		case "(":
			depth++
		case ")":
			depth--
			if depth == 0 {
				return t.at + 1
			}
		}
	}
	return tokens[0].at + len(tokens[0].text)
}
