// Package tla reads the configs of the TLA+ specs.
package tla

import (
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
	// Dir has the specs, and a directory of configs for each.
	Dir = "specs/tla"
	// Holds is the result of a config that has no counterexample.
	Holds = "holds"
)

// A config's name begins with one of these if, and only if, it expects a counterexample.
var refuted = []string{"broken", "assume", "limit", "reach", "textbook"}

var (
	extends    = regexp.MustCompile(`(?m)^EXTENDS (.*)$`)
	constraint = regexp.MustCompile(`(?m)^\s*(ACTION_)?CONSTRAINT`)
)

// Config is one file specs/tla/<Spec>/<name>.cfg. Its comments tell what it is
// about, and one of them is "expect: holds" or "expect: violates <Property>".
type Config struct {
	Dir    string // where Files are
	Name   string // Spec/name
	Story  string
	Expect string
	Bounds map[string]string // its constants
	Checks []string          // its invariants and properties
	Files  []string          // itself, and each module that it depends on
	Text   string            // for TLC

	Variants []Config // each shows that one of its properties can fail; see addVariant
	Rule     string   // that a variant lacks
}

// Spec names the module that the config is of.
func (c Config) Spec() string { return path.Dir(c.Name) }

// Deep reports whether the config is too large for every run.
func (c Config) Deep() bool { return c.Kind() == "deep" }

// Kind is the first word of the config's own name.
func (c Config) Kind() string {
	kind, _, _ := strings.Cut(path.Base(c.Name), "-")
	return kind
}

// Load reads every config, in the order of their files.
func Load(root string) ([]Config, error) {
	dir := filepath.Join(root, Dir)
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.cfg"))
	if len(files) == 0 {
		return nil, errors.Join(fmt.Errorf("no configs in %s: run from the repository's root", dir), err)
	}
	configs := make([]Config, len(files))
	for i, file := range files {
		name := filepath.Base(filepath.Dir(file)) + "/" + strings.TrimSuffix(filepath.Base(file), ".cfg")
		if configs[i], err = load(dir, name); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return configs, nil
}

func load(dir, name string) (Config, error) {
	c := Config{Dir: dir, Name: name}
	text, err := c.read(name + ".cfg")
	if err != nil {
		return c, err
	}
	if err := c.readModule(c.Spec()); err != nil {
		return c, err
	}
	err = c.Parse(text)
	return c, err
}

// read notes that the config depends on the file.
func (c *Config) read(file string) (string, error) {
	data, err := os.ReadFile(filepath.Join(c.Dir, file))
	if err != nil {
		return "", err
	}
	if !slices.Contains(c.Files, file) {
		c.Files = append(c.Files, file)
	}
	return string(data), nil
}

func (c *Config) readModule(module string) error {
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

// Parse reads the text of a config that has its Name.
func (c *Config) Parse(text string) error {
	declared := c.scan(text)
	if err := c.validate(); err != nil {
		return err
	}
	for _, variant := range declared {
		if err := c.addVariant(variant); err != nil {
			return err
		}
	}
	return nil
}

// scan returns the declarations of variants.
func (c *Config) scan(text string) (declared []string) {
	c.Text = text
	c.Bounds = map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		keyword, rest, _ := strings.Cut(line, " ")
		if expect, ok := strings.CutPrefix(line, `\* expect: `); ok {
			c.Expect = expect
		} else if variant, ok := strings.CutPrefix(line, variantPrefix); ok {
			declared = append(declared, variant)
		} else if keyword == `\*` {
			c.Story = strings.TrimSpace(c.Story + " " + rest)
		} else if namesChecks(keyword) {
			c.Checks = append(c.Checks, strings.Fields(rest)...)
		} else if value, ok := strings.CutPrefix(rest, "= "); ok {
			c.Bounds[keyword] = strings.ReplaceAll(value, `"`, "")
		}
	}
	return declared
}

func namesChecks(keyword string) bool {
	return strings.HasPrefix(keyword, "INVARIANT") || strings.HasPrefix(keyword, "PROPERT")
}

func (c Config) validate() error {
	switch mustFail := slices.Contains(refuted, c.Kind()); {
	case c.Story == "" || len(c.Checks) == 0:
		return errors.New("it needs a comment that says what it is about, and an INVARIANT or a PROPERTY")
	case constraint.MatchString(c.Text):
		return errors.New(`a constraint is an assumption that nothing lists: write it in the spec, as Assumed("Name")`)
	case !mustFail && c.Expect != Holds:
		return errors.New(`it needs the line "\* expect: holds"`)
	case mustFail && (len(c.Checks) != 1 || c.Expect != "violates "+c.Checks[0]):
		// TLC does not say which temporal property failed.
		return errors.New(`it must check one property, and name it in the line "\* expect: violates <Property>"`)
	}
	return nil
}

// Members lists a constant that is a set.
func (c Config) Members(constant string) []string {
	return strings.Fields(strings.NewReplacer("{", "", "}", "", ",", "").Replace(c.Bounds[constant]))
}

// Asks reports whether a run with this result and these bounds is what the config asks for. A
// variant's rule is declared in a comment, so no hash shows a change of it.
func (c Config) Asks(result string, bounds map[string]string) bool {
	return result == c.Expect && (c.Rule == "" || bounds["Without"] == c.Bounds["Without"])
}
