package main

import (
	"fmt"
	"strings"
	"testing"
)

const root = "../.."

func bug(name, file, old string) string {
	return fmt.Sprintf(`{"name": %q, "promise": "P1", "bug": "A bug", "file": %q, "old": %q, "new": "x"}`, name, file, old)
}

var sound = bug("a", "resicache/doc.go", "package resicache")

func TestAFileOfBugsIsRefusedWithItsCause(t *testing.T) {
	bugs, edits, err := parseBugs(root, []byte("["+sound+"]"))
	if err != nil || bugs[0].File != "resicache/doc.go" || edits[0].File != "doc.go" {
		t.Fatalf("got %+v, %+v, %v", bugs, edits, err)
	}
	for list, cause := range map[string]string{
		"":                                "lists no bug",
		sound + "," + sound:               "two bugs",
		`{"test": "TestX"}`:               "unknown",
		bug("", "doc.go", "package"):      "lacks",
		bug("a", "doc.go", "x"):           "changes nothing",
		bug("a", "doc.go", "e"):           "occurs",
		bug("a", "../go.mod", "module"):   "not a path within",
		bug("a", "main_test.go", "func "): "changes a test",
	} {
		if _, _, err := parseBugs(root, []byte("["+list+"]")); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: got %v, want %q", list, err, cause)
		}
	}
}

func FuzzParseBugs(f *testing.F) {
	f.Add("[" + sound + "]")
	f.Fuzz(func(t *testing.T, text string) {
		if bugs, edits, err := parseBugs(root, []byte(text)); err == nil && (len(bugs) == 0 || len(bugs) != len(edits)) {
			t.Fatalf("%d bugs with %d edits", len(bugs), len(edits))
		}
	})
}
