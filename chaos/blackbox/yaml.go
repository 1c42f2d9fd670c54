package blackbox

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

// A mistake is what is wrong with a line of the file.
type mistake struct {
	line int
	text string
}

// maxNodes bounds the values of a file, with its aliases followed.
const maxNodes = 10_000

// A parser turns YAML's nodes into settings. It keeps the first mistake, and what it returns after that is not used.
type parser struct {
	wrong *mistake
	nodes int

	placeholders []string // those that the next request may use
	usesValue    bool     // a request has used $value
}

func (p *parser) fail(n *yaml.Node, format string, args ...any) {
	if p.wrong == nil {
		p.wrong = &mistake{max(n.Line, 1), fmt.Sprintf(format, args...)}
	}
}

// document returns the file's root.
func document(text []byte) (*yaml.Node, *mistake) {
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments(), yaml.WithPlugin(tabindent.New())); err != nil {
		return nil, syntaxMistake(text, err)
	}
	var roots []*yaml.Node
	for _, d := range documents {
		roots = append(roots, slices.DeleteFunc(d.Content, isEmpty)...)
	}
	switch len(roots) {
	case 0:
		return nil, &mistake{1, "the file is empty; it needs `start`, `write` and `reads`"}
	case 1:
		return roots[0], nil
	}
	return nil, &mistake{roots[1].Line, "a second YAML document begins here, and the file may have only one"}
}

func syntaxMistake(text []byte, err error) *mistake {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &mistake{1, err.Error()}
	}
	line, message := syntax.Mark.Line, "this is not valid YAML: "+syntax.Message
	if line == 0 { // bytes that are no text have only an offset
		line = 1 + bytes.Count(text[:min(syntax.Mark.Index, len(text))], []byte("\n"))
	}
	if from := syntax.ContextMark.Line; from != 0 && from != line {
		message += fmt.Sprintf(", %s from line %d", syntax.ContextMsg, from)
	}
	return &mistake{line, message}
}

// pastingMistake finds what copying from a web page leaves, which YAML reports obscurely and on another line.
func pastingMistake(text []byte) *mistake {
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case strings.HasPrefix(line, "```"):
			return &mistake{i + 1, "this is a Markdown fence; remove the lines with ```"}
		case structuralNoBreakSpace.MatchString(line):
			return &mistake{i + 1, "this line has a no-break space (U+00A0) where YAML needs a plain one"}
		}
	}
	return nil
}

var structuralNoBreakSpace = regexp.MustCompile(`^[\s-]*(\w+:)?\x{a0}`)

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// follow returns what an alias stands for, and nothing once the file has a mistake.
func (p *parser) follow(n *yaml.Node) *yaml.Node {
	p.nodes++
	if p.nodes > maxNodes {
		p.fail(n, "the file has over %d values", maxNodes)
	}
	switch {
	case p.wrong != nil:
		return &yaml.Node{}
	case n.Kind == yaml.AliasNode:
		return n.Alias
	}
	return n
}

// pairs yields the names and values of a mapping.
func (p *parser) pairs(n *yaml.Node, what string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(name, value *yaml.Node) bool) {
		if n.Kind != yaml.MappingNode {
			p.fail(n, "%s must be made of `name: value` pairs", what)
			return
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			name := p.follow(pair[0])
			switch first, repeated := lines[name.Value]; {
			case name.Kind != yaml.ScalarNode || name.Value == "":
				p.fail(name, "a name is missing before the colon")
			case name.ShortTag() == "!!merge":
				p.fail(name, "`<<` is not supported: repeat the lines, or use an alias for the whole value")
			case repeated:
				p.fail(name, "`%s` is set on line %d already", name.Value, first)
			}
			lines[name.Value] = name.Line
			if !yield(name, p.follow(pair[1])) {
				return
			}
		}
	}
}

// settings holds the values of a mapping whose names are fixed.
type settings map[string]*yaml.Node

// settings leaves out those that have no value, as when all their lines are commented out.
func (p *parser) settings(n *yaml.Node, what string, known ...string) settings {
	found := settings{}
	for name, value := range p.pairs(n, what) {
		if !slices.Contains(known, name.Value) {
			p.fail(name, "%s has no setting `%s`; it has %s", what, name.Value, strings.Join(known, ", "))
		}
		found[name.Value] = value
	}
	maps.DeleteFunc(found, func(_ string, value *yaml.Node) bool { return isEmpty(value) })
	return found
}

// elements takes a lone value for a list of one.
func (p *parser) elements(n *yaml.Node) (all []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, element := range n.Content {
		all = append(all, p.follow(element))
	}
	return all
}

func (p *parser) text(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		p.fail(n, "%s must be text; put it in quotes if it starts with { or [", what)
	}
	return n.Value
}

func (p *parser) flag(s settings, name string) (set bool) {
	if n := s[name]; n != nil && n.Decode(&set) != nil {
		p.fail(n, "`%s` must be true or false", name)
	}
	return set
}

func (p *parser) duration(s settings, name string) time.Duration {
	n := s[name]
	if n == nil {
		return 0
	}
	d, err := time.ParseDuration(strings.ReplaceAll(n.Value, " ", ""))
	if err != nil || d < 0 {
		p.fail(n, "`%s` must be a time with its unit, such as 500ms, 2s or 10m", name)
	}
	return d
}
