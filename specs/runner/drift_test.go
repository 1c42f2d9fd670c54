package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// These tests need no Java. They hold the repository's own specs to their record.
const repository = "../.."

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// source is the text of the modules that a config depends on.
func source(c config) (text string) {
	for file := range c.hashes {
		if filepath.Ext(file) == ".tla" {
			text += string(must(os.ReadFile(filepath.Join(c.dir, file))))
		}
	}
	return text
}

func TestSpecsMatchTheirRecordedRuns(t *testing.T) {
	configs, runs := must(loadConfigs(repository)), must(loadRecord(repository))
	if dropped := runs.keepCurrent(configs); dropped != nil {
		t.Fatalf("run `make tla`: these changed since their recorded run: %v", dropped)
	}
	for _, c := range configs {
		if _, ok := runs[c.name]; !ok && !c.deep() {
			t.Errorf("run `make tla`: %s has no recorded run", c.name)
		}
	}
}

func TestPageMatchesTheRecord(t *testing.T) {
	is, should, err := renderPage(repository, must(loadConfigs(repository)), must(loadRecord(repository)))
	if err != nil || is != should {
		t.Fatalf("run `make tla`: %s does not match %s (error: %v)", pageFile, recordFile, err)
	}
}

func TestEveryScriptHasAnAction(t *testing.T) {
	var specs string
	for _, file := range must(filepath.Glob(filepath.Join(repository, specDir, "*.tla"))) {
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
	configs := must(loadConfigs(repository))
	named := regexp.MustCompile(`(?:Rule|Assumed|BloomAdd|SkipTo)\((?:[^()"]*, )?"(\w+)"\)`)
	for _, file := range must(filepath.Glob(filepath.Join(repository, specDir, "*.tla"))) {
		for _, match := range named.FindAllStringSubmatch(string(must(os.ReadFile(file))), -1) {
			if !slices.ContainsFunc(configs, func(c config) bool {
				return c.hashes[filepath.Base(file)] != "" && c.expect != holds && slices.Contains(c.members("Without"), match[1])
			}) {
				t.Errorf("%s: no config fails without %s", filepath.Base(file), match[1])
			}
		}
	}
}

// A misspelt fault would never happen, and its config would hold for nothing.
func TestConfigsNameOnlyWhatTheirSpecHas(t *testing.T) {
	for _, c := range must(loadConfigs(repository)) {
		text := source(c)
		for _, name := range append(c.members("Faults"), c.members("Without")...) {
			if !strings.Contains(text, `"`+name+`"`) {
				t.Errorf("%s: its spec has no fault or rule %q", c.name, name)
			}
		}
	}
}

// A property that no config refutes might be one that cannot fail.
func TestEveryPropertyThatHoldsCanFail(t *testing.T) {
	configs := must(loadConfigs(repository))
	unrefuted := map[string]bool{}
	for _, c := range configs {
		for _, property := range c.checks {
			if !slices.ContainsFunc(configs, func(other config) bool {
				return other.spec() == c.spec() && other.expect == "violates "+property
			}) {
				unrefuted[c.spec()+"."+property] = true
			}
		}
	}
	for property := range unrefuted {
		t.Errorf("no config violates %s", property)
	}
}
