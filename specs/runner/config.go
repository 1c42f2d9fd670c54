package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	specDir = "specs/tla"
	holds   = "holds"
)

// A config's name begins with one of these if, and only if, it expects a counterexample.
var refuted = []string{"broken", "assume", "limit", "reach", "textbook"}

var extends = regexp.MustCompile(`(?m)^EXTENDS (.*)$`)

// config is one file specs/tla/<Spec>/<name>.cfg. Its comments tell what it is
// about, and one of them is "expect: holds" or "expect: violates <Property>".
type config struct {
	dir    string
	name   string // Spec/name
	story  string
	expect string
	bounds map[string]string // its constants
	checks []string          // its invariants and properties
	hashes map[string]string // of itself and each module that it depends on
}

func (c config) spec() string { return path.Dir(c.name) }
func (c config) deep() bool   { return c.kind() == "deep" }

func (c config) kind() string {
	kind, _, _ := strings.Cut(path.Base(c.name), "-")
	return kind
}

func loadConfigs(root string) ([]config, error) {
	dir := filepath.Join(root, specDir)
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.cfg"))
	if len(files) == 0 {
		return nil, errors.Join(fmt.Errorf("no configs in %s: run from the repository's root", dir), err)
	}
	configs := make([]config, len(files))
	for i, file := range files {
		name := filepath.Base(filepath.Dir(file)) + "/" + strings.TrimSuffix(filepath.Base(file), ".cfg")
		if configs[i], err = loadConfig(dir, name); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return configs, nil
}

func loadConfig(dir, name string) (config, error) {
	c := config{dir: dir, name: name, hashes: map[string]string{}}
	text, err := c.read(name + ".cfg")
	if err != nil {
		return c, err
	}
	if err := c.parse(text); err != nil {
		return c, err
	}
	return c, c.readModule(c.spec())
}

// read notes the file's hash, which does not depend on a checkout's line endings.
func (c *config) read(file string) (string, error) {
	data, err := os.ReadFile(filepath.Join(c.dir, file))
	if err != nil {
		return "", err
	}
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	c.hashes[file] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:16]
	return text, nil
}

func (c *config) readModule(module string) error {
	text, err := c.read(module + ".tla")
	if err != nil {
		return err
	}
	for _, match := range extends.FindAllStringSubmatch(text, -1) {
		for parent := range strings.SplitSeq(match[1], ",") {
			// A module that is not here is one of TLC's own.
			if err := c.readModule(strings.TrimSpace(parent)); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (c *config) parse(text string) error {
	c.bounds = map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		keyword, rest, _ := strings.Cut(line, " ")
		if expect, ok := strings.CutPrefix(line, `\* expect: `); ok {
			c.expect = expect
		} else if keyword == `\*` {
			c.story = strings.TrimSpace(c.story + " " + rest)
		} else if value, ok := strings.CutPrefix(rest, "= "); ok {
			c.bounds[keyword] = strings.ReplaceAll(value, `"`, "")
		} else if strings.HasPrefix(keyword, "INVARIANT") || strings.HasPrefix(keyword, "PROPERT") {
			c.checks = append(c.checks, strings.Fields(rest)...)
		}
	}
	switch mustFail := slices.Contains(refuted, c.kind()); {
	case c.story == "" || len(c.checks) == 0:
		return errors.New("it needs a comment that says what it is about, and an INVARIANT or a PROPERTY")
	case !mustFail && c.expect != holds:
		return errors.New(`it needs the line "\* expect: holds"`)
	case mustFail && (len(c.checks) != 1 || c.expect != "violates "+c.checks[0]):
		// TLC does not say which temporal property failed.
		return errors.New(`it must check one property, and name it in the line "\* expect: violates <Property>"`)
	}
	return nil
}

// members lists a constant that is a set.
func (c config) members(constant string) []string {
	return strings.Fields(strings.NewReplacer("{", "", "}", "", ",", "").Replace(c.bounds[constant]))
}
