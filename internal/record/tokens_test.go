package record

import (
	"bytes"
	"go/format"
	"strings"
	"testing"
)

func TestOnlyCodeChangesADigest(t *testing.T) {
	const list = "A == /\\ a\n     /\\ \\/ b\n        \\/ c\n     /\\ d\n"
	for _, test := range []struct {
		name, file, before, after string
		same                      bool
	}{
		{"a comment", "a.go", "x := 1 // one\n", "// One.\nx := /* just */ 1\n", true},
		{"a wrapped call", "a.go", "f(a, b)\n", "f(\n\ta,\n\tb,\n)\n", true},
		{"a wrapped body", "a.go", "func f() { a(); b() }\n", "func f() {\n\ta()\n\n\tb()\n}\n", true},
		{"line endings", "a.go", "s := `a\nb`\n", "s := `a\r\nb`\r\n", true},
		{"an operator", "a.go", "a < b", "a <= b", false},
		{"a directive", "a.go", "//go:embed a.lua\nvar s string", "//go:embed b.lua\nvar s string", false},
		{"a comment's marker in a string", "a.go", `s := "a // b"`, `s := "a // c"`, false},
		{"a line that ends a statement", "a.go", "return f()\n", "return\nf()\n", false},
		{"a version", "go.mod", "require a.b/c v1.2.3\n", "require a.b/c v1.2.4\n", false},

		{"comments", "a.lua", "-- a\nreturn 1", "--[==[ a ]] b\n]==] return\n  1 -- c", true},
		{"a comment's marker in a string", "a.lua", "return '-- a'", "return '-- b'", false},
		{"a string for a name", "a.lua", "return a", "return 'a'", false},
		{"flags for Redis", "a.lua", "#!lua flags=no-writes\nreturn 1", "#!lua flags=allow-oom\nreturn 1", false},

		{"comments", "a.tla", "A == 1 \\* one\nB == 2", "(* a (* nested *) one *)\nA == 1\n\nB == 2", true},
		{"a rule's length", "a.tla", "---- MODULE A ----\n====", "------- MODULE A -------\n========", true},
		{"a list moved as a whole", "a.tla", list, "A ==\n  /\\ a\n  /\\ \\/ b\n     \\/ c\n  /\\ d\n", true},
		{"a wrapped conjunction", "a.tla", "A == a /\\ b /\\ c", "A == a /\\ b\n  /\\ c", true},
		{"an item moved into another", "a.tla", list, strings.Replace(list, "     /\\ d", "           /\\ d", 1), false},
		{"an operator moved out of a list", "a.tla", "A == /\\ a\n     /\\ b\n        => c", "A == /\\ a\n     /\\ b\n     => c", false},
		{"a list after a keyword", "a.tla", "A == IF a THEN /\\ b\n                  \\/ c", "A == IF a THEN /\\ b\n     \\/ c", false},
		{"a comment's marker in a string", "a.tla", `A == "\\* a"`, `A == "\\* b"`, false},
		{"a story", "a.cfg", "\\* A story.\nCONSTANTS N = 1", "\\* Another.\nCONSTANTS\n  N = 1\n", true},
		{"a bound", "a.cfg", "CONSTANTS N = 1", "CONSTANTS N = 2", false},
	} {
		if same := bytes.Equal(digest(test.file, []byte(test.before)), digest(test.file, []byte(test.after))); same != test.same {
			t.Errorf("%s in %s: the digests are the same: %v", test.name, test.file, same)
		}
	}
}

func FuzzDigest(f *testing.F) {
	f.Add("package a\nfunc f( a,b int ) { return }\n")
	f.Add("A == /\\ a (* b (* c *)\n     /\\ \"d\" \\* e")
	f.Add("return '\\300' --[[ a")
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range []string{"a.lua", "a.go"} {
			digest(file, []byte(text))
		}
		if !bytes.Equal(digest("a.tla", []byte(text)), digest("a.tla", []byte("(* a (* comment *) *)\n"+text))) {
			t.Error("a comment changed a spec's digest")
		}
		if code, err := format.Source([]byte("package a;" + text)); err == nil {
			if !bytes.Equal(digest("a.go", code), digest("a.go", append([]byte("// A comment.\n"), code...))) {
				t.Error("a comment changed a program's digest")
			}
		}
	})
}
