package trial

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

func TestHowARunEnded(t *testing.T) {
	for _, c := range []struct {
		output  string
		success bool
		want    Ending
	}{
		{"--- PASS: TestX (0.00s)", true, Passed},
		{"--- SKIP: TestX (0.00s)", true, Skipped},
		{"testing: warning: no tests to run", true, Skipped},
		{"a_test.go:7: stale\n--- FAIL: TestX (0.00s)", false, Assertion},
		{"--- PASS: TestX (0.00s)\ngoleak: Errors on successful test run", false, Assertion},
		{"--- FAIL: TestX (0.00s)\npanic: nil pointer", false, Crash},
		{"--- FAIL: TestX (0.00s)\npanic: deadlock: all goroutines in bubble are blocked", false, Hang},
		{"a_test.go:7: no sequence reached: late mark\n--- FAIL: TestX (0.00s)", false, Unclear},
	} {
		if got := judge(c.output, c.success); got != c.want {
			t.Errorf("%q is %s, want %s", c.output, got, c.want)
		}
	}
}

func TestAJournalOutlivesALineThatWasCutShort(t *testing.T) {
	name := filepath.Join(t.TempDir(), "journal")
	if err := os.WriteFile(name, []byte(`{"Key":"a","Value":1}`+"\n"+`{"Key":"a","Val`), 0o600); err != nil {
		t.Fatal(err)
	}
	for want := 1; want <= 2; want++ {
		j, err := OpenJournal[int](name)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := j.Get("a"); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
		if err := errors.Join(j.Put("a", want+1), j.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

// A core in small, whose last test fails only at its first run under a mutant.
var smallCore = map[string]string{
	"go.mod": "module small\n\ngo 1.27\n",
	"resicache/core.go": `package core

const limit = 2 + 1

func Over(n int) bool { return n > limit }

func First(list []int) (first int) {
	if len(list) > 0 {
		first = list[0]
	}
	return first
}

func Sum(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i
	}
	return sum
}
`,
	"resicache/core_test.go": `package core

import (
	"os"
	"testing"
)

func TestAll(t *testing.T) {
	if Over(2) || !Over(4) || First(nil) != 0 || Sum(3) != 3 {
		t.Fail()
	}
}

func TestFlaky(t *testing.T) {
	if Over(3) && os.Mkdir("failed-once", 0o700) == nil {
		t.Fail()
	}
}
`,
}

func TestMutantsOfASmallCore(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(filepath.Join(root, seed.Core), 0o700))
	for name, text := range smallCore {
		must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	const broken Ending = "broken"
	cases := []struct {
		name, old, with string
		test            int
		reached         bool
		want            Ending
	}{
		{"wrong", "n > limit", "n < limit", 0, true, Assertion},
		{"boundary", "n > limit", "n >= limit", 0, false, Passed},
		{"flaky", "n > limit", "n+1 > limit", 1, true, Unclear},
		{"crash", "len(list) > 0", "true", 0, true, Crash},
		{"unreached", "list[0]", "7", 0, false, Passed},
		{"endless", "i++", "i += 0", 0, true, Hang},
		{"constant", "2 + 1", "2 - 1", 0, false, Assertion},
		{"ill-typed", "sum += i", `sum += "i"`, 0, false, broken},
	}
	var edits []seed.Edit
	for _, c := range cases {
		e, err := seed.Locate(root, c.name, "core.go", c.old, c.with)
		must(t, err)
		e.Boundary = c.with == "n >= limit"
		e.Local = c.name != "flaky"
		edits = append(edits, e)
	}
	bench, err := seed.NewBench(t.Context(), root, edits)
	must(t, err)
	defer bench.Close()
	tests, err := List(t.Context(), bench, "./...")
	must(t, err)
	known, err := OpenJournal[*Profile](filepath.Join(root, "journal"))
	must(t, err)
	defer known.Close()
	profiles, err := Survey(t.Context(), bench, tests, known, time.Second, 1)
	must(t, err)

	for _, c := range cases {
		p, got := profiles[c.test], broken
		if mutant, err := bench.Mutant(t.Context(), c.name); !errors.Is(err, seed.ErrBroken) {
			must(t, err)
			o, err := Attempt(t.Context(), bench, mutant, p, Options{CPU: time.Second, Wall: time.Minute})
			must(t, err)
			got = o.Ending
		}
		if got != c.want || p.Reaches(c.name) != c.reached {
			t.Errorf("%s: got %s, want %s; reached: %t", c.name, got, c.want, p.Reaches(c.name))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
