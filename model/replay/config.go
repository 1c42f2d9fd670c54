package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Paths are relative to this package's directory.
const (
	root    = "../.."
	specDir = root + "/specs/tla"
)

var constantLine = regexp.MustCompile(`(?m)^\s+(\w+) = (.*?)\s*$`)

// Config is the path of one of the specs' configurations.
type Config string

// Configs lists the replay configurations of one spec, or of all for "*".
func Configs(spec string) []Config { return find(spec, "replay-*.cfg") }

// BrokenVariants lists the configurations that take a rule away.
func BrokenVariants(spec string) []Config { return find(spec, "broken-*.cfg") }

func find(spec, pattern string) (configs []Config) {
	paths, _ := filepath.Glob(filepath.Join(specDir, spec, pattern)) // fails only for a bad pattern
	for _, path := range paths {
		configs = append(configs, Config(path))
	}
	return configs
}

// Spec is the name of the module that the configuration is for.
func (c Config) Spec() string { return filepath.Base(filepath.Dir(string(c))) }

// Name tells it from the spec's others.
func (c Config) Name() string {
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(string(c)), "replay-"), ".cfg")
}

// Constants reads the configuration's constants.
func (c Config) Constants() (Constants, error) {
	text, err := os.ReadFile(string(c))
	if err != nil {
		return nil, err
	}
	constants := Constants{}
	for _, match := range constantLine.FindAllStringSubmatch(string(text), -1) {
		constants[match[1]] = strings.ReplaceAll(match[2], `"`, "")
	}
	return constants, nil
}

// Constants has each constant's value, with no quotes. To ask for one that the
// configuration lacks is a mistake in a driver, and panics.
type Constants map[string]string

// Text returns a string.
func (c Constants) Text(name string) string {
	text, ok := c[name]
	if !ok {
		panic("replay: the configuration has no constant " + name)
	}
	return text
}

// Bool returns TRUE or FALSE.
func (c Constants) Bool(name string) bool { return c.Text(name) == "TRUE" }

// Int returns a number.
func (c Constants) Int(name string) int {
	n, err := strconv.Atoi(c.Text(name))
	if err != nil {
		panic(fmt.Errorf("replay: constant %s: %w", name, err))
	}
	return n
}

// Set returns a set's members.
func (c Constants) Set(name string) []string {
	return strings.FieldsFunc(c.Text(name), func(r rune) bool { return strings.ContainsRune("{}, ", r) })
}
