package record

import (
	"crypto/sha256"
	"fmt"
	"go/scanner"
	"go/token"
	"path"
	"strings"

	lua "github.com/yuin/gopher-lua/parse"
)

// languages has, for each kind of file that counts as code, what is left of it without comments and layout.
var languages = map[string]func(text string) []string{
	".go": goTokens, ".mod": goTokens, ".lua": luaTokens, ".tla": tlaTokens, ".cfg": tlaTokens,
	".gz": verbatim, ".sh": verbatim, ".sql": verbatim,
}

func isCode(file string) bool { return languages[path.Ext(file)] != nil }

// digest does not depend on a checkout's line endings.
func digest(file string, text []byte) []byte {
	sum := sha256.New()
	for _, word := range languages[path.Ext(file)](strings.ReplaceAll(string(text), "\r\n", "\n")) {
		fmt.Fprintf(sum, "%d %s", len(word), word)
	}
	return sum.Sum(nil)
}

func verbatim(text string) []string { return []string{text} }

// goTokens keeps directives, such as go:embed and go:build.
func goTokens(text string) (tokens []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(text)), []byte(text), nil, scanner.ScanComments)
	previous := token.ILLEGAL
	for {
		_, kind, literal := s.Scan()
		closes := kind == token.RPAREN || kind == token.RBRACE || kind == token.RBRACK
		switch {
		case kind == token.EOF:
			return tokens
		case kind == token.COMMENT && !strings.HasPrefix(literal, "//go:"):
			continue
		case closes && (previous == token.COMMA || previous == token.SEMICOLON):
			tokens = tokens[:len(tokens)-1] // it is there only because the line ends
		}
		if literal == "" || kind == token.SEMICOLON {
			literal = kind.String()
		}
		tokens, previous = append(tokens, literal), kind
	}
}

// luaTokens keeps all of a text that it cannot read.
func luaTokens(text string) (tokens []string) {
	s := lua.NewScanner(strings.NewReader(text), "")
	for {
		word, err := s.Scan(&lua.Lexer{})
		switch {
		case err != nil:
			return verbatim(text)
		case word.Type == lua.EOF:
			return tokens
		}
		tokens = append(tokens, fmt.Sprint(word.Type, " ", word.Str))
	}
}
