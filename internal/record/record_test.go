package record

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var source = Source{Harness: Paths{"rig", "!rig/report"}, Renew: "make rig"}

// checkout is a small repository.
type checkout struct {
	*testing.T
	root string
}

func newCheckout(t *testing.T) checkout {
	c := checkout{t, t.TempDir()}
	for _, file := range []string{"go.mod", "resicache/a.go", "resicache/internal/lua/a.lua", "rig/rig_test.go", "rig/report/a.go"} {
		c.write(file, "a")
	}
	return c
}

func (c checkout) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c checkout) write(file, text string) {
	c.check(os.MkdirAll(filepath.Dir(filepath.Join(c.root, file)), 0o755))
	c.check(os.WriteFile(filepath.Join(c.root, file), []byte(text), 0o644))
}

func (c checkout) open() *Repo {
	repo, err := Open(c.root)
	c.check(err)
	return repo
}

func (c checkout) stamp() Stamp {
	stamp, err := c.open().Stamp(source)
	c.check(err)
	return stamp
}

func (c checkout) git(args ...string) string {
	if _, err := exec.LookPath("git"); err != nil {
		c.Skip("SKIPPED: git is not installed")
	}
	output, err := exec.Command("git", append([]string{"-C", c.root, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).Output()
	c.check(err)
	return strings.TrimSpace(string(output))
}

func TestTheCoreIsToldFromTheHarness(t *testing.T) {
	for _, test := range []struct {
		file, text    string
		core, harness bool
	}{
		{"resicache/a.go", "a // a comment", false, false},
		{"resicache/a_test.go", "b", false, false},
		{"resicache/cmd/main.go", "b", false, false},
		{"rig/report/a.go", "b", false, false},
		{"rig/notes.md", "b", false, false},
		{"resicache/a.go", "b", true, false},
		{"resicache/internal/lua/new.lua", "b", true, false},
		{"rig/rig_test.go", "b", false, true},
		{"go.mod", "b", false, true},
	} {
		c := newCheckout(t)
		stamp := c.stamp()
		c.write(test.file, test.text)
		if repo := c.open(); repo.CoreChanged(stamp) != test.core || repo.HarnessChanged(stamp) != test.harness {
			t.Errorf("%+v: the core changed: %v; the harness: %v", test, repo.CoreChanged(stamp), repo.HarnessChanged(stamp))
		}
	}
}

func TestAStampSaysWhetherItsCommitHasItsCode(t *testing.T) {
	c := newCheckout(t)
	if stamp := c.stamp(); !stamp.Uncommitted {
		t.Errorf("with no commit: %+v", stamp)
	}
	c.git("init")
	c.git("add", ".")
	c.git("commit", "--no-gpg-sign", "-m", "First")
	c.write("elsewhere/a.go", "b")
	if stamp := c.stamp(); stamp.Commit != c.git("rev-parse", "--short", "HEAD") || stamp.Uncommitted {
		t.Errorf("with an edit of other code: %+v", stamp)
	}
	for _, file := range []string{"resicache/a.go", "rig/new.go"} {
		c.write(file, "b")
		if !c.stamp().Uncommitted {
			t.Errorf("an edit of %s went unnoticed", file)
		}
		c.git("stash", "--include-untracked")
	}
}

func TestOnlyAResultOfACommitsOwnCodeIsGivenItsName(t *testing.T) {
	c := newCheckout(t)
	c.git("init")
	c.check(c.open().Put("runs", "other code", c.stamp(), 1))
	c.write("resicache/a.go", "b")
	c.check(c.open().Put("runs", "its code", c.stamp(), 2))
	named := func() Record[int] {
		c.check(c.open().NameCommit())
		parts, err := c.open().Load[int]("runs")
		c.check(err)
		return parts
	}
	if part := named()["its code"]; !part.Stamp.Uncommitted {
		t.Errorf("before the commit: %+v", part)
	}
	c.git("add", ".")
	for _, args := range [][]string{{"-m", "First"}, {"--amend", "-m", "Renamed"}} {
		c.git(append([]string{"commit", "--no-gpg-sign"}, args...)...)
		parts := named()
		if own := parts["its code"]; own.Stamp.Uncommitted || own.Stamp.Commit != c.git("rev-parse", "--short", "HEAD") || own.Result != 2 {
			t.Errorf("after commit %v: %+v", args, own)
		}
		if other := parts["other code"]; !other.Stamp.Uncommitted {
			t.Errorf("after commit %v: %+v", args, other)
		}
	}
}

func TestABadSourceIsRefused(t *testing.T) {
	repo := newCheckout(t).open()
	for cause, source := range map[string]Source{
		"rgi":     {Harness: Paths{"rig", "rgi"}, Renew: "make"},
		`"rig"`:   {Harness: Paths{"rig", "!*.go"}, Renew: "make"},
		"renews":  {Harness: Paths{"rig"}},
		"harness": {Renew: "make"},
	} {
		if _, err := repo.Stamp(source); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: error %v", source, err)
		}
	}
}

func TestEachPartKeepsItsOwnStamp(t *testing.T) {
	c := newCheckout(t)
	long := []string{strings.Repeat("a", lineWidth), `"b": {`}
	first := c.stamp()
	c.check(c.open().Put("runs", "one", first, long))
	c.write("resicache/a.go", "b")
	second := c.stamp()
	c.check(c.open().Put("runs", "two", second, []string{"c", "d"}))

	got, err := c.open().Load[[]string]("runs")
	if want := (Record[[]string]{"one": {first, long}, "two": {second, []string{"c", "d"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %v, with error %v", got, err)
	}
	text, err := os.ReadFile(filepath.Join(c.root, Dir, "runs.json"))
	c.check(err)
	for _, line := range []string{`  "result": ["c","d"]`, `   "` + long[0] + `",`} {
		if !strings.Contains(string(text), "\n"+line+"\n") {
			t.Errorf("no line is %s in\n%s", line, text)
		}
	}
}
