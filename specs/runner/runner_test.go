package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

const (
	banner     = "TLC2 Version 2.19 of Day Month 20??\n"
	totals     = "12 states generated, 7 distinct states found, 0 states left on queue.\n"
	clean      = banner + "Model checking completed. No error has been found.\n" + totals
	stale      = banner + "Error: Invariant Fresh is violated.\n" + trace + totals
	trace      = "/\\ step = <<\"Init\", \"\", \"\">>\n/\\ step = <<\"Fill\", \"get1\", \"awaited\">>\n/\\ step = <<\"Acquire\", \"get1\", \"late\">>\n"
	goodConfig = "\\* A story.\n\\* expect: holds\nCONSTANTS\n  Faults = {\"evict\"}\nINVARIANT Fresh\n"
)

func TestOnlyTheExpectedResultPasses(t *testing.T) {
	for _, test := range []struct {
		name, expect, output string
		passes               bool
	}{
		{"holds", tla.Holds, clean, true},
		{"violated", "violates Fresh", stale, true},
		{"liveness violated", "violates Fresh", banner + "Error: Temporal properties were violated.\n" + totals, true},
		{"unexpected counterexample", tla.Holds, stale, false},
		{"a broken variant survives", "violates Fresh", clean, false},
		{"another invariant", "violates Fresh", strings.Replace(stale, "Fresh", "OneLoad", 1), false},
		{"evaluation error", "violates Fresh", banner + "Error: Evaluating invariant Fresh failed.\n" + totals, false},
		{"states left", tla.Holds, strings.Replace(clean, " 0 states left", " 3 states left", 1), false},
		{"killed", tla.Holds, banner, false},
	} {
		if _, err := judge(tla.Config{Expect: test.expect, Checks: []string{"Fresh"}}, test.output); (err == nil) != test.passes {
			t.Errorf("%s: error %v", test.name, err)
		}
	}
	r := must(judge(tla.Config{Expect: "violates Fresh"}, stale))
	if r.States != 7 || r.Transitions != 12 || !slices.Equal(r.Trace, []string{"Fill get1", "Acquire get1 late"}) {
		t.Errorf("read %+v", r)
	}
}

func TestConfigsMustSayWhatTheyExpect(t *testing.T) {
	for name, text := range map[string]string{
		"S/unsaid":      strings.Replace(goodConfig, "expect: holds", "", 1),
		"S/unchecked":   strings.Replace(goodConfig, "INVARIANT Fresh", "", 1),
		"S/broken-held": goodConfig,
		"S/broken-two":  strings.Replace(goodConfig, "holds", "violates Fresh", 1) + "PROPERTY Live\n",
		"S/failing":     strings.Replace(goodConfig, "holds", "violates Fresh", 1),
	} {
		if err := (&tla.Config{Name: name}).Parse(text); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestTheRecordFollowsTheFiles(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{
		tla.Dir + "/S.tla":      {Data: []byte("EXTENDS Naturals, Base\n")},
		tla.Dir + "/Base.tla":   {},
		tla.Dir + "/S/good.cfg": {Data: []byte(goodConfig)},
		"go.mod":                {},
	}); err != nil {
		t.Fatal(err)
	}
	var ran int
	runWith := func(output string) error {
		answer := func(context.Context, tla.Config) (string, error) {
			ran++
			return output, nil
		}
		return check(t.Context(), root, options{only: regexp.MustCompile(""), changed: true}, answer, io.Discard)
	}
	edit := func(text string) {
		if err := os.WriteFile(filepath.Join(root, tla.Dir, "Base.tla"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	recorded := func() []results.Spec {
		return must(must(record.Open(root)).Load[results.Spec](results.Specs)).Results()
	}

	if err := runWith(clean); err != nil || len(recorded()) != 1 || recorded()[0].States != 7 {
		t.Fatalf("a clean run was not recorded: %v", err)
	}
	edit("(* A comment. *)")
	if err := runWith(clean); err != nil || ran != 1 {
		t.Fatalf("a comment forced a run: %v", err)
	}
	edit("Edited == TRUE")
	if err := runWith(stale); err == nil || len(recorded()) != 0 {
		t.Errorf("an edit of an extended module went unnoticed, or its counterexample left a run in the record: %v", err)
	}
}

func TestDownloadKeepsOnlyThePinnedBytes(t *testing.T) {
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"good": {Data: []byte("jar")}, "other": {Data: []byte("not it")}}))
	defer server.Close()
	checksum, path := fmt.Sprintf("%x", sha256.Sum256([]byte("jar"))), filepath.Join(t.TempDir(), "cache", "tools.jar")
	for name, cause := range map[string]string{"/other": "SHA-256", "/missing": "404"} {
		if err := download(t.Context(), server.URL+name, checksum, path); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: error %v", name, err)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Fatal("a bad download was kept")
	}
	for _, name := range []string{"/good", "/missing"} { // the second finds the file
		if err := download(t.Context(), server.URL+name, checksum, path); err != nil || string(must(os.ReadFile(path))) != "jar" {
			t.Errorf("%s: error %v", name, err)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(goodConfig, clean)
	f.Add(strings.Replace(goodConfig, "holds", "violates Fresh", 1), stale)
	f.Fuzz(func(t *testing.T, text, output string) {
		for _, c := range []tla.Config{{Name: "S/good"}, {Name: "S/broken-rule"}} {
			if c.Parse(text) != nil {
				continue
			}
			if r, err := judge(c, output); err == nil && (r.Result == tla.Holds) == strings.Contains(output, "Error:") {
				t.Errorf("%q passed as %q", output, r.Result)
			}
		}
	})
}
