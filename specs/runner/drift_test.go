package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/internal/tla"
)

// These tests need no Java. They read the repository's own specs.
const repository = "../.."

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// source is the text of the modules that a config depends on.
func source(c tla.Config) (text string) {
	for _, file := range c.Files {
		if filepath.Ext(file) == ".tla" {
			text += string(must(os.ReadFile(filepath.Join(c.Dir, file))))
		}
	}
	return text
}

func TestEveryScriptHasAnAction(t *testing.T) {
	var specs string
	for _, file := range must(filepath.Glob(filepath.Join(repository, tla.Dir, "*.tla"))) {
		specs += string(must(os.ReadFile(file)))
	}
	scripts := must(filepath.Glob(filepath.Join(repository, "resicache/internal/wire/lua/*.lua")))
	if len(scripts) == 0 {
		t.Fatal("found no scripts")
	}
	for _, script := range scripts {
		var action string
		for word := range strings.SplitSeq(strings.TrimSuffix(filepath.Base(script), ".lua"), "_") {
			action += strings.ToUpper(word[:1]) + word[1:]
		}
		if !regexp.MustCompile(`(?m)^` + action + `(\(.*\))? ==`).MatchString(specs) {
			t.Errorf("no spec defines %s, for %s", action, filepath.Base(script))
		}
	}
}

func TestEveryRuleAndAssumptionIsShownToBeNeeded(t *testing.T) {
	configs := must(tla.Load(repository))
	named := regexp.MustCompile(`(?:Rule|Assumed|BloomAdd|SkipTo)\((?:[^()"]*, )?"(\w+)"\)`)
	for _, file := range must(filepath.Glob(filepath.Join(repository, tla.Dir, "*.tla"))) {
		for _, match := range named.FindAllStringSubmatch(string(must(os.ReadFile(file))), -1) {
			if !slices.ContainsFunc(configs, func(c tla.Config) bool {
				return slices.Contains(c.Files, filepath.Base(file)) && c.Expect != tla.Holds && slices.Contains(c.Members("Without"), match[1])
			}) {
				t.Errorf("%s: no config fails without %s", filepath.Base(file), match[1])
			}
		}
	}
}

// A misspelt fault would never happen, and its config would hold for nothing.
func TestConfigsNameOnlyWhatTheirSpecHas(t *testing.T) {
	for _, c := range tla.WithVariants(must(tla.Load(repository))) {
		text := source(c)
		for _, name := range append(c.Members("Faults"), c.Members("Without")...) {
			if !strings.Contains(text, `"`+name+`"`) {
				t.Errorf("%s: its spec has no fault or rule %q", c.Name, name)
			}
		}
	}
}

// A property that no config refutes might be one that cannot fail.
func TestEveryPropertyThatHoldsCanFail(t *testing.T) {
	configs := tla.WithVariants(must(tla.Load(repository)))
	unrefuted := map[string]bool{}
	for _, c := range configs {
		for _, property := range c.Checks {
			if !slices.ContainsFunc(configs, func(other tla.Config) bool {
				return other.Spec() == c.Spec() && other.Expect == "violates "+property
			}) {
				unrefuted[c.Spec()+"."+property] = true
			}
		}
	}
	for property := range unrefuted {
		t.Errorf("no config violates %s", property)
	}
}

// Deep and replay configs repeat the others' checks within other bounds.
func TestEveryConfigThatHoldsCanFailWithoutARule(t *testing.T) {
	for _, c := range must(tla.Load(repository)) {
		if c.Expect == tla.Holds && c.Variants == nil && !c.Deep() && c.Kind() != "replay" {
			t.Errorf(`%s needs a line "\* fails: <Property> without <Rule>"`, c.Name)
		}
		for _, v := range c.Variants {
			if strings.Contains(source(c), `Assumed("`+v.Rule+`")`) {
				t.Errorf("%s: %s is an assumption, not a rule of the protocol", v.Name, v.Rule)
			}
		}
	}
}
